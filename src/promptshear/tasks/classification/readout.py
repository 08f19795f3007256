"""A readout: a linear classifier on what one forward pass gives."""

import base64
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from promptshear.models.base import Floats


class Readout(BaseModel):
    """A class scores its bias, plus its weighted label score and weighted hidden states.

    Classes are in the order of `bias`. Runs of format 1 weigh `words` in place of states. A
    class's word weights add up to zero, so raw logits serve as well as log-probabilities.
    """

    model_config = ConfigDict(frozen=True)

    bias: dict[str, float]
    label_weight: float = 1.0
    states: str = Field("", repr=False)  # Classes by features: little-endian float32, in Base64.
    words: dict[str, dict[str, float]] = {}

    @staticmethod
    def packed(weights: Floats) -> str:
        return base64.b64encode(weights.astype("<f4").tobytes()).decode()

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(word for own in self.words.values() for word in own))

    def class_scores(self, scores: Floats) -> Floats:
        """From rows by labels and then features, to rows by classes."""
        labels, features = np.split(scores.astype(np.float64), [len(self.bias)], axis=1)
        bias = np.array(list(self.bias.values()))
        return np.asarray(self.label_weight * labels + features @ self._weights().T + bias)

    def _weights(self) -> Floats:
        if self.states:
            return np.frombuffer(base64.b64decode(self.states), "<f4").reshape(len(self.bias), -1)
        own = [self.words.get(name, {}) for name in self.bias]
        return np.array([[weights.get(word, 0.0) for word in self.vocabulary] for weights in own])
