"""Edits to one parent, in a form that lets several be made at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from promptshear.prompts import fewshot
from promptshear.prompts.template import MASK, Part, Prompt
from promptshear.prompts.units import Units


class Anatomy(NamedTuple):
    """A prompt as `head`, then the paragraph that holds the row, then the editable `ending`."""

    head: Sequence[Part]
    query: Sequence[Part]
    ending: Sequence[Part]

    @classmethod
    def of(cls, prompt: Prompt) -> Anatomy:
        head, rest = fewshot.split_query(prompt)
        cut = len(rest)
        while cut and (rest[cut - 1].kind == "text" or rest[cut - 1] == Part(MASK, "slot")):
            cut -= 1
        return cls(head, rest[:cut], rest[cut:])

    @property
    def parts(self) -> list[Part]:
        return [*self.head, *self.query, *self.ending]


@dataclass(frozen=True)
class Edit:
    """Units are dropped first. Of edits that share a `site`, only one can be made."""

    description: str
    drops: frozenset[int] = frozenset()
    change: Callable[[Prompt], Sequence[Part]] | None = None
    site: str | None = None


def replacing(description: str, site: str | None = None, **sections: Sequence[Part]) -> Edit:
    def change(prompt: Prompt) -> list[Part]:
        return Anatomy.of(prompt)._replace(**sections).parts

    return Edit(description, change=change, site=site or "all")


def becoming(prompt: Prompt) -> Edit:
    return Edit(prompt.edit, change=lambda _: prompt.parts, site="all")


def compatible(edits: Sequence[Edit]) -> bool:
    sites = [edit.site for edit in edits if edit.site]
    return len(edits) == 1 or ("all" not in sites and len(set(sites)) == len(sites))


def applied(units: Units, edits: Sequence[Edit]) -> Prompt:
    dropped = sorted(frozenset().union(*(edit.drops for edit in edits)))
    child = units.without(dropped)
    for edit in edits:
        child = Prompt.of(edit.change(child)) if edit.change else child
    steps = [units.describe(dropped)] * bool(dropped) + [e.description for e in edits if e.change]
    return units.prompt.derive(child.parts, "; ".join(steps))


def alternating(*groups: Sequence[Edit]) -> list[Edit]:
    """So that a race which cannot afford them all still tries some of each kind."""
    return [edit for edits in zip_longest(*groups) for edit in edits if edit]
