"""What the paper's simple searches share: they score on the validation rows, by the metric."""

import random

from pydantic import Field

from promptshear.prompts.template import Prompt
from promptshear.search.method import Method, MethodSettings
from promptshear.search.papers.archive import Archive
from promptshear.search.problem import Problem

_FINALISTS = 5


class PrunerSettings(MethodSettings):
    rows: int = Field(200, ge=1, description="Rows on which each candidate is scored.")


class Pruner(Method):
    from_paper = True

    def __init__(self, problem: Problem, settings: PrunerSettings, rng: random.Random) -> None:
        super().__init__(problem, settings, rng)
        self.archive = Archive(problem, problem.rows[: settings.rows])

    def finalists(self) -> list[Prompt]:
        return self.archive.fittest(_FINALISTS)
