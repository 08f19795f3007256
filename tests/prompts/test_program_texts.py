"""A program's texts come back as written, and no allowed edit disturbs their placeholders."""

import random
from string import Template

import jinja2
import pytest

from promptshear.prompts.program_texts import as_prompt, as_texts, can_replace
from promptshear.prompts.rules import lost, rules
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import words

FILLERS = {
    'Use {a!r:>4} and {b[0]} here, as in {{"k": {{"n": 1}}}} now.': lambda t: t.format(
        a="A", b="B"
    ),
    "Take {} then {} please.": lambda text: text.format("A", "B"),
    "Pay $$5 for $a and ${b}s now.": lambda text: Template(text).substitute(a="A", b="B"),
    "Be 100%% sure of %(a)s and %(b)s now.": lambda text: text % {"a": "A", "b": "B"},
    "Say {{ a | upper }} and {% for x in b %} one {{ x }} {% endfor %} now.": lambda text: (
        jinja2.Template(text).render(a="a", b=["B"])
    ),
}


@pytest.mark.parametrize(
    "texts",
    [
        *FILLERS,
        '[{"role": "user", "content": "Hi {mask}"}]',
        " a\r\nb\n\n",
        {"user": "", "placeholder": "x {y}", "a b": "\n\n[user]\n\n"},
    ],
)
def test_texts_come_back_as_written(texts):
    prompt = as_prompt(texts)
    assert as_texts(prompt) == texts and not prompt.slots and can_replace(prompt, prompt)


@pytest.mark.parametrize("text", FILLERS)
def test_every_allowed_edit_can_still_be_filled(text):
    start, rng, allowed = as_prompt(text), random.Random(0), 0
    units = words(start)
    for _ in range(200):
        parts = list(units.without(rng.sample(range(len(units)), rng.randint(0, 3))).parts)
        added = rng.choice(["more", "{", "}", "{new}", "{}", "50% off", "$5", "$new", "{{ x }}"])
        parts.insert(rng.randint(0, len(parts)), Part(f" {added} "))
        if can_replace(child := Prompt.of(parts), start):
            filled, allowed = FILLERS[text](as_texts(child)), allowed + 1
            assert "A" in filled and "B" in filled
    assert allowed > 10


def test_no_text_is_lost_and_no_placeholder_changes_texts():
    start = as_prompt({"one": "Read {a}.", "two": "Write."})
    assert can_replace(as_prompt({"one": "{a}", "two": ""}), start)
    assert not can_replace(as_prompt({"one": "Read.", "two": "Write {a}."}), start)
    assert not can_replace(as_prompt({"one": "Read {a}."}), start)
    assert not can_replace(Prompt((Part("First. "), *start.parts)), start)


def test_a_sentence_in_two_texts_is_no_repeat():
    both, one = (as_prompt({"a": "Be brief.", "b": text}) for text in ("Be brief.", ""))
    assert [rule.text for rule in lost(rules(both, ()), rules(one, ()))] == ["Be brief."]
