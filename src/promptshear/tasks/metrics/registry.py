"""The metrics, by the names that `--metric` takes."""

from promptshear.tasks.metrics.base import Metric
from promptshear.tasks.metrics.json_fields import JsonFields
from promptshear.tasks.metrics.judge import Judge
from promptshear.tasks.metrics.number import FinalNumber
from promptshear.tasks.metrics.style import StyleTransfer
from promptshear.tasks.metrics.text import Avoids, Contains, ExactMatch, Regex, TokenF1

METRICS: dict[str, type[Metric]] = {
    "exact": ExactMatch,
    "f1": TokenF1,
    "contains": Contains,
    "avoids": Avoids,
    "regex": Regex,
    "json": JsonFields,
    "number": FinalNumber,
    "style": StyleTransfer,
    "judge": Judge,
}
