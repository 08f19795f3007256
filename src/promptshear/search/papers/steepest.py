"""Steepest ascent: try every single drop, and take the best while it improves."""

from promptshear.search.papers.pruner import Pruner, PrunerSettings
from promptshear.search.requests import Steps


class Steepest(Pruner):
    Settings = PrunerSettings

    def search(self) -> Steps[None]:
        current = self.problem.start
        [best] = yield from self.archive.score([current])
        while units := self.problem.units(current):
            neighbours = [units.without([u], units.describe([u])) for u in range(len(units))]
            scores = yield from self.archive.score(neighbours)
            if max(scores) <= best:
                return
            best = max(scores)
            current = neighbours[scores.index(best)]
