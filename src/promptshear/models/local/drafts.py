"""Replies as they are written: the choice of each token, and when to stop."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from promptshear.models.base import Complete, Floats, Reply
from promptshear.models.local.forest import Ints


@dataclass
class Draft:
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
class Scribe:
    tokenizer: Any
    end_tokens: Collection[int]

    def extend(self, drafts: Sequence[Draft], logits: Floats) -> None:
        """Add a token to each draft, and give those that end there their `reply`."""
        for draft, own in zip(drafts, logits, strict=True):
            draft.written.append(draft.choose(own))
            ended, full = draft.written[-1] in self.end_tokens, len(draft.written) >= draft.limit
            if not (ended or full or draft.question.stop):
                continue
            text = self.tokenizer.backend_tokenizer.decode(draft.written[: -1 if ended else None])
            stops = [at for stop in draft.question.stop if stop and (at := text.find(stop)) >= 0]
            if ended or full or stops:
                text = draft.question.prefill + text[: min(stops, default=None)]
                draft.reply = Reply(text, finished=ended or bool(stops))
