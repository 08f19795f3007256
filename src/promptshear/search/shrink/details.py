"""The figures, names and addresses that replies take from a prompt's passages."""

import re
from collections.abc import Sequence

from promptshear.prompts import claims

# The clause that names the assistant and its owner, whom any reply may mention or not.
_ROLE = re.compile(
    r"(?s)^You(?: are|['\u2019]re) (?:an? |the |[A-Z]).*?(?=;|, (?:and|but|so) [a-z]|$)"
)


class Details:
    def __init__(self, passages: Sequence[str]) -> None:
        self._passages = passages
        self._patterns = [
            [
                *(_whole(own, re.IGNORECASE) for own in _telling(text)),
                *(_whole(name, re.NOFLAG) for name in claims.names(_ROLE.sub("", text))),
            ]
            for text in passages
        ]

    def dropped(self, old: str, new: str = "") -> list[str]:
        """The passages with a detail that the old reply gives, and the new one does not.

        >>> Details(["Ring Maud on 555.", "Pay $5."]).dropped("Maud is on 555. It is $5.", "$5")
        ['Ring Maud on 555.']
        """
        return [text for number, text in enumerate(self._passages) if self.drops(number, old, new)]

    def drops(self, number: int, old: str, new: str = "") -> bool:
        return any(own.search(old) and not own.search(new) for own in self._patterns[number])


def _telling(text: str) -> list[str]:
    """Its literals. Any reply may say "two", so a number in words takes the next word with it.

    >>> sorted(_telling('Say "yes" to stays of ten nights, or of two.'))
    ['ten nights', 'yes']
    """
    found = []
    for literal in claims.literals(text):
        if literal.isalpha():
            found += re.findall(rf"(?i)\b{literal}[ -](?!(?:or|and|to)\b)\w+", text)
        else:
            found.append(literal.strip("`\"'“”"))
    return found


def _whole(text: str, flags: re.RegexFlag) -> re.Pattern[str]:
    """A figure may touch its unit, and any detail may touch a script that has no spaces."""
    before = "(?<![A-Za-z0-9])" if text[:1].isalnum() else ""
    after = "(?![0-9])" if text[-1:].isdigit() else "(?![A-Za-z0-9])"
    return re.compile(before + re.escape(text) + after, flags)
