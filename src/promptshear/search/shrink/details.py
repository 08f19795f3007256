"""The figures, names and addresses that replies take from a prompt's passages."""

import re
from collections.abc import Sequence

from promptshear.prompts import claims


class Details:
    def __init__(self, passages: Sequence[str]) -> None:
        self._passages = passages
        self._patterns = [
            [
                *(_whole(own.strip("`\"'“”"), re.IGNORECASE) for own in claims.literals(text)),
                *(_whole(name, re.NOFLAG) for name in claims.names(text)),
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


def _whole(text: str, flags: re.RegexFlag) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(text)}(?!\w)", flags)
