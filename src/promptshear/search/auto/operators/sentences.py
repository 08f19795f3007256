"""Add and drop whole sentences, and reorder the list of labels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

from promptshear.prompts import fences, fewshot, label_lists
from promptshear.prompts.program_texts import before_row, blocks
from promptshear.prompts.template import Part, Prompt
from promptshear.search.auto.edits import Edit
from promptshear.search.auto.operators.base import Context, Operator
from promptshear.tasks.forms import usual_form

_HINT = "If unsure, answer {}."
_HAS_FALLBACK = re.compile(
    r"(?i)unsure|not sure|uncertain|unclear|doubt|otherwise|default|ambig|fall.?back|neither"
    r"|\b(?:none|nothing|else|cannot|can't)\b"
)
_ORDER_MATTERS = re.compile(
    r"(?i)\b(?:in (?:\w+ )?order|order of|respectively|priorit|scale|rank|first|last|former|latter"
    r"|worst|lowest|highest|least|ascending|descending)"
)
_ANY_ORDER = re.compile(r"(?i)\b(?:of|as|are|is this|either|answer|say|with|options)\W*\Z")
_ORDERS = 10
_MOST_HINTS = 4


class SentenceDrops(Operator):
    """All repeats at once, and then each other sentence. The race's guard judges them."""

    def propose(self, context: Context) -> list[Edit]:
        units, guard = context.units, context.leaderboard.guard
        if not context.problem.limits.written_by_user:
            return []
        own = [u for u, group in enumerate(units.groups) if units.pieces[group[0]].row is None]
        by_text: dict[str, list[int]] = {}
        for unit in context.rng.sample(own, len(own)):
            by_text.setdefault(" ".join(units.text(unit).split()), []).append(unit)
        copies = [sorted(same)[1:] for same in by_text.values() if same[1:]]
        repeats = [
            u
            for same in copies
            if not guard.lost(context.parent, units.without(same))
            for u in same
        ]
        return [Edit("", frozenset(group)) for group in (repeats, *by_text.values()) if group]


class LabelOrder(Operator):
    """Models favour the labels at some places in a list."""

    switch = "wording"

    def propose(self, context: Context) -> list[Edit]:
        labels = context.problem.task.labels
        has_own_order = all(len(label) == 1 or label.lstrip("-").isdigit() for label in labels)
        if has_own_order or (
            context.problem.limits.written_by_user and _may_rank(context.parent, labels)
        ):
            return []
        orders = (tuple(context.rng.sample(labels, len(labels))) for _ in range(_ORDERS))
        return [
            Edit("Reordered the labels", change=partial(_with_order, order=order), site="labels")
            for order in dict.fromkeys(orders)
        ]


class Hints(Operator):
    """A sentence that names the labels, asks for a bare one, or says which to give when unsure."""

    switch = "wording"

    def propose(self, context: Context) -> list[Edit]:
        problem, outcomes, labels = context.problem, context.outcomes, context.problem.task.labels
        text, sentences = _instructions(context.parent), []
        if not all(label in text for label in labels):
            sentences.append(f"The answer is one of: {', '.join(labels)}.")
        is_json = usual_form(context.leaderboard.start).startswith("json")
        if None in outcomes.outputs and not is_json and fewshot.briefly(labels) not in text:
            sentences.append(fewshot.briefly(labels))
        edits = [Edit(f"Added {s!r}", change=partial(with_sentence, sentence=s)) for s in sentences]
        if _HAS_FALLBACK.search(problem.start.text):
            return edits
        assert outcomes.truth is not None
        missed = Counter(labels[truth] for truth in outcomes.truth[outcomes.values == 0])
        hints = [_HINT.format(label) for label, _ in missed.most_common(_MOST_HINTS)]
        for hint in [*hints, *[""] * bool(_HAS_FALLBACK.search(text))]:
            change = partial(_with_hint, hint=hint, labels=labels)
            edits.append(
                Edit(f"Added {hint!r}" if hint else "Dropped the hint", change=change, site="hint")
            )
        return edits


def _instructions(prompt: Prompt) -> str:
    return "".join(part.text for part in prompt.parts if part.is_written and part.row is None)


def _may_rank(prompt: Prompt, labels: Sequence[str]) -> bool:
    """Whether the order of a list could carry meaning. A known lead-in shows that it has none."""
    text = _instructions(prompt)
    starts = [found.start() for found in label_lists.find_lists(text, labels)]
    return bool(_ORDER_MATTERS.search(text)) or not all(
        _ANY_ORDER.search(text[:at]) for at in starts
    )


def _is_editable(part: Part) -> bool:
    return part.kind == "text" and part.row is None


def _with_order(prompt: Prompt, order: Sequence[str]) -> list[Part]:
    return [
        part._replace(text=label_lists.in_order(part.text, order)) if _is_editable(part) else part
        for part in prompt.parts
    ]


def _with_hint(prompt: Prompt, hint: str, labels: Sequence[str]) -> Sequence[Part]:
    old = re.compile(r"\s*" + re.escape(_HINT).replace(r"\{\}", label_lists.any_label(labels)))
    parts = [p._replace(text=old.sub("", p.text)) if _is_editable(p) else p for p in prompt.parts]
    if _is_editable(parts[0]):
        parts[0] = parts[0]._replace(text=parts[0].text.lstrip("\n"))
    return with_sentence(Prompt.of(parts), hint) if hint else parts


def _outside_blocks(prompt: Prompt, head: list[Part]) -> list[Part]:
    """In a fence a sentence reads as data, and a loop or a condition may repeat or skip it."""
    text, end = prompt.text, len(Prompt(tuple(head)).text)
    closed = (span for span in fences.spans(text) if not fences.ends_inside(text[slice(*span)]))
    if not (starts := [start for start, stop in (*closed, *blocks(text)) if start < end < stop]):
        return head
    opening = Prompt((*prompt.between(0, min(starts)), Part("", "slot")))
    return _outside_blocks(prompt, fewshot.split_query(opening)[0])


def with_sentence(prompt: Prompt, sentence: str) -> list[Part]:
    """After the instruction that follows the row or, if none does, the one before it."""
    parts = list(prompt.parts)
    if parts and _is_editable(parts[-1]) and re.search(r"\w[.?!]\Z", parts[-1].text):
        return [*parts, Part(f" {sentence}")]
    head = fewshot.split_query(prompt)[0] if prompt.slots else before_row(prompt)
    head = _outside_blocks(prompt, head)
    first = next((i for i, part in enumerate(head) if part.row is not None), len(head))
    before = Prompt(tuple(head[:first]))
    end = len(re.sub(r"(?:\s|\[\w+\]\n)*\Z", "", before.text))
    if not end:
        opening = len(before.text)
        return [
            *prompt.between(0, opening),
            Part(sentence),
            fewshot.BLANK_LINE,
            *prompt.between(opening),
        ]
    gap = " " if re.search(r"\w[.?!]\Z", before.text[:end]) else "\n\n"
    return [*prompt.between(0, end), Part(gap + sentence), *prompt.between(end)]
