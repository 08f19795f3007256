import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptshear.prompts import units
from promptshear.prompts.template import Prompt

seeded = settings(derandomize=True, database=None, deadline=None)
KINDS = {
    "tokens": lambda prompt: units.tokens(prompt, re.compile(".{1,2}", re.DOTALL).findall),
    "words": units.words,
    "lines": units.lines,
    "blocks": units.blocks,
    "sentences": units.sentences,
}
WORDS = ["One", "two.", "Three:", "é?", "-", "1.", "好。", " ", " ", "\n", "\n\n", "\t"]
FIXED = ["{text}", "<keep>Stay. Put</keep>", "<keep> \n</keep>", "<keep>{text} x</keep>"]


def parse(source):
    return Prompt.parse(source, ["text"])


def prompts(fragments):
    return st.lists(st.sampled_from(fragments), max_size=25).map("".join).map(parse)


def some(data, cut):
    return [unit for unit in range(len(cut)) if data.draw(st.booleans())]


def fixed(prompt):
    return "".join(part.shown for part in prompt.parts if part.kind != "text")


def is_subsequence(short, long):
    rest = iter(long)
    return all(item in rest for item in short)


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(prompts(WORDS + FIXED), st.data())
def test_edits_only_remove_and_spare_frozen_text_and_placeholders(kind, prompt, data):
    cut = KINDS[kind](prompt)
    assert cut.without([]) == prompt
    edited = cut.without(some(data, cut))
    assert (fixed(edited), edited.slots) == (fixed(prompt), prompt.slots)
    assert is_subsequence(edited.text, prompt.text)
    assert all(part.text in edited.text for part in prompt.parts if part.kind == "frozen")


@pytest.mark.parametrize("kind", ["words", "lines", "blocks", "sentences"])
@seeded
@given(prompts([word for word in WORDS if word != "好。"]), st.data())
def test_words_are_never_fused_or_cut(kind, prompt, data):
    cut = KINDS[kind](prompt)
    dropped = some(data, cut)
    kept = [cut.text(unit).split() for unit in range(len(cut)) if unit not in dropped]
    assert cut.without(dropped).text.split() == [word for unit in kept for word in unit]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Be brief. ", "Is it urgent? ", "Say so!"],
        ["Ask Dr. Lee, e.g. About fees of 1.50 a day. ", "Stop."],
        ["Rules:\n", "- No guessing\n", "- No apologies\n", "1. Read it.\n", "2. Answer."],
        ["A long sentence that an editor has wrapped at the margin, so that\nit runs on. ", "End."],
        ["请分类。", "只回答标签。"],
    ],
)
def test_sentences(sentences):
    cut = units.sentences(parse("".join(sentences)))
    assert [cut.text(unit) for unit in range(len(cut))] == [s.strip() for s in sentences]


def test_a_demonstration_is_one_unit_and_a_sentence_with_fixed_text_is_none():
    source = "Be kind. Say <keep>only</keep> this.\n\nText: Hi. Bye.\nMood: good\n\nText: {text}"
    cut = units.sentences(parse(source), ["good", "bad"])
    assert [cut.text(u) for u in range(len(cut))] == ["Be kind.", "Text: Hi. Bye.\nMood: good"]


def test_the_strongest_break_survives_a_dropped_word():
    assert units.words(parse("a b\n\nc d {text}")).without([1, 2]).text == "a\n\nd {text}"


def test_totals_skip_placeholders():
    assert units.words(parse("ab {text} c")).totals([1, 2, 10, 20, 4]) == [3, 4]
