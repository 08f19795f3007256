"""A log holds the system prompt with its variables filled in, so their values can be read back."""

import re
from collections import Counter
from collections.abc import Collection

from promptshear.data.schemas.chat import SYSTEM
from promptshear.data.table import Table, loose
from promptshear.prompts.file_kinds import read_document

_VARIABLE = re.compile(r"\{\{ *([^\W\d]\w*) *\}\}|\$?\{([^\W\d]\w*)\}")
_ANCHOR = 24  # Characters on each side. The rest of the prompt may have changed since the log.


def with_log_variables(table: Table, system: str | None, given: Collection[str]) -> Table:
    """With a column for each variable that has no value yet, where the log shows one."""
    if not system or table.schema.name != "chat" or SYSTEM not in table.columns:
        return table
    turns = read_document(system.replace("\r\n", "\n")).turns
    text = re.sub("</?keep>", "", "\n\n".join(text for _, text in turns)).strip()
    found = {own: _values(text, own) for own in {row[SYSTEM] for row in table.rows}}
    taken = {*map(loose, table.columns), *map(loose, given)}
    for name in dict.fromkeys(own[1] or own[2] for own in _VARIABLE.finditer(text)):
        cells = [found[row[SYSTEM]].get(name) for row in table.rows]
        counts = Counter(cell for cell in cells if cell is not None)
        if counts and loose(name) not in taken:
            [(usual, _)] = counts.most_common(1)
            table = table.with_column(name, (usual if cell is None else cell for cell in cells))
    return table


def _values(template: str, filled: str) -> dict[str, str]:
    filled = filled.replace("\r\n", "\n").strip()
    variables, texts = list(_VARIABLE.finditer(template)), _VARIABLE.split(template)[::3]
    values: dict[str, str] = {}
    place = 0
    for variable, before, after in zip(variables, texts, texts[1:], strict=False):
        before, after = before[-_ANCHOR:], after[:_ANCHOR]
        start = filled.find(before, place)
        stop = filled.find(after, start + len(before)) if after else len(filled)
        if start >= 0 and stop >= 0:
            value, place = filled[start + len(before) : stop], stop
            if value != variable[0]:
                values.setdefault(variable[1] or variable[2], value)
    return values
