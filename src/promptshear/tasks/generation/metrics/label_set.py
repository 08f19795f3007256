"""Several labels a row, compared as sets."""

import re
from functools import cached_property

from pydantic import Field

from promptshear.data.answer_lists import as_list
from promptshear.messages import quoted
from promptshear.models.matching import match_label
from promptshear.tasks.generation.metrics.base import Case, Rule, Texts
from promptshear.tasks.generation.metrics.text_match import words

NONE = "none"
_LIST = re.compile(r"\[[^\[\]]*\]")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


class LabelSet(Rule):
    labels: Texts = Field((), description="The possible labels. By default, those of the rows.")
    whole: bool = Field(False, description="Score 1 only if the sets are equal.")

    @property
    def needs_reference(self) -> bool:
        return True

    def score(self, case: Case) -> float:
        given, wanted = self.gist(case.output), self.gist(case.reference)
        if given == wanted or self.whole:
            return given == wanted and bool(case.output)
        return 2 * len(given & wanted) / (len(given) + len(wanted))

    def feedback(self, case: Case) -> str:
        given, wanted = self.gist(case.output), self.gist(case.reference)
        lines = [f"The label {name} is missing." for name in sorted(wanted - given)]
        lines += [
            f"The label {name} does not apply."
            if name in self.labels
            else f"{quoted(name)} is not one of the right labels."
            for name in sorted(given - wanted)
        ]
        return "\n".join(lines) or "The reply is empty."

    def gist(self, output: str) -> frozenset[str]:
        """What names no label stays as it is, and so counts as a wrong one."""
        lists = map(as_list, [output, *_LIST.findall(output)])
        listed = next((items for items in lists if items is not None), None)
        pieces = self._separators.split(output) if listed is None else listed
        return frozenset(name for piece in pieces for name in self._named(_BULLET.sub("", piece)))

    def canonical(self, text: str) -> str:
        separator = "; " if any("," in label for label in self.labels) else ", "
        return text and (separator.join(sorted(self.gist(text))) or NONE)

    def _named(self, piece: str) -> list[str]:
        if piece.rstrip().endswith(":"):  # It only leads in to a list.
            return []
        for text in (piece, piece.rpartition(":")[2]):
            if (key := " ".join(words(text))) in self._spellings:
                return [self._spellings[key]]
        if " and " in piece:
            return [name for half in piece.split(" and ") for name in self._named(half)]
        if self.labels and (match := match_label(piece, self.labels)) is not None:
            return [self.labels[match]]
        return [] if key in ("", NONE) else [key]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {" ".join(words(label)): label for label in self.labels}

    @cached_property
    def _separators(self) -> re.Pattern[str]:
        marks = [m for m in ",;|\n、\uff0c" if not any(m in label for label in self.labels)]
        return re.compile(f"[\n{''.join(marks)}]")
