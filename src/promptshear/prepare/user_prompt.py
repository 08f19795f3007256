"""The prompt that the user gave, with a place for each of the row's inputs."""

from promptshear.config.settings import TaskSettings
from promptshear.data.columns import Columns
from promptshear.errors import UsageError
from promptshear.prompts import fewshot
from promptshear.prompts.template import HISTORY, MASK, Part, Prompt


def user_prompts(settings: TaskSettings, columns: Columns) -> tuple[Prompt | None, Prompt | None]:
    """The prompt to work on and, if that is a system prompt, the user's message."""
    names = [*columns.inputs, MASK]
    prompt, system = (
        None
        if text is None
        else Prompt.parse(text.replace("\r\n", "\n").replace("\r", "\n"), names)
        for text in (settings.prompt, settings.system)
    )
    turns = [turn for one in (prompt, system) if one for turn in one.turns()]
    if not all(own.is_one_slot for role, own in turns if role == HISTORY):
        raise UsageError(
            f'A "{HISTORY}" message holds one {{column}} and nothing else. Correct it.'
        )
    placed = {slot for one in (prompt, system) if one for slot in one.slots}
    if settings.base_url and MASK in placed.difference(columns.inputs):
        raise UsageError("{mask} needs a masked model, which no server offers. Remove it.")
    unplaced = [name for name in columns.inputs if name not in placed]
    if system is not None:
        if prompt is None and len(unplaced) == 1:
            return system, Prompt((Part(unplaced[0], "slot"),))
        if prompt is None and unplaced:
            return system, Prompt(fewshot.fields(unplaced))
        if prompt is None:
            raise UsageError("The system prompt holds every input. Pass it as --prompt instead.")
    if prompt is not None and unplaced:
        raise UsageError(
            f"The prompt has no place for the row. Add {{{unplaced[0]}}} where its text goes, "
            "or pass the prompt as --system."
        )
    return (prompt, None) if system is None else (system, prompt)
