"""Write an edited JSON or YAML string in the style of the one that it replaces."""

import json
import re
from contextlib import suppress
from difflib import SequenceMatcher

import yaml

_WORD = re.compile(r"(\s*)(\S+)")
_BLOCK = re.compile(r"([|>])[-+]?(.*\n)(\n* *)")  # Its style, the rest of its line, its margin.


def json_string(old: str, text: str) -> str:
    return json.dumps(text, ensure_ascii=old.isascii() and "\\u" in old)


def yaml_string(old: str, old_text: str, key_column: int | None, text: str) -> str:
    """Words that stay keep their line breaks. `key_column` is None inside braces.

    Where the old style cannot hold the text, it goes in double quotation marks.
    """
    alike = _alike(old, old_text, key_column or 0, text)
    sample = f"{{k: {alike}}}" if key_column is None else f"{' ' * key_column}k: {alike}\n"
    with suppress(yaml.YAMLError, ValueError):
        if yaml.safe_load(sample) == {"k": text}:
            return alike
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).rstrip()


def _alike(old: str, old_text: str, key_column: int, text: str) -> str:
    if block := _BLOCK.match(old):
        opening = block[1] + "-" * (not text.endswith("\n")) + block[2] + block[3]
        body, margin, quote = old[block.end() :], block[3].lstrip("\n"), ""
    else:
        opening = quote = old[0] if old.startswith(("'", '"')) else ""
        body, margin = old.removeprefix(quote).removesuffix(quote), " " * (key_column + 2)

    def spelt(gap: str, word: str) -> str:
        breaks, newline, indent = gap.rpartition("\n")
        if newline:  # Outside a literal block, one line break is read as a space.
            gap = breaks + newline * (1 if old.startswith("|") else 2) + margin + indent
        if quote == '"':
            return gap + json_string("", word)[1:-1]
        return gap + (word.replace("'", "''") if quote else word)

    before, after, written = (_WORD.findall(own) for own in (old_text, text, body))
    words = [spelt(*word) for word in after]
    if len(before) == len(written):
        for i, j, size in SequenceMatcher(None, before, after, False).get_matching_blocks():
            words[j : j + size] = map("".join, written[i : i + size])
    elif quote == '"':  # Its line breaks are escapes.
        return json_string(old, text)
    return opening + "".join(words) + quote
