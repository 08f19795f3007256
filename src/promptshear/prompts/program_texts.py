"""The texts of a user's program as one prompt. Named texts are its turns.

The program fills in its own placeholders, so they are frozen text and not slots.

>>> prompt = as_prompt({"plan": "List steps for {task}.", "act": "Go."})
>>> as_texts(prompt)
{'plan': 'List steps for {task}.', 'act': 'Go.'}
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from promptshear.errors import UsageError
from promptshear.prompts.fewshot import split_query
from promptshear.prompts.template import Part, Prompt, with_keep_tags_read

if TYPE_CHECKING:
    Texts = str | Any  # A dict only where one was given, which a type checker cannot know.
else:
    Texts = str | dict[str, str]

# What `str.format`, Jinja, Mustache, `string.Template` or `%` would read.
_PLACEHOLDER = re.compile(
    r"(\{%.*?%\}|\{#.*?#\}|\$?\{+[^{}]*\}+|[{}]|\$\$|\$[^\W\d]\w*"
    r"|%%|%\(\w+\)[\d.]*[a-z]|%[\d.]*[sdfr]\b)",
    re.DOTALL,
)

# What opens or closes a block of Jinja or Mustache.
_BLOCK_TAG = re.compile(
    r"\{%[-+]?\s*(end)?(?:for|if|macro|block|with|filter|call|raw)\b|\{\{~?\s*(?:[#^]|(/))"
)


def as_prompt(texts: object) -> Prompt:
    named: Mapping[str, Any] = texts if isinstance(texts, Mapping) else {"": texts}
    is_named = not isinstance(texts, Mapping) or all(isinstance(n, str) and n for n in texts)
    if not (is_named and all(isinstance(text, str) for text in named.values())):
        raise UsageError(
            'A program needs a prompt to start from: prompt="…", or a dict of names and texts.'
        )
    if not any(text.strip() for text in named.values()):
        raise UsageError("The prompt is empty. Write it.")
    return Prompt.of(
        part for name, text in named.items() for part in (Part(name, "turn"), *_parts(text))
    )


def as_texts(prompt: Prompt, tagged: bool = False) -> Texts:
    """What the program is given. If `tagged`, what `as_prompt` reads back, with its <keep> tags."""
    texts = {"": ""}
    name = ""
    for part in prompt.parts:
        name = part.text if part.kind == "turn" else name
        is_kept = tagged and part.kind == "frozen" and _PLACEHOLDER.sub("", part.text)
        text = f"<keep>{part.text}</keep>" if is_kept else part.text * part.is_written
        texts[name] = texts.get(name, "") + text
    unnamed = texts.pop("")
    return ({"": unnamed} if unnamed else {}) | texts if texts else unnamed


def as_file(prompt: Prompt) -> str:
    texts = as_texts(prompt)
    return texts if isinstance(texts, str) else json.dumps(texts, indent=2, ensure_ascii=False)


def can_replace(prompt: Prompt, start: Prompt) -> bool:
    """Whether it has the start's names and, in each text, its placeholders in their order."""
    if _names(prompt) != _names(start) or prompt.slots or re.search("</?keep>", prompt.text):
        return False
    new, old = (t if isinstance(t, dict) else {"": t} for t in map(as_texts, (prompt, start)))
    return new.keys() == old.keys() and all(_fills_alike(new[name], old[name]) for name in old)


def before_row(prompt: Prompt) -> list[Part]:
    """What precedes the paragraph with the last text's last placeholder, if it has one."""
    parts = list(prompt.parts)
    for place, part in reversed(list(enumerate(parts))):
        if part.kind == "turn":
            break
        if part.kind == "frozen" and '"' not in part.text and _PLACEHOLDER.fullmatch(part.text):
            return split_query(Prompt((*parts[:place], Part(part.text, "slot"))))[0]
    return parts


def blocks(text: str) -> Iterator[tuple[int, int]]:
    """The loops and conditions in a template, up to their closing tags."""
    opened = []
    for tag in _BLOCK_TAG.finditer(text):
        if not any(tag.groups()):
            opened.append(tag.start())
        elif opened:
            yield opened.pop(), tag.end()


def _fills_alike(new: str, old: str) -> bool:
    found = _PLACEHOLDER.findall(old)
    # Where a sign marks placeholders, one more of it, as in "50%", would break the filling.
    signs = {own[0] for own in found} & {"$", "%"}
    return _PLACEHOLDER.findall(new) == found and all(new.count(s) == old.count(s) for s in signs)


def _names(prompt: Prompt) -> list[str]:
    return [part.text for part in prompt.parts if part.kind == "turn"]


def _parts(text: str) -> Iterator[Part]:
    for part in with_keep_tags_read([Part(text)]):
        for place, piece in enumerate(_PLACEHOLDER.split(part.text)):
            yield Part(piece, "frozen" if place % 2 else part.kind)
