"""Markdown's fenced blocks, in prompts and in replies."""

import re

# One that is never closed runs to the end of the text.
_FENCED = re.compile(r"(```|~~~)(.*?)(?:(\1)|\Z)", re.DOTALL)


def spans(text: str) -> list[tuple[int, int]]:
    return [found.span() for found in _FENCED.finditer(text)]


def ends_inside(text: str) -> bool:
    return any(not found[3] for found in _FENCED.finditer(text))


def content(text: str) -> str | None:
    """What lies between the fences, if the whole text is one block."""
    found = _FENCED.fullmatch(text.strip())
    lines = re.fullmatch(r"\w*\n(.*)\n", found[2], re.DOTALL) if found and found[3] else None
    return lines[1] if lines else None
