"""Have the rewriter say a needed passage more briefly."""

import re
from collections.abc import Sequence

from promptshear.models.base import Complete, Query
from promptshear.models.matching import without_reasoning
from promptshear.prompts import claims
from promptshear.prompts.units import word_count
from promptshear.search.requests import Consult, Steps
from promptshear.search.shrink import questions
from promptshear.search.shrink.inputs import turn

LEAST_WORDS = 12  # A shorter passage would save too little to pay for its test.
_MOST_SHARE = 0.8
_REQUEST = (
    "Shorten this instruction as far as you can. Keep every condition, number, name, quotation "
    "and listed item. Drop reasons and padding. Reply with the shorter instruction alone.\n\n{}"
)
_EXAMPLES = {
    "If a guest happens to ask about parking, please make sure that you tell them that it costs "
    "$15, as many are surprised by this.": "If asked about parking, say it costs $15.",
    "It is really important to us that you never promise a guest a sea view or a balcony, because "
    "we cannot guarantee them.": "Never promise a sea view or a balcony.",
}
_MARKUP = re.compile(r"[{}<>`*#|$\"\n]")


def shorter(texts: Sequence[str]) -> Steps[list[str | None]]:
    """None where the rewriter's text is no shorter, or may have lost something."""
    shown = [
        message
        for old, new in _EXAMPLES.items()
        for message in (turn("user", _REQUEST.format(old)), turn("assistant", new))
    ]
    queries = [
        Query((*shown, turn("user", _REQUEST.format(text))), Complete(2 * word_count(text) + 8))
        for text in texts
    ]
    replies = yield Consult("rewriter", queries)
    news = [without_reasoning(reply.text).strip() if reply.finished else "" for reply in replies]
    pairs = [pair for pair in zip(texts, news, strict=True) if _is_sound(*pair)]
    verdicts = yield from questions.equivalent(pairs)
    passed = dict(pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict)
    return [passed.get(text) for text in texts]


def _is_sound(old: str, new: str) -> bool:
    stems = claims.stems(new)
    return (
        0 < len(new) <= _MOST_SHARE * len(old)
        and _MARKUP.findall(new) == _MARKUP.findall(old.replace("\n", " "))
        and (new[0].isalpha() or new[0] == old[0])
        and (not new[-1].isalnum() or old[-1].isalnum())  # Or it would run into the next sentence.
        and 2 * len(stems & claims.stems(old)) > len(stems)
        and claims.keeps_details(old, new)
    )
