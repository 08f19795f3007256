"""The metrics, by the names that `--metric` takes."""

from promptshear.tasks.generation.metrics.base import Metric
from promptshear.tasks.generation.metrics.json_fields import JsonFields
from promptshear.tasks.generation.metrics.judge import Judge
from promptshear.tasks.generation.metrics.label_set import LabelSet
from promptshear.tasks.generation.metrics.number import FinalNumber
from promptshear.tasks.generation.metrics.same import Same
from promptshear.tasks.generation.metrics.style import StyleTransfer
from promptshear.tasks.generation.metrics.text_match import (
    Avoids,
    Contains,
    ExactMatch,
    Regex,
    TokenF1,
)

METRICS: dict[str, type[Metric]] = {
    "exact": ExactMatch,
    "f1": TokenF1,
    "contains": Contains,
    "avoids": Avoids,
    "regex": Regex,
    "json": JsonFields,
    "set": LabelSet,
    "number": FinalNumber,
    "style": StyleTransfer,
    "same": Same,
    "judge": Judge,
}
