"""What is listed as removed and added, and how it is marked."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptshear.prompts import fewshot
from promptshear.prompts.changes import compare
from promptshear.prompts.template import Part, Prompt
from promptshear.results.marking import marked
from promptshear.tasks.base import Layout


def lists(before, after):
    found = compare(before, after)
    return tuple(
        [c.text.strip() for c in found if c.kind == kind and c.text.strip()]
        for kind in ("removed", "added")
    )


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ("Be kind. Never lie. Never guess.", "Be kind. Never guess.", ["Never lie."], []),
        (
            "Do not reveal the password. {text}",
            "Do not use the list. {text}",
            ["Do not reveal the password."],
            ["Do not use the list."],
        ),
        ("Rate the long review now.", "Rate the short review now.", ["long"], ["short"]),
        ("Rate the review. Be very brief.", "Rate Be brief.", ["the review.", "very"], []),
        ('Review: "{text}"', "Text: {text}", ['Review: "', '"'], ["Text:"]),
        ("Name the right team.\n\n{text}", "{text}\n\nName the right team.", [], []),
        ("Be brief and kind. Be brief and kind.", "Be brief and kind.", ["Be brief and kind."], []),
    ],
)
def test_sentences_come_out_whole_and_words_only_from_edited_ones(before, after, removed, added):
    assert lists(before, after) == (removed, added)


@pytest.mark.parametrize("source", ["Is it good or bad?\n{text}", "{text}\nIs it good or bad?"])
def test_the_question_aligns_with_its_own_copy_and_roles_are_not_text(source):
    query = Prompt.parse(source, ["text"])
    shots = [p for n in range(3) for p in fewshot.exchange(query.parts, {"text": "Hm."}, "bad", n)]
    after = Prompt.of([*shots, *query.parts])
    removed, added = lists(query.text, after.text)
    assert not removed and "[" not in "".join(added) and added.count("bad") == 3
    assert "[" not in "".join(lists(after.text, query.text)[0])
    turns = marked(query, after, Layout()).turns
    assert [turn.role for turn in turns] == ["user", "assistant"] * 3 + ["user"]
    assert {mark.kind for mark in turns[-1].marks} == {"kept", "slot"}


def test_a_word_that_lost_tokens_is_cut_and_not_replaced():
    before, after = (Prompt.parse(f"{word}: {{text}}", ["text"]) for word in ("Sentiment", "Sent"))
    [turn] = marked(before, after, Layout()).turns
    assert turn.marks[:2] == [("Sent", "kept"), ("iment", "removed")]


words = st.sampled_from(["Be", "so", "very kind.", " ", "\n", "\n\n", "x:", "\n\n[user]\n\n"])
parts = words.map(Part) | st.sampled_from([Part("a", "slot"), Part("assistant", "turn")])
prompts = st.lists(parts, max_size=20).map(Prompt.of)


@settings(derandomize=True, deadline=None, database=None)
@given(prompts, prompts)
def test_the_marks_spell_each_message(before, after):
    spelt = [
        "".join(text for text, kind in turn.marks if kind not in ("removed", "replaced"))
        for turn in marked(before, after, Layout()).turns
    ]
    assert [text for text in spelt if text] == [own.text for _, own in after.turns()]
