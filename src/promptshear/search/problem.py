"""What a method is given."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from promptshear.data.table import Row
from promptshear.prompts import fewshot, units
from promptshear.prompts.template import Part, Prompt
from promptshear.tasks.base import Task

Unit = Literal["token", "word", "sentence"]


class Tokenizer(Protocol):
    def split(self, text: str) -> list[str]: ...
    def length(self, text: str) -> int: ...
    def is_plain(self, text: str) -> bool: ...


@dataclass(frozen=True)
class Problem:
    start: Prompt
    task: Task
    table: Sequence[Row]  # Requests name rows by their place here. It holds no test row.
    rows: Sequence[int]  # For fitness: shuffled, with the classes spread evenly.
    inputs: tuple[str, ...]
    label: str | None
    columns: Collection[str]
    tokenizer: Tokenizer
    unit: Unit | None = None  # None leaves it to the method.
    readable: bool = False
    written_by_user: bool = False
    may_demonstrate: bool = True
    max_length: int | None = None
    room: int | None = None  # The longest prompt that fits the context with every row.
    pass_rows: int = 200  # How many rows the budget lets a finalist be scored on.
    row_tokens: float = 30.0  # What one more row costs behind a prompt, on average.
    input_tokens: float = 25.0  # The part of that which is the row's own text.
    shares_prefixes: bool = True  # False where each row pays for the whole prompt.
    is_chat: bool = False  # The answer starts a reply, and does not continue the prompt.
    is_masked: bool = False
    has_gradients: bool = False
    has_vocabulary: bool = False
    has_rewriter: bool = False
    has_surrogates: bool = False  # Generation, on a model that gives likelihoods and states.
    earlier: Sequence[Prompt] = ()  # Winners of the run's earlier budgets.

    def length(self, prompt: Prompt) -> int:
        return self.tokenizer.length(prompt.bare)

    def too_long(self, prompt: Prompt) -> bool:
        return self.max_length is not None and self.length(prompt) > self.max_length

    def units(self, prompt: Prompt, default: Unit = "token") -> units.Units:
        match self.unit or ("sentence" if self.readable else default):
            case "token":
                return units.tokens(prompt, self.tokenizer.split)
            case "word":
                return units.words(prompt)
        return units.sentences(prompt, self.task.labels)

    def allows(self, prompt: Prompt) -> bool:
        """Whether an edited prompt can be saved as it is, and fits the model."""
        return prompt.reads_back(self.columns) and (
            self.room is None or self.length(prompt) <= self.room
        )

    def rows_per_class(self, count: int) -> list[int]:
        by_answer = defaultdict(list)
        for row in self.rows:
            by_answer[self.task.answer(self.table[row])].append(row)
        return [row for rows in by_answer.values() for row in rows[:count]]

    def fitness_rows(self, per_class: int, in_generation: int) -> Sequence[int]:
        return self.rows_per_class(per_class) if self.task.labels else self.rows[:in_generation]

    def query(self, prompt: Prompt) -> Sequence[Part]:
        """The block that a demonstration for this prompt should look like."""
        if self.task.layout.user or not prompt.parts:
            return fewshot.query_block(self.inputs, self.label or "output")
        return fewshot.split_query(prompt)[1]

    def demonstration(self, query: Sequence[Part], row: int) -> Part | None:
        """The row as a demonstration, unless pasting its text into a prompt would change it."""
        answer = self.task.answer(self.table[row])
        if answer is None:
            return None
        part = fewshot.demonstration(query, self.table[row], answer, row)
        plain = all(self.tokenizer.is_plain(self.table[row][name]) for name in self.inputs)
        return part if plain and Prompt((part,)).reads_back(self.columns) else None
