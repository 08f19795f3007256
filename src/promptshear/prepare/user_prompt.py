"""The prompt that the user gave, with a place for each of the row's inputs."""

from dataclasses import dataclass, replace

from promptshear.config.settings import TaskSettings
from promptshear.data.cells import cell_text
from promptshear.data.columns import Columns, find_columns
from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.messages import listed
from promptshear.prepare.file_settings import unused_settings
from promptshear.prompts import fewshot
from promptshear.prompts.file_kinds import read_document
from promptshear.prompts.prompt_file import PromptFile
from promptshear.prompts.template import HISTORY, MASK, Part, Prompt
from promptshear.tasks.base import Layout


@dataclass(frozen=True)
class UserPrompts:
    """The files given as `--system` and `--prompt`."""

    settings: TaskSettings
    system: PromptFile | None
    prompt: PromptFile | None

    @classmethod
    def read(cls, settings: TaskSettings, table: Table) -> UserPrompts:
        texts = (settings.system, settings.prompt)
        documents = [read_document(text.replace("\r\n", "\n")) for text in texts if text]
        defaults = {n: cell_text(v) for own in documents for n, v in own.defaults.items()}
        given = {n: text for n, text in defaults.items() if not text.startswith("${")}
        taken = set(map(loose, table.columns))
        variables = {n: v for n, v in (given | settings.var).items() if loose(n) not in taken}
        system, prompt = (
            PromptFile.read(text, table.columns, variables, settings.template, holds_row=holds_row)
            if text is not None
            else None
            for text, holds_row in zip(texts, (False, True), strict=True)
        )
        return cls(settings, system, prompt)

    @property
    def files(self) -> tuple[PromptFile, ...]:
        """The first is the one to work on."""
        return tuple(file for file in (self.system, self.prompt) if file)

    def names(self, table: Table) -> list[str]:
        """What the prompts take from a row, and what a system prompt leaves for the user to say."""
        names = [name for file in self.files for name in file.column_names]
        settings, placed = self.settings, set(map(loose, names))
        if self.prompt or not placed & set(map(loose, table.columns)):
            return names
        if settings.input:
            return [*names, *settings.input]
        label = find_columns(table, braced=names, label=settings.label, label_required=False).label
        placed |= {loose(name or "") for name in (label, settings.group)}
        rest = tuple(name for name in table.columns if loose(name) not in placed)
        if not rest or (len(rest) == 1 and not label and settings.task == "classify"):
            return names
        return [*names, *find_columns(replace(table, columns=rest), label_required=False).inputs]

    def on(self, columns: Columns) -> UserPrompts:
        """With only the task's inputs as placeholders."""
        system, prompt = (
            file and replace(file, columns=columns.inputs) for file in (self.system, self.prompt)
        )
        return replace(self, system=system, prompt=prompt)

    def prompts(self, columns: Columns) -> tuple[Prompt | None, Prompt | None]:
        """The prompt to work on and, if that is a system prompt, the user's message."""
        system, prompt = (file.prompt if file else None for file in (self.system, self.prompt))
        turns = [turn for file in self.files for turn in file.prompt.turns()]
        if not all(own.is_one_slot for role, own in turns if role == HISTORY):
            raise UsageError(
                f'A "{HISTORY}" message holds one {{column}} and nothing else. Correct it.'
            )
        placed = {name for file in self.files for name in file.names}
        if self.settings.base_url and MASK in placed.difference(columns.inputs):
            raise UsageError("{mask} needs a masked model, which no server offers. Remove it.")
        unplaced = [name for name in columns.inputs if name not in placed]
        if system is not None:
            if prompt is None and len(unplaced) == 1:
                return system, Prompt((Part(unplaced[0], "slot"),))
            if prompt is None and unplaced:
                return system, Prompt(fewshot.fields(unplaced))
            if prompt is None:
                raise UsageError(
                    "The system prompt holds every input. Pass it as --prompt instead."
                )
        if self.prompt and unplaced:
            raise UsageError(
                f"The prompt has no place for the row. Add {self.prompt.spellings(unplaced[0])[0]} "
                "where its text goes, or pass the prompt as --system."
            )
        prompt = prompt and prompt.with_reply_frozen()
        return (prompt, None) if system is None else (system, prompt)

    def checked(self, table: Table) -> Table:
        """The table with notes on how the prompts were read, once their code has run on it."""
        layout = Layout(files=self.files)
        for own in (own for file in self.files for _, own in file.prompt.turns() if own.code):
            for number, row in zip(table.numbers, table.rows, strict=True):
                try:
                    layout.spans(own, row)
                except UsageError as error:
                    raise UsageError(f"Row {number} of {table.name}: {error}") from None
                if not own.has_row_code:
                    break
        return replace(table, notes=(*table.notes, *self._notes()))

    def _notes(self) -> list[str]:
        notes = [
            f"Read the {name} in the {file.syntax} syntax"
            + ", with the row in single braces" * file.also_braces
            + ". --template names another."
            for name, file in (("system prompt", self.system), ("prompt", self.prompt))
            if file and (file.syntax != "braces" or "{{" in file.source or "{%" in file.source)
        ]
        used = {n for file in self.files for n in file.names if n not in file.column_names}
        if idle := [n for n in self.settings.var if not {n, n.partition(".")[0]} & used]:
            notes.append(f"Unused, or held by a column instead: --var {listed(idle)}.")
        if unused := unused_settings(self.settings):
            notes.append(f"These settings of the prompt file were not used: {listed(unused)}.")
        return notes
