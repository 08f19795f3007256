"""What happened on the test rows: which classes were confused, and each row's answers."""

from collections import Counter
from typing import Any, NamedTuple

from promptshear.results.result import TaskRecord, TestOutcomes

MOST_CLASSES = 16  # With more, a matrix is too wide to read.
_MOST_MISTAKES = 15


class Confusion(NamedTuple):
    classes: tuple[str, ...]
    counts: Counter[tuple[str, str | None]]  # By the right class and the answer.

    @property
    def answers(self) -> list[str | None]:
        unreadable = any(answer is None for _, answer in self.counts)
        return [*self.classes, *[None] * unreadable]

    def total(self, name: str) -> int:
        return sum(count for (right, _), count in self.counts.items() if right == name)

    def recall(self, name: str) -> float:
        return self.counts[name, name] / self.total(name)

    @property
    def mistakes(self) -> list[tuple[str, str | None, int]]:
        wrong = [
            (right, given, n) for (right, given), n in self.counts.most_common() if right != given
        ]
        return wrong[:_MOST_MISTAKES]


class Breakdown(NamedTuple):
    confusion: Confusion | None
    fates: list[str]  # Each row's, against the start: broken, fixed, wrong or right.


def breakdown(tested: TestOutcomes, name: str, task: TaskRecord) -> Breakdown:
    fates = [
        "broken" if new < old else "fixed" if new > old else "right" if new else "wrong"
        for old, new in zip(tested.values["start"], tested.values[name], strict=True)
    ]
    if not (task.classes and task.label):
        return Breakdown(None, fates)
    rights = (row[task.label] for row in tested.rows)
    counts = Counter(zip(rights, tested.outputs[name], strict=True))
    return Breakdown(Confusion(task.classes, counts), fates)


def row_data(
    tested: TestOutcomes, breakdowns: dict[str, Breakdown], task: TaskRecord
) -> list[dict[str, Any]]:
    """What the page's script lists. Columns that the task does not use stay out."""

    def answer(name: str, place: int) -> dict[str, Any]:
        output, replies = tested.outputs[name][place], tested.replies.get(name)
        return {
            "output": output,
            "reply": replies[place] if replies and replies[place].strip() != output else None,
            "score": tested.values[name][place],
            "fate": breakdowns[name].fates[place],
        }

    return [
        {
            "inputs": [(column, row[column]) for column in task.inputs],
            "right": row.get(task.label) if task.label else None,
            "answers": {name: answer(name, place) for name in breakdowns},
        }
        for place, row in enumerate(tested.rows)
    ]
