"""A readout: a few label words and one bias for each class."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from promptshear.models.base import Floats


class Readout(BaseModel):
    """A class scores `scale` times the mean log-probability of its words, plus its bias.

    Both mappings are in class order. Without `words`, a class's word is the user's own label.
    """

    model_config = ConfigDict(frozen=True)

    words: dict[str, list[str]] | None = None
    bias: dict[str, float]
    scale: float = 1.0

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(word for own in (self.words or {}).values() for word in own))

    def class_scores(self, scores: Floats) -> Floats:
        """From rows by `vocabulary`, or without one, from rows by labels."""
        if self.words:
            places = {word: place for place, word in enumerate(self.vocabulary)}
            means = [
                scores[:, [places[w] for w in own]].mean(axis=1) for own in self.words.values()
            ]
            scores = np.stack(means, axis=1)
        return self.scale * scores.astype(np.float64) + np.array(list(self.bias.values()))
