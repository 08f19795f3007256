"""What one prompt lost and gained against another."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_WORD = re.compile(r"\n+|[^\S\n]*\S+|[^\S\n]+")


class Change(NamedTuple):
    kind: Literal["kept", "removed", "added"]
    text: str


def compare(before: str, after: str) -> list[Change]:
    """>>> [change.text for change in compare("a b c", "a c d") if change.kind != "kept"]
    [' b', ' d']
    """
    old, new = _WORD.findall(before), _WORD.findall(after)
    matcher = SequenceMatcher(
        None, [w.strip(" ") for w in old], [w.strip(" ") for w in new], autojunk=len(old) > 5000
    )
    changes = []
    for operation, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if operation != "equal":
            changes.append(Change("removed", "".join(old[old_start:old_stop])))
        kind: Literal["kept", "added"] = "kept" if operation == "equal" else "added"
        changes.append(Change(kind, "".join(new[new_start:new_stop])))
    return [change for change in changes if change.text]
