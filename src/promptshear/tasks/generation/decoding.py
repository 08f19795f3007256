"""How replies are written, and defaults that suit a prompt and its reference answers."""

import math
from collections.abc import Callable, Sequence

from pydantic import BaseModel, ConfigDict

from promptshear.prompts.template import Prompt

OPEN_ENDED_TOKENS = 256
_TOKEN_STEP = 16


class Decoding(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_tokens: int
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    top_k: int | None = None
    best_of: int = 1

    @property
    def ending(self) -> str:
        """The character that ends a reply, if one does."""
        return next((mark for mark in self.stop if len(mark) == 1), "")


def token_limit(answers: Sequence[str], tokens: Callable[[str], float]) -> int:
    """Room for twice the longest of some answers like those expected."""
    if not answers:
        return OPEN_ENDED_TOKENS
    return _TOKEN_STEP * math.ceil(2 * max(map(tokens, answers)) / _TOKEN_STEP + 0.5)


def stop_strings(prompt: Prompt, answers: Sequence[str], ends_itself: bool) -> tuple[str, ...]:
    """The prompt's closing quote, the start of another example, and a break that no answer has.

    A chat model `ends_itself`, and may break a line before it answers.

    >>> stop_strings(Prompt.parse('Q: {q}\\nA: "', ["q"]), ["Yes"], ends_itself=False)
    ('"', '\\nQ:', '\\n')
    """
    first = next((i for i, part in enumerate(prompt.parts) if part.kind == "slot"), 0)
    heading = Prompt(prompt.parts[:first]).text.rpartition("\n")[2].rstrip(' "')
    quote = prompt.closing_quote
    marks = [quote, f"\n{heading}" if heading else ""]
    if not ends_itself:
        one_line = (answers or quote) and not any("\n" in answer for answer in answers)
        # Reasoning often has paragraphs, so a blank line serves only for want of a heading.
        marks.append("\n" if one_line else "" if heading else "\n\n")
    return tuple(mark for mark in marks if mark and not any(mark in a for a in answers))
