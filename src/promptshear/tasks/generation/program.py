"""Generation by a user's own function, which is given the prompt's texts and the row."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from promptshear.data.original_rows import ORIGINAL
from promptshear.data.table import Row
from promptshear.models.base import Chat, Query, Reply
from promptshear.models.program import Scored, program_query
from promptshear.prompts.program_texts import as_file, can_replace
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import Ask, Layout, Outcomes
from promptshear.tasks.forms import reply_form
from promptshear.tasks.generation.metrics.function import UserFunction
from promptshear.tasks.generation.task import Generation


@dataclass(frozen=True)
class ProgramLayout(Layout):
    start: Prompt = Prompt(())  # noqa: RUF009

    def chat(self, prompt: Prompt, row: Row) -> Chat:
        return program_query(prompt, row[ORIGINAL]).chat

    def saved(self, prompt: Prompt) -> str:
        return as_file(prompt)

    def reads_back(self, prompt: Prompt, columns: Collection[str]) -> bool:
        return can_replace(prompt, self.start)


class ProgramTask(Generation):
    def query(self, prompt: Prompt, row: Row, sample: int = 0) -> Query:
        return program_query(prompt, row[ORIGINAL])

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        if not (isinstance(self.scoring, UserFunction) and self.scoring.fetch):
            return super().measure(prompts, rows, ask)
        # An output may be any object, and only text is stored, so the back end has scored it.
        replies = ask("target", [self.query(prompt, row) for prompt in prompts for row in rows])
        scored = [Scored(*json.loads(reply.text)) for reply in cast(list[Reply], replies)]
        whole = Outcomes(
            np.array([own.score for own in scored], float),
            np.array([own.output for own in scored], object),
            forms=np.array([reply_form(own.output) for own in scored], object),
            feedback=np.array([own.feedback for own in scored], object),
        )
        return [whole[first : first + len(rows)] for first in range(0, len(scored), len(rows))]
