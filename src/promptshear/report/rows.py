"""What happened on the test rows: which classes were confused, and which rows changed."""

from collections import Counter
from typing import NamedTuple

from promptshear.results.result import TaskRecord, TestOutcomes

MOST_CLASSES = 16  # With more, a matrix is too wide to read.
_MOST_MISTAKES = 15
_MOST_ROWS = 50


class Confusion(NamedTuple):
    classes: tuple[str, ...]
    counts: Counter[tuple[str, str | None]]  # By the right class and the answer.

    @property
    def answers(self) -> list[str | None]:
        unreadable = any(answer is None for _, answer in self.counts)
        return [*self.classes, *[None] * unreadable]

    def total(self, name: str) -> int:
        return sum(count for (right, _), count in self.counts.items() if right == name)

    @property
    def mistakes(self) -> list[tuple[str, str | None, int]]:
        wrong = [
            (right, given, n) for (right, given), n in self.counts.most_common() if right != given
        ]
        return wrong[:_MOST_MISTAKES]


class ChangedRow(NamedTuple):
    inputs: dict[str, str]
    right: str | None
    before: str | None
    after: str | None


class Changed(NamedTuple):
    total: int
    rows: list[ChangedRow]  # The largest changes, if rows are shown at all.


class Breakdown(NamedTuple):
    confusion: Confusion | None
    fixed: Changed
    broken: Changed


def breakdown(tested: TestOutcomes, name: str, task: TaskRecord, with_rows: bool) -> Breakdown:
    """One result against the start."""
    rows, outputs = tested.rows, tested.outputs
    rights = [row.get(task.label) if task.label else None for row in rows]
    gains = [
        new - old for old, new in zip(tested.values["start"], tested.values[name], strict=True)
    ]

    def changed(sign: int) -> Changed:
        places = [i for i, gain in enumerate(gains) if sign * gain > 0]
        shown = sorted(places, key=lambda i: -abs(gains[i]))[: _MOST_ROWS * with_rows]
        inputs = {i: {column: rows[i][column] for column in task.inputs} for i in shown}
        return Changed(
            len(places),
            [
                ChangedRow(inputs[i], rights[i], outputs["start"][i], outputs[name][i])
                for i in shown
            ],
        )

    counts = Counter(zip(map(str, rights), outputs[name], strict=True))
    return Breakdown(
        Confusion(task.classes, counts) if task.classes else None, changed(1), changed(-1)
    )
