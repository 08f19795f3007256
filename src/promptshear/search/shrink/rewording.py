"""Have the rewriter say a needed passage more briefly."""

import re
from collections.abc import Sequence
from itertools import compress

from promptshear.models.base import Complete, Query
from promptshear.models.matching import without_reasoning
from promptshear.prompts import claims
from promptshear.prompts.units import word_count
from promptshear.search.requests import Consult, Steps
from promptshear.search.shrink import questions
from promptshear.search.shrink.inputs import turn

LEAST_WORDS = 12  # A shorter passage would save too little to pay for its test.
_MOST_SHARE = 0.85
_TEMPERATURE = 0.8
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


def shorter(texts: Sequence[str], draws: int) -> Steps[list[str | None]]:
    """The shortest sound one of some rewordings. None where all may have lost something."""
    shown = [
        message
        for old, new in _EXAMPLES.items()
        for message in (turn("user", _REQUEST.format(old)), turn("assistant", new))
    ]
    asked = [(text, draw) for text in texts for draw in range(draws)]
    queries = [
        Query(
            (*shown, turn("user", _REQUEST.format(text))),
            Complete(2 * word_count(text) + 8, temperature=_TEMPERATURE * bool(draw), seed=draw),
        )
        for text, draw in asked
    ]
    replies = yield Consult("rewriter", queries)
    news = [without_reasoning(reply.text).strip() if reply.finished else "" for reply in replies]
    pairs = dict.fromkeys((old, new) for (old, _), new in zip(asked, news, strict=True))
    sound = sorted((pair for pair in pairs if _is_sound(*pair)), key=lambda pair: -len(pair[1]))
    passed = dict(compress(sound, (yield from questions.equivalent(sound))))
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
