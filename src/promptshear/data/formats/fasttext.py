"""fastText's lines, such as `__label__billing I was charged twice.`"""

import re

from promptshear.data.formats.records import Records
from promptshear.data.text import TextFile

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def is_fasttext(file: TextFile) -> bool:
    return bool(_LABEL.search(next(filter(str.strip, file.lines()), "")))


def fasttext_records(file: TextFile) -> Records:
    return Records(enumerate(map(_record, file.lines()), 1))


def _record(line: str) -> dict[str, str | list[str]]:
    labels = _LABEL.findall(line)
    return {
        "text": _LABEL.sub("", line).strip(),
        "label": labels if labels[1:] else "".join(labels),
    }
