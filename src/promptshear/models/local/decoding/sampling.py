"""Replies as they are written: the choice of each token, and when to stop."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from promptshear.models.base import Complete, Floats, Reply
from promptshear.models.local.engine.prefix_tree import Ints


@dataclass
class SequenceState:
    context: Ints
    group: int  # Drafts behind one prompt, whose keys are kept once.
    question: Complete
    limit: int
    written: list[int] = field(default_factory=list)
    reply: Reply | None = None

    def choose(self, logits: Floats) -> int:
        """A sample draws from its own seed, so its batch cannot change it."""
        temperature, top_k = self.question.temperature, self.question.top_k
        if not temperature:
            return int(logits.argmax())
        options = np.arange(len(logits))
        if top_k and top_k < len(logits):
            options = np.sort(np.argpartition(logits, -top_k)[-top_k:])
        shares = softmax(logits[options].astype(np.float64) / temperature)
        return int(self._chance.choice(options, p=shares))

    @cached_property
    def _chance(self) -> np.random.Generator:
        return np.random.default_rng(self.question.seed % 2**64)


@dataclass(frozen=True)
class Sampler:
    tokenizer: Any
    end_tokens: Collection[int]

    def extend(self, sequences: Sequence[SequenceState], logits: Floats) -> None:
        """Add a token to each sequence, and give those that end there their `reply`."""
        for sequence, own in zip(sequences, logits, strict=True):
            sequence.written.append(sequence.choose(own))
            ended, full = (
                sequence.written[-1] in self.end_tokens,
                len(sequence.written) >= sequence.limit,
            )
            if not (ended or full or sequence.question.stop):
                continue
            text = self.tokenizer.backend_tokenizer.decode(
                sequence.written[: -1 if ended else None]
            )
            stops = [at for stop in sequence.question.stop if stop and (at := text.find(stop)) >= 0]
            if ended or full or stops:
                text = sequence.question.prefill + text[: min(stops, default=None)]
                sequence.reply = Reply(text, finished=ended or bool(stops))
