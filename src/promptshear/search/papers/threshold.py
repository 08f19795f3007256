"""Threshold accepting: keep each drop that scores nearly as well as the best so far."""

from pydantic import Field

from promptshear.search.papers.pruner import Pruner, PrunerSettings
from promptshear.search.requests import Steps


class ThresholdSettings(PrunerSettings):
    threshold: float = Field(0.96, ge=0, le=1, description="Share of the best score to accept.")
    shuffle: bool = Field(False, description="Sweep in random order, not left to right.")


class Threshold(Pruner):
    Settings = ThresholdSettings
    settings: ThresholdSettings

    def search(self) -> Steps[None]:
        accepted = self.problem.start
        [best] = yield from self.archive.score([accepted])
        while True:
            units = self.problem.units(accepted)
            order = list(range(len(units)))
            if self.settings.shuffle:
                self.rng.shuffle(order)
            dropped: list[int] = []
            for unit in order:
                candidate = units.without([*dropped, unit], units.describe([unit]), accepted)
                [score] = yield from self.archive.score([candidate])
                if score >= best - (1 - self.settings.threshold) * abs(best):
                    dropped.append(unit)
                    accepted, best = candidate, max(best, score)
            if not dropped:
                return
