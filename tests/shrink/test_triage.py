import pytest

from promptshear.prompts.outline import Outline
from promptshear.prompts.template import Prompt
from promptshear.search.requests import Choose
from promptshear.search.shrink.triage import Triage


def last_kind(text, general, safety=0.0):
    """Under a judge that gives every passage the same chances."""
    outline = Outline(Prompt.parse(text, []))
    steps = Triage(outline).kinds([len(outline.passages) - 1])
    try:
        request = next(steps)
        while True:
            chances = {request.labels[0]: general, "safety": safety * ("safety" in request.labels)}
            request = steps.send([chances] * len(request.messages))
    except StopIteration as end:
        return end.value[0]


@pytest.mark.parametrize(
    ("text", "general", "kind"),
    [
        ("We love our work.", 0.4, "general"),
        ("If a tap drips, call the plumber. We love our work.", 0.4, "specific"),
        ("If a tap drips, call the plumber. We love our work.", 0.9, "general"),
        ("If a tap drips, call the plumber. This is good manners.", 0.9, "specific"),
        ("Never do these things:\n\n- Talk about the weather.", 0.9, "specific"),
        ("If a tap drips, call the plumber.", 0.9, "specific"),
    ],
)
def test_only_a_remark_that_stands_by_itself_may_be_general(text, general, kind):
    assert last_kind(text, general) == kind


def test_a_doubt_about_safety_keeps_a_passage():
    assert last_kind("Look after people.", 0.4, safety=0.55) == "safety"


def test_the_instruction_joins_the_first_turn_where_there_is_no_system_message():
    request = Choose(["b"], ("yes", "no"), "Sort.", [("a", "yes")])
    rest = [("assistant", "yes"), ("user", "b")]
    assert request.turns("b", takes_system=True) == [("system", "Sort."), ("user", "a"), *rest]
    assert request.turns("b", takes_system=False) == [("user", "Sort.\n\na"), *rest]


def test_a_repeat_in_other_words_is_offered_as_a_cover():
    text = (
        "Keep every reply under 50 words. Smile. People are busy, so replies stay below 50 words."
    )
    triage = Triage(Outline(Prompt.parse(text, [])))
    assert triage.cover(2, ()) == 0 and triage.cover(1, ()) is None
    assert Triage(Outline(Prompt.parse(text.replace("50", "80", 1), []))).cover(2, ()) is None
