"""What a method is given."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from promptshear.data.table import Row
from promptshear.models.base import ModelInfo
from promptshear.prompts import fewshot, units
from promptshear.prompts.template import Part, Prompt
from promptshear.tasks.base import Task

Unit = Literal["token", "word", "sentence"]
TURN_TOKENS = 5  # What a chat template adds for a message.
_BYTES_PER_WORD = 6


class Target(Protocol):
    """What a method may know of the model, without asking it anything."""

    @property
    def info(self) -> ModelInfo: ...
    def split(self, text: str) -> list[str]: ...
    def length(self, text: str) -> int: ...
    def is_plain(self, text: str) -> bool: ...


class Limits(NamedTuple):
    """How the prompt may be edited."""

    unit: Unit | None = None  # None leaves it to the method.
    readable: bool = False  # The user asked for whole sentences.
    written_by_user: bool = False
    may_demonstrate: bool = True
    has_rewriter: bool = False
    rewriter_context: int | None = None
    max_length: int | None = None
    room: int | None = None  # The longest prompt that fits the context, and a paid test.


class Costs(NamedTuple):
    row_tokens: float = 30.0  # What one more row costs behind the start, on average.
    input_tokens: float = 25.0  # The part of that which is the row's own text.
    pass_rows: int = 200  # How many rows the budget lets a finalist be scored on.


@dataclass(frozen=True)
class Problem:
    start: Prompt
    task: Task
    table: Sequence[Row]  # Requests name rows by their place here. It holds no test row.
    rows: Sequence[int]  # For fitness: shuffled, with the classes spread evenly.
    columns: Collection[str]  # Every name that would be read as a placeholder.
    model: Target
    limits: Limits = Limits()  # noqa: RUF009
    costs: Costs = Costs()  # noqa: RUF009
    groups: Sequence[int] = ()  # For each row of `table`, a number that its copies share.
    earlier: Sequence[Prompt] = ()  # Winners of the run's earlier budgets.

    @property
    def has_readout(self) -> bool:
        return bool(self.task.labels) and self.model.info.allows_readout

    def length(self, prompt: Prompt) -> int:
        return self.model.length(prompt.bare)

    def too_long(self, prompt: Prompt) -> bool:
        return self.limits.max_length is not None and self.length(prompt) > self.limits.max_length

    def can_ask(self, question: type) -> bool:
        return question in self.model.info.questions

    def units(self, prompt: Prompt, default: Unit = "token") -> units.Units:
        if self.model.info.length_unit == "words":
            default = "word"
        match self.limits.unit or ("sentence" if self.limits.readable else default):
            case "token":
                return units.tokens(prompt, self.model.split)
            case "word":
                return units.words(prompt)
        return units.sentences(prompt, self.task.labels)

    def unquoted(self, rows: Sequence[int], prompts: Sequence[Prompt]) -> list[int]:
        """Without the prompts' demonstrations and, if any rows are left then, their groups."""
        shown = {row for prompt in prompts for row in prompt.demonstrations}
        groups = {self.groups[row] for row in shown}
        rows = [row for row in rows if row not in shown]
        return [row for row in rows if not groups or self.groups[row] not in groups] or rows

    def allows(self, prompt: Prompt) -> bool:
        """Whether an edited prompt can be saved as it is, and can be sent to the model."""
        roles, usual = ([role for role, _ in own.turns()] for own in (prompt, self.start))
        if _doubled(roles) > _doubled(usual) or not prompt.keeps_frame_of(self.start):
            return False
        length, room = self.length(prompt), self.limits.room
        if self.model.info.length_unit == "words":  # Some languages put no spaces between them.
            added = len(prompt.bare.encode()) - len(self.start.bare.encode())
            length = max(length, self.length(self.start) + added // _BYTES_PER_WORD)
        length += TURN_TOKENS * max(0, len(roles) - len(usual))
        return (room is None or length <= room) and self.task.layout.reads_back(
            prompt, self.columns
        )

    def kind(self, row: int) -> str | None:
        """The row's label. Where answers are free text, all rows are of one kind."""
        return self.task.answer(self.table[row]) if self.task.labels else None

    def size(self, row: int) -> int:
        return sum(len(self.table[row][name]) for name in self.task.inputs)

    def fitness_rows(self, per_class: int, without_classes: int) -> Sequence[int]:
        by_kind = defaultdict(list)
        for row in self.rows:
            by_kind[self.kind(row)].append(row)
        return [
            row
            for kind, rows in by_kind.items()
            for row in rows[: per_class if kind else without_classes]
        ]

    def query(self, prompt: Prompt) -> Sequence[Part]:
        """The block that a demonstration for this prompt should look like."""
        if self.task.layout.user or not prompt.parts:
            return fewshot.query_block(self.task.inputs, self.task.column or "output")
        return fewshot.split_query(prompt)[1]

    def demonstration(self, query: Sequence[Part], row: int) -> Part | None:
        """The row as a demonstration, unless pasting its text into a prompt would change it."""
        answer = self.task.answer(self.table[row])
        if answer is None:
            return None
        query = self.task.layout.expanded(query, self.table[row])
        part = fewshot.demonstration(query, self.table[row], answer, row)
        plain = all(self.model.is_plain(self.table[row][name]) for name in self.task.inputs)
        is_text = self.task.layout.reads_back(Prompt((part,)), self.columns)
        return part if plain and is_text else None


def _doubled(roles: Sequence[str]) -> int:
    """Many chat templates need the roles to take turns."""
    return sum(one == other for one, other in pairwise(roles))
