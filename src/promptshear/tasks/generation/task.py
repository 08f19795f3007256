"""Generation: the model writes a reply, and a metric scores it."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np

from promptshear.data.answer_lists import members
from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.models.base import Complete, Query, Reply
from promptshear.models.matching import without_reasoning
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import Ask, Layout, Outcomes, Role, Task
from promptshear.tasks.forms import reply_form
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.base import Case, Grade, Metric, Rule
from promptshear.tasks.generation.search_plans import search_plan
from promptshear.tasks.search_plan import SearchPlan


@dataclass(frozen=True)
class Generation(Task):
    classes = labels = ()

    inputs: tuple[str, ...]
    column: str | None
    metric: str
    scoring: Metric
    decoding: Decoding
    layout: Layout = Layout()  # noqa: RUF009
    seed: int = 0
    several_right: bool = False  # A reference may be a list, of which any answer is right.

    @property
    def follows_reasoning(self) -> bool:
        return self.scoring.follows_reasoning

    def search_plan(self, readable: bool, length: int) -> SearchPlan:
        return search_plan(readable, length)

    def check(self, table: Table) -> None:
        self.scoring.load()
        for number, row in zip(table.numbers, table.rows, strict=True):
            try:
                for case in self._alternatives(self.case(row)):
                    self.scoring.check(case)
            except UsageError as error:
                raise UsageError(f"Row {number} of {table.name}: {error}") from None

    def constant_score(self, answer: str, rows: Sequence[Row]) -> float | None:
        if not (isinstance(self.scoring, Rule) and self.scoring.needs_reference):
            return None
        score, reply = self.scoring.score, Reply(self._references(answer)[0])
        cases = [self._alternatives(self.case(row, reply)) for row in rows]
        return float(np.mean([max(map(score, own)) for own in cases]))

    def answer(self, row: Row) -> str | None:
        if self.column is None or self.column not in row:
            return None
        return self.scoring.canonical(self._references(row[self.column])[0])

    def query(self, prompt: Prompt, row: Row, sample: int = 0) -> Query:
        how = self.decoding
        question = Complete(how.max_tokens, how.stop)
        if how.temperature:
            # A row draws the same numbers in any batch, and behind any prompt.
            seed = zlib.crc32(ascii((self.seed, sample, self._source(row))).encode())
            question = Complete(how.max_tokens, how.stop, how.temperature, how.top_k, seed)
        return Query(self.layout.chat(prompt, row), question)

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        cases = self._generate(prompts, rows, ask)
        alternatives = list(map(self._alternatives, cases))
        grades = iter(self.scoring.grades([case for own in alternatives for case in own], ask))
        best = [max(islice(grades, len(own))) for own in alternatives]
        return self._by_prompt(cases, best, len(rows))

    def predict(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        cases = self._generate(prompts, rows, ask)
        return self._by_prompt(cases, [Grade(0.0)] * len(cases), len(rows))

    def case(self, row: Row, reply: Reply = Reply("")) -> Case:  # noqa: B008
        output = without_reasoning(reply.text).strip()
        return Case(output, row, self._source(row), self.answer(row) or "", reply.finished)

    def likely_queries(self, prompt: Prompt, rows: Sequence[Row]) -> dict[Role, list[Query]]:
        """What measuring will ask of each model, with a guess in place of each output."""
        samples = range(self.decoding.best_of)
        queries: dict[Role, list[Query]] = defaultdict(list)
        for row in rows:
            queries["target"] += [self.query(prompt, row, sample) for sample in samples]
            guess = self.case(row, Reply("word " * (self.decoding.max_tokens // 2)))
            for case in self._alternatives(guess):
                for role, own in self.scoring.queries(case).items():
                    queries[role] += own * (len(samples) if self.scoring.is_blind else 1)
        return queries

    def _generate(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Case]:
        count = self.decoding.best_of
        asked = [(p, row, sample) for p in prompts for row in rows for sample in range(count)]
        replies = cast(list[Reply], ask("target", [self.query(*each) for each in asked]))
        cases = [self.case(row, reply) for (_, row, _), reply in zip(asked, replies, strict=True)]
        if count == 1:
            return cases
        best = np.reshape(self._merits(cases, ask), (-1, count)).argmax(axis=1)
        return [cases[group * count + sample] for group, sample in enumerate(best)]

    def _merits(self, samples: Sequence[Case], ask: Ask) -> Sequence[float]:
        """What picks among samples must not know the right answer; failing that, they vote."""
        if self.scoring.is_blind:
            return self.scoring.scores([case._replace(reference="") for case in samples], ask)
        count = self.decoding.best_of
        votes = [(i // count, self.scoring.gist(case.output)) for i, case in enumerate(samples)]
        tally = Counter(votes)
        return [0 if vote[1] in (None, "", ()) else tally[vote] for vote in votes]

    def _source(self, row: Row) -> str:
        return "\n".join(row[name] for name in self.inputs)

    def _references(self, cell: str) -> list[str]:
        return (members(cell) if self.several_right else None) or [cell]

    def _alternatives(self, case: Case) -> list[Case]:
        """The case once for each right answer. A reply gets its best score among them."""
        if not (self.several_right and self.column and self.scoring.needs_reference):
            return [case]
        return [case._replace(reference=text) for text in self._references(case.row[self.column])]

    def _by_prompt(
        self, cases: Sequence[Case], grades: Sequence[Grade], rows: int
    ) -> list[Outcomes]:
        whole = Outcomes(
            np.array([grade.score for grade in grades], float),
            np.array([self.scoring.canonical(case.output) for case in cases], object),
            forms=np.array([reply_form(case.output) for case in cases], object),
            cut_off=np.array([not case.finished for case in cases]),
            feedback=np.array([grade.feedback for grade in grades], object),
        )
        return [whole[start : start + rows] for start in range(0, len(cases), rows)]
