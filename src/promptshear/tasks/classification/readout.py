"""A readout: for each class, a few weighted words and one bias."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from promptshear.models.base import Floats


class Readout(BaseModel):
    """A class scores its bias, plus weighted log-probabilities of its label and of its words.

    Both mappings are in class order. A class's word weights add up to zero, so raw logits serve
    as well as log-probabilities.
    """

    model_config = ConfigDict(frozen=True)

    bias: dict[str, float]
    label_weight: float = 1.0
    words: dict[str, dict[str, float]] = {}

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(word for own in self.words.values() for word in own))

    def class_scores(self, scores: Floats) -> Floats:
        """From rows by labels and then `vocabulary`, to rows by classes."""
        labels, words = np.split(scores.astype(np.float64), [len(self.bias)], axis=1)
        bias = np.array(list(self.bias.values()))
        return np.asarray(self.label_weight * labels + words @ self._weights() + bias)

    def _weights(self) -> Floats:
        own = [self.words.get(name, {}) for name in self.bias]
        return np.array([[weights.get(word, 0.0) for word in self.vocabulary] for weights in own]).T
