"""A Hugging Face model as a back end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import takewhile
from typing import cast

import numpy as np
import torch
import transformers

from promptshear.errors import ContextOverflowError, UsageError
from promptshear.models.base import (
    Attribute,
    BestLabel,
    Chat,
    Complete,
    CompleteLabel,
    LikelyWords,
    MeanState,
    ModelInfo,
    Precision,
    Query,
    ReadFeatures,
    Reply,
    ScoreLabels,
    ScoreText,
    TokenCount,
    Usage,
    Value,
)
from promptshear.models.local.batch import LocalBatch
from promptshear.models.local.decoding.batches import decode
from promptshear.models.local.decoding.label_scores import LabelWatch
from promptshear.models.local.decoding.sampling import Sampler, SequenceState
from promptshear.models.local.encoding import Encoder
from promptshear.models.local.engine.checks import load_network
from promptshear.models.local.engine.kernels import bfloat16_is_fast
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree, merge
from promptshear.models.local.engine.stems import plan_stems
from promptshear.models.local.loading import Checkpoint, best_device
from promptshear.models.local.scoring.best_label import best_first
from promptshear.models.local.scoring.features import read_features
from promptshear.models.local.scoring.hidden_states import mean_states
from promptshear.models.local.scoring.label_tokens import LabelTokenizer
from promptshear.models.local.scoring.saliency import attribute
from promptshear.models.local.scoring.scoring_plan import ScoringPlan, plan_scoring
from promptshear.models.local.tool_calls import with_tool_calls
from promptshear.models.local.tools import Tools, tools_identity
from promptshear.prompts.template import Span

_SCORING = (ScoreLabels, ReadFeatures, LikelyWords, Attribute)
_MOST_DRAFTS = 10_000
_LABEL_TOKENS = 3  # In a usual reply that is a label, with its end token.
# Sustained arithmetic in a minute: two recent CPU cores, or one data-centre card.
_FLOP_PER_MINUTE = {"cpu": 2.2e13, "mps": 1e14, "cuda": 3e15}


def default_precisions() -> tuple[Precision, Precision]:
    """For the search, and for final figures."""
    device = best_device()
    search: Precision = "bfloat16" if bfloat16_is_fast(device) else "float32"
    return search, "float32" if device.type == "cpu" else search


class LocalModel:
    def __init__(
        self,
        checkpoint: Checkpoint,
        precision: Precision = "float32",
        *,
        chat_template: bool = True,
        tools: Tools = (),
    ) -> None:
        self._checkpoint = checkpoint
        self._device = best_device()
        masked = checkpoint.masked
        chat = chat_template and not masked and bool(checkpoint.tokenizer.chat_template)
        self.encoder = Encoder(checkpoint.tokenizer, chat=chat, masked=masked, tools=tools)
        with_tools = tools_identity(tools, checkpoint.name, self.encoder.render)
        self._label_tokenizer = LabelTokenizer(self.encoder)
        self._watch = cache(lambda labels: LabelWatch(labels, self.encoder.ids))
        self._drafts: dict[int, list[int]] = {}  # The latest greedy reply to each row, by its hash.
        self.info = ModelInfo(
            name=checkpoint.name,
            identity=f"{checkpoint.revision} {precision} chat={chat}{with_tools}",
            tools=tools,
            precision=precision,
            length_unit="tokens",
            questions=frozenset(
                _SCORING if masked else (*_SCORING, Complete, CompleteLabel, ScoreText, MeanState)
            )
            | frozenset(() if masked else [BestLabel]),
            chat=chat,
            masked=masked,
            takes_system=chat and self.encoder.takes_system(),
            context=checkpoint.context,
            width=checkpoint.config.get_text_config().hidden_size,
            tokens_per_minute=self._tokens_per_minute(precision),
        )

    @cached_property
    def network(self) -> Network:
        """Loaded on first use, so that mistakes in the request are reported before the wait."""
        transformers.logging.disable_progress_bar()
        network = load_network(self._checkpoint, getattr(torch, self.info.precision), self._device)
        if end := self.encoder.end_of_turn:
            network.end_tokens.update(self.encoder.ids(end)[-1:])
        return network

    def find_fast_length(self) -> int | None:
        """Loads the weights, as a batch, which explains a lack of memory."""
        list(LocalBatch(Usage(), lambda: [np.array(self.network.fast_length)]).run())
        return None if self.network.fast_length == np.inf else int(self.network.fast_length)

    def find_shares_stems(self) -> bool:
        return self.network.plain.state_bytes is not None

    def _price(self, tree: PrefixTree, ends: Ints | None = None) -> int:
        """The tokens computed for sequences that end at these nodes, by default the leaves."""
        if self.info.fast_length is None or tree.longest <= self.info.fast_length:
            return len(tree)
        return plan_stems(tree, tree.leaves if ends is None else ends, self.info.shares_stems)[1]

    def release(self) -> None:
        """Free the weights; they load again if needed."""
        vars(self).pop("network", None)

    def forget(self) -> None:
        """Empty the caches, whose contents can change how later answers are rounded."""
        self._drafts.clear()
        if "network" in vars(self):
            self.network.forget()

    def split(self, text: str) -> list[str]:
        return self.encoder.split(text)

    def length(self, text: str) -> int:
        return self.encoder.length(text)

    def is_plain(self, text: str) -> bool:
        return self.encoder.is_plain(text)

    def prepare(self, queries: Sequence[Query]) -> LocalBatch:
        return replace(self._batch(queries), shrink=self._shrink)

    def _shrink(self) -> bool:
        """Smaller passes cannot help weights that do not fit."""
        return "network" in vars(self) and self.network.shrink()

    def _batch(self, queries: Sequence[Query]) -> LocalBatch:
        chats = [query.chat for query in queries]
        questions = [query.question for query in queries]
        match questions[0] if type(questions[0]) in self.info.questions else None:
            case Complete():
                return self._prepare_decoding(chats, cast(list[Complete], questions))
            case ScoreText():
                return self._prepare_likelihood(chats, cast(list[ScoreText], questions))
            case MeanState():
                return self._prepare_states(cast(list[MeanState], questions))
            case BestLabel():
                plan = self._plan(chats, cast(list[BestLabel], questions))
                return self._scoring(plan, lambda: best_first(self.network, plan))
            case ScoreLabels():
                plan = self._plan(chats, cast(list[ScoreLabels], questions))
                counts = [TokenCount(len(path), 0) for path in plan.paths]
                return self._scoring(
                    plan,
                    lambda: (
                        read_features(self.network, self.encoder, chats, plan)
                        if isinstance(questions[0], ReadFeatures)
                        else plan.scores(self.network)
                    ),
                    counts,
                )
            case LikelyWords(count):
                plan = self._plan(chats, [ScoreLabels(("a",))] * len(chats))
                return self._scoring(plan, lambda: self._likely(plan, count))
            case Attribute():
                return self._prepare_attribution(cast(list[Attribute], questions))
        raise UsageError(f"{self.info.name} cannot write text. Choose a causal model.")

    def _plan(self, chats: Sequence[Chat], questions: Sequence[ScoreLabels]) -> ScoringPlan:
        plan = plan_scoring(self.encoder, self._label_tokenizer, chats, questions)
        self._check_fits(chats, plan.paths, plan.tree.longest)
        return plan

    def _scoring(
        self,
        plan: ScoringPlan,
        compute: Callable[[], Sequence[Value]],
        counts: Sequence[TokenCount] = (),
    ) -> LocalBatch:
        merged = None if self.info.masked else (plan.tree, plan.paths)
        return LocalBatch(Usage(self._price(plan.tree)), compute, lambda: counts, merged=merged)

    def _check_fits(self, chats: Sequence[Chat], paths: Sequence[Ints], tokens: int) -> None:
        if self.info.context and tokens > self.info.context:
            longest = chats[int(np.argmax([len(path) for path in paths]))]
            row = " ".join(s.text for m in longest for s in m.spans if s.kind == "row")
            raise ContextOverflowError(
                f"The prompt with the row {row[:40]!r}… takes {tokens:,} tokens, "
                f"but {self.info.name} reads {self.info.context:,} at most. Shorten the prompt or "
                "the row, or choose a model with a longer context."
            )

    def _prepare_decoding(self, chats: Sequence[Chat], questions: Sequence[Complete]) -> LocalBatch:
        contexts = self.encoder.encode(chats, [question.prefill for question in questions])
        tree, paths, _ = merge(contexts)
        self._check_fits(chats, contexts, tree.longest + 1)
        groups: dict[tuple[Span, ...], int] = {}
        sequences, rows = [], []
        for chat, context, question in zip(chats, contexts, questions, strict=True):
            spans = (span for message in chat for span in message.spans)
            head = tuple(takewhile(lambda span: span.kind != "row", spans))
            limit = int(min(question.max_tokens, (self.info.context or np.inf) - len(context)))
            group = groups.setdefault(head, len(groups))
            watch = self._watch(question.labels) if isinstance(question, CompleteLabel) else None
            sequences.append(SequenceState(context, group, question, limit, watch))
            texts = (span.text for message in chat for span in message.spans if span.kind == "row")
            rows.append(0 if question.temperature else hash((*texts, question.prefill)))

        def compute() -> list[Reply]:
            sequences[:] = [
                replace(own, written=[], steps=[], reply=None, draft=self._drafts.get(row, ()))
                for own, row in zip(sequences, rows, strict=True)
            ]
            sampler = Sampler(self.encoder.tokenizer, self.network.end_tokens)
            decode(self.network, sampler, sequences)
            for own, row in zip(sequences, rows, strict=True):
                if row and len(self._drafts) < _MOST_DRAFTS:
                    self._drafts[row] = own.written[:-1]
            replies = [cast(Reply, sequence.reply) for sequence in sequences]
            return [r._replace(text=with_tool_calls(r.text, self.info.tools)) for r in replies]

        most = sum(sequence.limit for sequence in sequences)
        return LocalBatch(
            Usage(self._price(tree, np.array([path[-1] for path in paths])) + most, most),
            compute,
            lambda: [TokenCount(len(own.context), len(own.written)) for own in sequences],
            likely_output=sum(
                min(s.limit, _LABEL_TOKENS) if s.watch else s.limit // 2 for s in sequences
            ),
            merged=(tree, paths),
        )

    def _prepare_likelihood(self, chats: Sequence[Chat], texts: Sequence[ScoreText]) -> LocalBatch:
        labels = [
            ScoreLabels((t.text + (t.ending or self._label_tokenizer.terminator),)) for t in texts
        ]
        plan = replace(self._plan(chats, labels), needs_normaliser=True)
        counts = np.bincount(plan.owners)[:, None]
        return self._scoring(plan, lambda: list(plan.scores(self.network) / counts))

    def _prepare_states(self, questions: Sequence[MeanState]) -> LocalBatch:
        chats = [chat for question in questions for chat in question.examples]
        tree, paths, _ = merge(self.encoder.encode(chats))
        self._check_fits(chats, paths, tree.longest)
        cuts = np.cumsum([len(question.examples) for question in questions])[:-1]
        ends, layers = np.split([path[-1] for path in paths], cuts), [q.layer for q in questions]
        return LocalBatch(
            Usage(self._price(tree)),
            lambda: mean_states(self.network, tree, ends, layers),
            merged=(tree, paths),
        )

    def _likely(self, plan: ScoringPlan, count: int) -> list[Reply]:
        words = self.encoder.whole_words
        columns = np.array(list(words))
        by_node = {}
        for reads, logits in self.network.logits(plan.tree, np.unique(plan.nodes), columns):
            best = columns[logits.topk(min(count, len(columns))).indices.cpu().numpy()]
            for node, ids in zip(reads, best, strict=True):
                by_node[node] = Reply("\n".join(words[i] for i in ids))
        return [by_node[node] for node in plan.nodes[np.unique(plan.owners, return_index=True)[1]]]

    def _prepare_attribution(self, questions: list[Attribute]) -> LocalBatch:
        plans = [
            self._plan(q.examples, [ScoreLabels(q.labels)] * len(q.examples)) for q in questions
        ]
        pairs = list(zip(plans, questions, strict=True))
        # A backward pass counts as twice its forward pass.
        tokens = sum(len(r.tree) * (1 if "attention" in q.signal else 3) for r, q in pairs)
        return LocalBatch(
            Usage(tokens), lambda: [attribute(self.network, self.encoder, *pair) for pair in pairs]
        )

    def _tokens_per_minute(self, precision: Precision) -> int:
        config = self._checkpoint.config.get_text_config()
        width = config.hidden_size
        inner = getattr(config, "intermediate_size", None)
        weights = 12 * width**2 if not isinstance(inner, int) else 3 * width * (width + inner)
        rate = _FLOP_PER_MINUTE.get(self._device.type, _FLOP_PER_MINUTE["cpu"])
        slowdown = 1 if precision == "bfloat16" else 3
        return int(rate / slowdown / (2 * weights * config.num_hidden_layers))
