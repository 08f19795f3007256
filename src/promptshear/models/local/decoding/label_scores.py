"""Label scores from the steps of a greedy reply, at no further cost in the model."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from promptshear.models.base import Floats

_UNREACHED = -30.0


class LabelWatch:
    """Follows the tokens of every way in which a reply might spell a label."""

    def __init__(self, labels: Sequence[str], encode: Callable[[str], list[int]]) -> None:
        self._count = len(labels)
        self._spellings = {
            tuple(encode(space + text)): number
            for change in (str.lower, str.capitalize, str)  # A label's own spelling wins a clash.
            for number, label in enumerate(labels)
            for text in [change(label)]
            for space in ("", " ")
        }
        self._tokens = np.unique([token for spelling in self._spellings for token in spelling])
        self._columns = {int(token): column for column, token in enumerate(self._tokens)}
        prefixes = {
            (spelling[:end], number)
            for spelling, number in self._spellings.items()
            for end in range(1, len(spelling) + 1)
        }
        self._sharing = Counter(prefix for prefix, _ in prefixes)
        self._rests = {
            spelling[:end]: spelling[end:]
            for spelling in sorted(self._spellings, key=len, reverse=True)
            for end in range(1, len(spelling) + 1)
        }

    def rest(self, written: Sequence[int]) -> tuple[int, ...] | None:
        """The shortest way to finish a label that the reply has begun."""
        return self._rests.get(tuple(written))

    def step(self, logits: Floats) -> Floats:
        """Less the top logit: each watched token's, the runner-up's and the best unwatched one."""
        rest, top = logits.copy(), logits.argmax()
        rest[top] = -np.inf
        second, rest[top] = rest.max(), logits[top]
        rest[self._tokens] = -np.inf
        return np.asarray(np.append(logits[self._tokens], [second, rest.max()]) - logits[top])

    def scores(self, written: Sequence[int], steps: Sequence[Floats]) -> tuple[float, ...]:
        """Read where the reply first spells a label, or else at its start."""
        first = next(
            (
                at
                for at in range(len(written))
                if any(tuple(written[at : at + len(own)]) == own for own in self._spellings)
            ),
            0,
        )
        scores = np.full(self._count, _UNREACHED)
        for spelling, number in self._spellings.items():
            score = self._score(spelling, written[first:], steps[first:])
            scores[number] = max(scores[number], score)
        least_lead = -max(step[-2] for step in steps)
        return (*scores.tolist(), float(steps[first][-1]), float(least_lead))

    def _score(
        self, spelling: tuple[int, ...], written: Sequence[int], steps: Sequence[Floats]
    ) -> float:
        """Nothing is known past the token at which the reply leaves a spelling."""
        for at, (token, chosen, step) in enumerate(zip(spelling, written, steps, strict=False)):
            if token != chosen:
                return float(step[self._columns[token]] - np.log(self._sharing[spelling[: at + 1]]))
        # A label that begins a longer one also needs the reply to end there.
        if len(steps) > len(spelling) and self._sharing[spelling] > 1:
            return float(steps[len(spelling)][-1])
        return 0.0
