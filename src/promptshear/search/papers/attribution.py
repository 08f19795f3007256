"""The paper's attribution baseline: rank units once, then drop growing shares in that order."""

from typing import Literal

import numpy as np
from pydantic import Field

from promptshear.errors import UsageError
from promptshear.models.base import Attribute, Signal
from promptshear.search.papers.pruner import Pruner, PrunerSettings
from promptshear.search.requests import RankEdits, Score, Steps


class AttributionSettings(PrunerSettings):
    signal: Signal | Literal["contrastive"] = Field(
        "input-x-gradient", description="`contrastive` is input times gradient against the rival."
    )
    ranking_rows: int = Field(16, ge=1)
    steps: int = Field(10, ge=2, description="Shares tried: one part in this many, then two, ….")


class Attribution(Pruner):
    Settings = AttributionSettings
    settings: AttributionSettings

    def check(self) -> None:
        if not (self.problem.can_ask(Attribute) and self.problem.task.labels):
            raise UsageError(
                "--method attribution needs gradients: a classification task on a local model. "
                "Choose another method."
            )

    def search(self) -> Steps[None]:
        start, settings = self.problem.start, self.settings
        rows = self.problem.rows[: settings.ranking_rows]
        [outcomes] = yield Score([start], rows)
        right = np.eye(len(self.problem.task.labels))[outcomes.truth]
        if settings.signal == "contrastive":
            rivals = np.where(right, -np.inf, outcomes.logprobs).argmax(axis=1)
            request = RankEdits(
                start, rows, right - np.eye(right.shape[1])[rivals], "input-x-gradient"
            )
        else:
            # The gradient of the right label's normalised log-probability.
            request = RankEdits(start, rows, right - np.exp(outcomes.logprobs), settings.signal)
        units, worths = self.problem.units(start), (yield request)
        if len(units) and not worths:
            raise UsageError("This model gives no gradients here. Choose another --method.")
        order = np.argsort(units.totals(worths), kind="stable").tolist()
        shares = [order[: len(order) * step // settings.steps] for step in range(settings.steps)]
        yield from self.archive.score(
            [units.without(share, units.describe(share)) for share in shares]
        )
