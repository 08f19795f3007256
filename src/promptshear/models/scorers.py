"""Local models that score a text: a classifier, BERTScore's encoder, or a language model."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.models.base import (
    BertScore,
    Classify,
    ModelInfo,
    Perplexity,
    Precision,
    Query,
    Question,
    Usage,
    Value,
)
from promptshear.models.local.batch import LocalBatch
from promptshear.models.local.loading import Checkpoint, best_device

Ids = tuple[int, ...]
_BATCH_TOKENS = 1024
_HEADS = {
    Classify: ("AutoModelForSequenceClassification", "a text classifier"),
    BertScore: ("AutoModel", "an encoder"),
    Perplexity: ("AutoModelForCausalLM", "a causal language model"),
}


class Scorer:
    """A text that is longer than the model's context is scored by its beginning."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision) -> None:
        self._checkpoint = checkpoint
        self._network = cache(self._load)
        identity = f"{checkpoint.revision} {precision} scorer"
        self.info = ModelInfo(checkpoint.name, identity, precision, "tokens", frozenset(_HEADS))

    def split(self, text: str) -> list[str]:
        return [text]

    def length(self, text: str) -> int:
        return len(self._ids(text))

    def is_plain(self, text: str) -> bool:
        return True

    def release(self) -> None:
        self._network.cache_clear()

    def prepare(self, queries: Sequence[Query]) -> LocalBatch:
        questions = [query.question for query in queries]
        first = questions[0]
        self._check(first)
        texts = [self._ids(query.chat[0].text, first) for query in queries]
        if isinstance(first, BertScore):
            others = [self._ids(q.other, q) for q in questions if isinstance(q, BertScore)]
            tokens = sum(map(len, {*texts, *others}))
            return LocalBatch(Usage(tokens), lambda: self._resemble(texts, others, first))
        classes = [self._class(q.label) for q in questions if isinstance(q, Classify)]
        return LocalBatch(
            Usage(sum(map(len, set(texts)))),
            lambda: self._classify(texts, classes, first) if classes else self._surprise(texts),
        )

    def _classify(self, texts: list[Ids], classes: list[int], asked: Question) -> list[Value]:
        logits = {
            ids: row.float().cpu().numpy()
            for batch, _, output in self._passes(asked, texts)
            for ids, row in zip(batch, output.logits, strict=True)
        }
        return [
            np.array([logits[ids][own] - np.delete(logits[ids], own).max()])
            for ids, own in zip(texts, classes, strict=True)
        ]

    def _surprise(self, texts: list[Ids]) -> list[Value]:
        losses = {}
        for batch, tokens, output in self._passes(Perplexity(), texts):
            for ids, own, logits in zip(batch, tokens, output.logits, strict=True):
                losses[ids] = float(torch.nn.functional.cross_entropy(logits[:-1].float(), own[1:]))
        return [np.array([losses[ids]]) for ids in texts]

    def _resemble(self, texts: list[Ids], others: list[Ids], asked: BertScore) -> list[Value]:
        vectors = {
            ids: torch.nn.functional.normalize(states.float(), dim=-1)
            for batch, _, output in self._passes(asked, texts + others)
            for ids, states in zip(batch, output.last_hidden_state, strict=True)
        }
        scores: list[Value] = []
        for text, other in zip(texts, others, strict=True):
            # The tokens that open and close a text can be matched, but are not counted.
            cosines = vectors[text] @ vectors[other].T
            precision, recall = (cosines.amax(axis)[1:-1].mean() for axis in (1, 0))
            scores.append(np.nan_to_num([float(2 * precision * recall / (precision + recall))]))
        return scores

    def _passes(self, asked: Question, texts: list[Ids]) -> Iterator[tuple[list[Ids], Tensor, Any]]:
        """Texts of one length go together, so none is padded."""
        network = self._network(_HEADS[type(asked)][0], getattr(asked, "layer", None))
        distinct = list(dict.fromkeys(texts))
        for length in sorted(set(map(len, distinct))):
            alike = [ids for ids in distinct if len(ids) == length]
            size = max(1, _BATCH_TOKENS // length)
            for start in range(0, len(alike), size):
                batch = alike[start : start + size]
                tokens = torch.tensor(batch, device=network.device)
                with torch.inference_mode():
                    output = network(input_ids=tokens)
                yield batch, tokens, output

    def _ids(self, text: str, asked: Question | None = None) -> Ids:
        tokenizer, text = self._checkpoint.tokenizer, text.strip()
        if isinstance(asked, BertScore):
            text = f" {text}"  # As BERTScore spells a first word.
        ids = tokenizer(text, split_special_tokens=True, truncation=True, max_length=self._context)[
            "input_ids"
        ]
        if isinstance(asked, Perplexity) and ids[:1] != [self._opening]:
            ids = [self._opening, *(ids or [self._opening])]
        return tuple(ids)

    @property
    def _context(self) -> int:
        return (self._checkpoint.context or 512) - 1

    @cached_property
    def _opening(self) -> int:
        """A token to go before the first, so that the first is predicted too."""
        tokenizer = self._checkpoint.tokenizer
        return int(
            tokenizer.eos_token_id if tokenizer.bos_token is None else tokenizer.bos_token_id
        )

    def _class(self, label: str) -> int:
        classes: dict[int, str] = self._checkpoint.config.id2label
        numbers = {str(number): number for number in classes}
        numbers |= {name.casefold(): number for number, name in classes.items()}
        if (number := numbers.get(label.strip().casefold())) is None:
            raise UsageError(
                f"{self.info.name} has no class {quoted(label)}. Give one of "
                f"{listed(list(classes.values()))}, or its number."
            )
        return number

    def _check(self, asked: Question) -> None:
        config = self._checkpoint.config
        classifies = any("SequenceClassification" in name for name in config.architectures or ())
        suits = {
            Classify: classifies and config.num_labels > 1,
            BertScore: self._checkpoint.masked,
            Perplexity: not classifies and not self._checkpoint.masked,
        }
        if not suits[type(asked)]:
            raise UsageError(
                f"{self.info.name} is not {_HEADS[type(asked)][1]}. Name one in --metric-option. "
                "A language model can judge fluency only with perplexity_ratio."
            )
        if isinstance(asked, BertScore) and (asked.layer or 0) > config.num_hidden_layers:
            raise UsageError(
                f"{self.info.name} has {config.num_hidden_layers} layers. Lower content_layer."
            )

    def _load(self, head: str, layers: int | None) -> Any:
        transformers.logging.disable_progress_bar()
        network = getattr(transformers, head).from_pretrained(
            self.info.name,
            dtype=getattr(torch, self.info.precision),
            trust_remote_code=False,
            **({"num_hidden_layers": layers} if layers else {}),
        )
        return network.to(best_device()).eval()
