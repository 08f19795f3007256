"""Edits that add text: other ways to ask, a list of the labels, single words."""

import random
from collections.abc import Sequence

from promptshear.models.base import LikelyWords
from promptshear.prompts import fewshot
from promptshear.prompts.template import MASK, Part, Prompt
from promptshear.prompts.units import words
from promptshear.search.auto.edits import Anatomy, Edit, alternating, applied, becoming, replacing
from promptshear.search.auto.operators.base import Context, Operator
from promptshear.search.problem import Problem
from promptshear.search.requests import FindWords, Steps

# Ways in which ordinary text leads up to a verdict or a category.
_CUES = (
    "\nCategory:",
    " This is",
    "\n\nFiled under:",
    " In short, it is",
    "?",
    " (",
    " That is",
    "\nTopic:",
    " It was",
    "\nLabel:",
    " This is about",
    "\n\nTags:",
    " All in all, it was",
    "\nAnswer:",
    " Overall,",
    " I think it's",
    " -",
    "\nVerdict:",
    "\nType:",
    "",
)
_QUESTIONS = (
    "\n\nIs this {choices}?",
    "\n\nWhat is this about? Answer in one word.",
    "\n\nWhich {name} is this: {choices}? Answer in one word.",
    "\n\nGive one keyword for this.",
    "\n\nIn one word, the {name} is:",
    "\n\nWrite a short title for this.",
    "\n\nClassify the text above as {choices}.",
    "\n\nDescribe this in one word.",
    "\n{Name} ({labels}):",
    "\n{Name}:",
    "\nCategory:",
    "",
)
_MASKED_OPENINGS = ("{mask}: ", "[Category: {mask}] ", "{mask} News: ", "A {mask} text: ")
_JOINS = ("\n", " ", "? ", " Does this mean that ", "\nQuestion: ")
_MASKED_JOINS = (" {mask}, ", "? {mask}, ", ". {mask}, I think ")
_SMALL_WORDS = (
    *("a", "the", "not", "so", "very", "just", "also", "really", "quite", "all", "pretty"),
    *("more", "most", "in", "of", "for", "and", "but", "or", "is", "was", "it", "this", "I"),
    *("no", "one", "mostly", "simply", "about", "main", "general", "other", "our", "my"),
    *(":", ",", ".", "?", "-", "(", '"', "...", "|", "#", "\n"),
)


class Wording(Operator):
    switch = "wording"

    def likely_words(self, context: Context) -> Steps[Sequence[str]]:
        """Those that the model most expects as the answer to one row."""
        if not context.problem.can_ask(LikelyWords):
            return ()
        found: Sequence[str] = yield FindWords(
            [context.parent], context.rng.sample(context.leaderboard.rows, 1), 40
        )
        return found


class Frames(Wording):
    """Every frame with every ending."""

    def propose(self, context: Context) -> list[Edit]:
        problem, parent, edits = context.problem, context.parent, []
        for frame in [None, *frames(problem, Anatomy.of(parent))]:
            framed = applied(context.units, [frame]) if frame else parent
            own = words(framed)
            children = [applied(own, [edit]) for edit in endings(problem, Anatomy.of(framed))]
            joint = f"{frame.description}; " if frame else ""
            children = [framed, *(parent.derive(c.parts, joint + c.edit) for c in children)]
            edits.append([becoming(child) for child in children])
        return alternating(*edits[1:], edits[0])


class Endings(Wording):
    def propose(self, context: Context) -> list[Edit]:
        return endings(context.problem, Anatomy.of(context.parent))


class EndingWords(Wording):
    def __init__(self, count: int) -> None:
        self._count = count

    def propose(self, context: Context) -> Steps[list[Edit]]:
        vocabulary = yield from self.likely_words(context)
        return ending_changes(
            context.problem, Anatomy.of(context.parent), vocabulary, context.rng, self._count
        )


class LabelMentions(Wording):
    """Each label is the likelier, the more rows it should have been given on."""

    def propose(self, context: Context) -> Steps[list[Edit]]:
        outcomes, labels = context.outcomes, context.problem.task.labels
        assert outcomes.truth is not None
        wanted = [*labels, *(labels[truth] for truth in outcomes.truth[outcomes.values == 0])]
        vocabulary = yield from self.likely_words(context)
        return mentions(context.problem, wanted, vocabulary, context.rng, 60)


class TellingWords(Wording):
    """Words that the better replies so far have had."""

    def propose(self, context: Context) -> list[Edit]:
        problem, replies, rng = context.problem, context.leaderboard.replies, context.rng
        if not (replies and (telling := replies.telling_words())):
            return []
        return alternating(
            mentions(problem, telling, (), rng, 60),
            ending_changes(problem, Anatomy.of(context.parent), telling, rng, 60),
        )


def endings(problem: Problem, parent: Anatomy) -> list[Edit]:
    """Other text after the row."""
    if problem.model.info.chat:
        texts = [question.format(**_names(problem)) for question in _QUESTIONS]
    else:
        texts = [*_CUES, f"\n{fewshot.heading(problem.task.column or 'answer')}:"]
    stop = [Part(MASK, "slot"), Part(".")] if problem.model.info.masked else []
    if any(part.text == MASK for part in parent.query if part.kind == "slot"):
        stop = []
    return [
        replacing(f"Ended with {text!r}", "ending", ending=[Part(text + " " * bool(stop)), *stop])
        for text in texts
    ]


def frames(problem: Problem, parent: Anatomy) -> list[Edit]:
    """Other text around the row: none before it, or just the labels; other ways to show it."""
    frozen = [part for part in parent.head if part.kind == "frozen"]
    kept = fewshot.paragraphs(*([part] for part in frozen), [Part("")] if frozen else [])
    labels = problem.task.labels
    lists = [fewshot.instruction(labels).text if problem.model.info.chat else ", ".join(labels)]
    edits = [replacing("Dropped the text before the row", head=kept)]
    edits += [
        replacing(
            "Put only the labels before the row", head=[*kept, Part(text), fewshot.BLANK_LINE]
        )
        for text in lists
    ]
    slots = [part for part in parent.query if part.kind == "slot" and part.text != MASK]
    if not slots or any(part.kind == "frozen" for part in parent.query):
        return edits
    layouts = [_joined(order, join) for order in (slots, slots[::-1]) for join in _JOINS]
    for layout in dict.fromkeys(layouts if len(slots) <= 2 else []):
        edits.append(replacing("Showed the row plainly", head=kept, query=layout))
    if problem.model.info.masked:
        around = [(*_parsed(text), *_joined(slots, " ")) for text in _MASKED_OPENINGS]
        around += [_joined(order, j) for order in (slots, slots[::-1]) for j in _MASKED_JOINS]
        for layout in dict.fromkeys(q for q in around if Part(MASK, "slot") in q):
            if layout.count(Part(MASK, "slot")) == 1:
                edits.append(replacing("Moved the mask", head=kept, query=layout, ending=[]))
    return edits


def ending_changes(
    problem: Problem, parent: Anatomy, vocabulary: Sequence[str], rng: random.Random, count: int
) -> list[Edit]:
    """Add, or swap in, one word after the row. Late places are cheapest, and matter most."""
    pieces = list(words(Prompt.of(parent.ending)).pieces)
    places = [i for i, piece in enumerate(pieces) if piece.kind == "text" and piece.text.isspace()]
    # After an opening quotation mark, a word would be the reply's own first.
    is_quoting = bool(Prompt.of(parent.ending).closing_quote)
    ends = [] if is_quoting else [len(pieces)] * (1 + len(places))
    edits = []
    for _ in range(count):
        word = rng.choice(rng.choice([_SMALL_WORDS, vocabulary or _SMALL_WORDS]))
        added = Part(word if word in ":,.?\n" else f" {word}")
        first = last = rng.choice([0, *places, *ends])
        if first in places and rng.random() < 0.3:
            last = next((place for place in places if place > first), len(pieces))
        ending = [*pieces[:first], added, *pieces[last:]]
        still_quoting = bool(Prompt.of(ending).closing_quote) >= is_quoting
        if still_quoting and all(piece.kind == "text" for piece in pieces[first:last]):
            edits.append(replacing(f"Added {word!r} after the row", "ending", ending=ending))
    return edits


def mentions(
    problem: Problem,
    wanted: Sequence[str],
    vocabulary: Sequence[str],
    rng: random.Random,
    count: int,
) -> list[Edit]:
    """A word before the row. Models repeat what they have read, so it sways them a little."""

    def mention(word: str, place: str) -> Edit:
        def change(prompt: Prompt) -> list[Part]:
            old = Anatomy.of(prompt)
            if place == "last" and old.head and old.head[-1].kind == "text":
                text = old.head[-1].text
                longer = old.head[-1]._replace(text=text.rstrip())
                gap = Part(text[len(longer.text) :])
                return old._replace(head=[*old.head[:-1], longer, Part(f" {word}"), gap]).parts
            gap = Part(" ") if old.head else fewshot.BLANK_LINE
            return old._replace(head=[Part(word), gap, *old.head]).parts

        return Edit(f"Added {word!r} before the row", change=change)

    edits = []
    for _ in range(count):
        word = rng.choice(wanted if rng.random() < 0.6 or not vocabulary else vocabulary)
        word = word.capitalize() if rng.random() < 0.3 else word
        edits.append(mention(word, rng.choice(["first", "last"])))
    return edits


def _names(problem: Problem) -> dict[str, str]:
    labels, name = problem.task.labels, fewshot.heading(problem.task.column or "label")
    return {
        "labels": ", ".join(labels),
        "choices": fewshot.choices(labels),
        "name": name.lower(),
        "Name": name,
    }


def _parsed(text: str) -> tuple[Part, ...]:
    return Prompt.parse(text, [MASK]).parts


def _joined(slots: Sequence[Part], join: str) -> tuple[Part, ...]:
    return (slots[0], *(part for slot in slots[1:] for part in (*_parsed(join), slot)))
