"""Replies in progress: the choice of each token, and when to stop."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from promptshear.models.base import Complete, Floats, Reply
from promptshear.models.local.decoding.label_scores import LabelWatch
from promptshear.models.local.engine.prefix_tree import Ints


@dataclass
class SequenceState:
    context: Ints
    group: int  # Sequences behind one prompt share its KV cache.
    question: Complete
    limit: int
    watch: LabelWatch | None = None
    draft: Sequence[int] = ()  # An earlier reply to the same row, without its last token.
    steps: list[Floats] = field(default_factory=list)  # What `watch` saw.
    written: list[int] = field(default_factory=list)
    reply: Reply | None = None

    @property
    def tokens(self) -> Ints:
        return np.append(self.context, np.array(self.written, np.int64))

    def continuation(self) -> Sequence[int] | None:
        """How the reply probably goes on, before its last token. None if nothing is known."""
        if self.watch and (rest := self.watch.rest(self.written)) is not None:
            return rest
        if self.draft and self.written == self.draft[: len(self.written)]:
            return self.draft[len(self.written) :]
        return None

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
            self._extend(sequence, own)

    def _extend(self, sequence: SequenceState, logits: Floats) -> None:
        written, question, watch = sequence.written, sequence.question, sequence.watch
        written.append(sequence.choose(logits))
        if watch:
            sequence.steps.append(watch.step(logits))
        ended, full = written[-1] in self.end_tokens, len(written) >= sequence.limit
        if not (ended or full or question.stop):
            return
        text = self.tokenizer.backend_tokenizer.decode(written[: -1 if ended else None])
        stops = [at for stop in question.stop if stop and (at := text.find(stop)) >= 0]
        if ended or full or stops:
            sequence.reply = Reply(
                question.prefill + text[: min(stops, default=None)],
                finished=ended or bool(stops),
                scores=watch.scores(written, sequence.steps) if watch else None,
            )
