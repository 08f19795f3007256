"""Add, correct or remove one sentence, in a prompt of any shape."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import sentences, shorten
from promptshear.search.auto.operators.sentences import with_sentence
from promptshear.search.rewriting.failures import words
from promptshear.search.rewriting.rule_request import Proposal

_SAME = 0.8  # A rewriter seldom quotes a sentence exactly.
_CORRECTED = 0.5  # A sentence less alike than this is another rule, and both stay.
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


class RuleEdit(NamedTuple):
    old: str
    new: str
    section: str = ""

    def applied(self, prompt: Prompt) -> Prompt:
        if not self.old:
            return prompt.derive(self._added(prompt), f"Added {self.new!r}")
        old = repr(shorten(self.old, 80))
        edit = f"Corrected {old} to {self.new!r}" if self.new else f"Dropped {old}"
        return prompt.derive(self._replaced(prompt), edit)

    def _added(self, prompt: Prompt) -> list[Part]:
        if not (span := sections(prompt).get(self.section)):
            return with_sentence(prompt, self.new)
        own = Prompt(prompt.parts[span])
        text = with_sentence(own, self.new) if own.parts else [Part(self.new)]
        return [*prompt.parts[: span.start], *text, *prompt.parts[span.stop :]]

    def _replaced(self, prompt: Prompt) -> list[Part]:
        def spaced(match: re.Match[str]) -> str:
            before, after = match.groups()
            if self.new:
                return before + self.new + after
            return before and after and max(after, before, key=lambda gap: gap.count("\n"))

        parts = list(prompt.parts)
        pattern = re.compile(rf"(\s*)(?<![A-Za-z\d]){re.escape(self.old)}(\s*)")
        for index, part in enumerate(parts):
            if part.kind == "text" and part.row is None and pattern.search(part.text):
                parts[index] = part._replace(text=pattern.sub(spaced, part.text, count=1))
                break
        return parts


def sections(prompt: Prompt) -> dict[str, slice]:
    """The parts of each text, where there are several and no slot shows how they are used."""
    starts = [index for index, part in enumerate(prompt.parts) if part.kind == "turn"]
    is_chat = Part("user", "turn") in prompt.parts
    found: dict[str, slice] = {}
    for number, (start, stop) in enumerate(
        zip(starts, [*starts[1:], len(prompt.parts)], strict=False), 1
    ):
        name, own = prompt.parts[start].text, prompt.parts[start + 1 : stop]
        if not (name == "assistant" and is_chat) and all(part.row is None for part in own[:1]):
            found[f"{name} {number}" if name in found else name] = slice(start + 1, stop)
    return found if len(found) > 1 and not (prompt.slots or prompt.has_row_code) else {}


def readings(proposal: Proposal, prompt: Prompt, labels: Sequence[str]) -> list[RuleEdit]:
    """The edits that a proposal may mean, to be tried in turn until one works."""
    units, new, edits = sentences(prompt, labels), proposal.new, []
    own = [units.text(u) for u, g in enumerate(units.groups) if units.pieces[g[0]].row is None]
    old = max(own, key=lambda text: _likeness(text, proposal.old), default="")
    if proposal.old and _likeness(old, proposal.old) >= _SAME:
        if not new:
            return [RuleEdit(old, "")]
        if _likeness(old, new) >= _CORRECTED:
            edits.append(RuleEdit(_BULLET.sub("", old), new))
    names = list(sections(prompt)) or [""]
    named = [name for name in names if _likeness(name, proposal.section) == 1]
    return edits + [RuleEdit("", new, name) for name in named or names if new]


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, words(one), words(other), autojunk=False).ratio()
