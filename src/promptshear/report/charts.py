"""Where marks go in a chart. Places are percentages, so a chart fits any width and its text
keeps its size."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MOST_STEPS = 4


class Axis(NamedTuple):
    ticks: tuple[float, ...]

    @classmethod
    def over(cls, values: Iterable[float], least_step: float) -> Axis:
        """>>> Axis.over([12, 87], 1).ticks
        (0, 20, 40, 60, 80, 100)
        """
        values = list(values)
        low, high = min(values), max(values)
        rough = max((high - low) / _MOST_STEPS, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if first == last:
            first, last = first - (first > 0), last + (first <= 0)
        return cls(tuple(n * step for n in range(first, last + 1)))

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class Chart(NamedTuple):
    """Scores against some count."""

    x: Axis
    y: Axis
    points: Sequence[tuple[float, float]]

    @classmethod
    def of(cls, points: Sequence[tuple[float, float]]) -> Chart:
        return cls(Axis.over((x for x, _ in points), 1), score_axis(y for _, y in points), points)

    def staircase(self, count: int | None = None) -> str:
        """An SVG path on which each of the first points' scores holds until the next."""
        places = [(self.x.at(x), round(100 - self.y.at(y), 2)) for x, y in self.points[:count]]
        return "".join(f"H{x}V{y}" if i else f"M{x} {y}" for i, (x, y) in enumerate(places))


def score_axis(scores: Iterable[float]) -> Axis:
    return Axis.over(scores, 0.01)


def compact(count: float) -> str:
    """>>> compact(950), compact(1500), compact(2_000_000)
    ('950', '1.5k', '2M')
    """
    size, suffix = (1e6, "M") if count >= 1e6 else (1e3, "k") if count >= 1e3 else (1, "")
    return f"{count / size:g}{suffix}"
