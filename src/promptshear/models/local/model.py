"""A Hugging Face model as a back end."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

import numpy as np
import torch
import transformers

from promptshear.errors import ContextOverflowError, RunStoppedError, UsageError
from promptshear.models.base import (
    Attribute,
    Chat,
    Delivery,
    LikelyWords,
    ModelInfo,
    Query,
    Reply,
    ScoreLabels,
    Usage,
    Value,
)
from promptshear.models.local.attribution import attribute
from promptshear.models.local.encoding import Encoder
from promptshear.models.local.kernels import bfloat16_is_fast
from promptshear.models.local.loading import Checkpoint, best_device
from promptshear.models.local.network import Network
from promptshear.models.local.reading import Reading, plan_reading
from promptshear.models.local.spelling import Speller

Precision = Literal["float32", "bfloat16"]
# Sustained arithmetic in a minute: two recent CPU cores, or one data-centre card.
_FLOP_PER_MINUTE = {"cpu": 4e13, "mps": 1e14, "cuda": 3e15}


@dataclass(frozen=True)
class LocalJob:
    limit: Usage
    compute: Callable[[], Sequence[Value]]

    @property
    def expected(self) -> Usage:
        return self.limit

    def run(self) -> Iterator[Delivery]:
        try:
            values = self.compute()
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "memory" not in str(error).lower():
                raise
            raise RunStoppedError(
                "The model ran out of memory. Free some, or choose a smaller model or "
                "--dtype bfloat16."
            ) from error
        yield Delivery(dict(enumerate(values)), self.limit)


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
    ) -> None:
        self._checkpoint = checkpoint
        self._device = best_device()
        masked = checkpoint.masked
        chat = chat_template and not masked and bool(checkpoint.tokenizer.chat_template)
        self.encoder = Encoder(checkpoint.tokenizer, chat=chat, masked=masked)
        self._speller = Speller(self.encoder)
        self.info = ModelInfo(
            name=checkpoint.name,
            identity=f"{checkpoint.revision} {precision} chat={chat}",
            precision=precision,
            length_unit="tokens",
            questions=frozenset({ScoreLabels, LikelyWords, Attribute}),
            chat=chat,
            masked=masked,
            context=checkpoint.context,
            tokens_per_minute=self._tokens_per_minute(precision),
        )

    @cached_property
    def network(self) -> Network:
        """Loaded on first use, so that mistakes in the request are reported before the wait."""
        transformers.logging.disable_progress_bar()
        return Network(self._checkpoint, getattr(torch, self.info.precision), self._device)

    def release(self) -> None:
        """Free the weights; they load again if needed."""
        vars(self).pop("network", None)

    def split(self, text: str) -> list[str]:
        return self.encoder.split(text)

    def length(self, text: str) -> int:
        return len(self.encoder.ids(text))

    def is_plain(self, text: str) -> bool:
        return self.encoder.is_plain(text)

    def prepare(self, queries: Sequence[Query]) -> LocalJob:
        chats = [query.chat for query in queries]
        questions = [query.question for query in queries]
        match questions[0]:
            case ScoreLabels():
                reading = self._plan(chats, cast(list[ScoreLabels], questions))
                return LocalJob(Usage(len(reading.forest)), lambda: reading.scores(self.network))
            case LikelyWords(count):
                reading = self._plan(chats, [ScoreLabels(("a",))] * len(chats))
                return LocalJob(Usage(len(reading.forest)), lambda: self._likely(reading, count))
            case Attribute():
                return self._prepare_attribution(cast(list[Attribute], questions))
        raise UsageError(f"{self.info.name} cannot write text. Choose a causal model.")

    def _plan(self, chats: Sequence[Chat], questions: Sequence[ScoreLabels]) -> Reading:
        reading = plan_reading(self.encoder, self._speller, chats, questions)
        if self.info.context and reading.forest.longest > self.info.context:
            longest = chats[int(np.argmax([len(path) for path in reading.paths]))]
            row = " ".join(s.text for m in longest for s in m.spans if s.kind == "row")
            raise ContextOverflowError(
                f"The prompt with the row {row[:40]!r}… takes {reading.forest.longest:,} tokens, "
                f"but {self.info.name} reads {self.info.context:,} at most. Shorten the prompt or "
                "the row, or choose a model with a longer context."
            )
        return reading

    def _likely(self, reading: Reading, count: int) -> list[Reply]:
        words = self.encoder.whole_words
        columns = np.array(list(words))
        by_node = {}
        for reads, logits in self.network.logits(reading.forest, np.unique(reading.nodes), columns):
            best = columns[logits.topk(min(count, len(columns))).indices.cpu().numpy()]
            for node, ids in zip(reads, best, strict=True):
                by_node[node] = Reply("\n".join(words[i] for i in ids))
        return [
            by_node[node] for node in reading.nodes[np.unique(reading.owners, return_index=True)[1]]
        ]

    def _prepare_attribution(self, questions: list[Attribute]) -> LocalJob:
        readings = [
            self._plan(q.examples, [ScoreLabels(q.labels)] * len(q.examples)) for q in questions
        ]
        if max(reading.forest.longest for reading in readings) > self.network.fast_length:
            raise UsageError(f"{self.info.name} gives no gradients here. Choose another --method.")
        pairs = list(zip(readings, questions, strict=True))
        # A backward pass counts as twice its forward pass.
        tokens = sum(len(r.forest) * (1 if "attention" in q.signal else 3) for r, q in pairs)
        return LocalJob(
            Usage(tokens), lambda: [attribute(self.network, self.encoder, *pair) for pair in pairs]
        )

    def _tokens_per_minute(self, precision: Precision) -> int:
        config = self._checkpoint.config.get_text_config()
        width = config.hidden_size
        inner = getattr(config, "intermediate_size", None)
        weights = 12 * width**2 if not isinstance(inner, int) else 3 * width * (width + inner)
        rate = _FLOP_PER_MINUTE.get(self._device.type, _FLOP_PER_MINUTE["cpu"])
        slowdown = 1 if precision == "bfloat16" else 2
        return int(rate / slowdown / (2 * weights * config.num_hidden_layers))
