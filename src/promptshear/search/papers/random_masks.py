"""Random search: independent masks."""

from pydantic import Field

from promptshear.search.papers.pruner import Pruner, PrunerSettings
from promptshear.search.requests import Steps

_BATCH = 10


class RandomSettings(PrunerSettings):
    max_candidates: int = Field(10_000, ge=1)
    keep: float = Field(0.5, ge=0, le=1, description="The chance that a unit is kept.")


class RandomMasks(Pruner):
    Settings = RandomSettings
    settings: RandomSettings

    def search(self) -> Steps[None]:
        units = self.problem.units(self.problem.start)
        total = self.settings.max_candidates
        for made in range(0, total, _BATCH):
            masks = [
                [unit for unit in range(len(units)) if self.rng.random() >= self.settings.keep]
                for _ in range(min(_BATCH, total - made))
            ]
            yield from self.archive.score(
                [units.without(mask, units.describe(mask)) for mask in masks]
            )
