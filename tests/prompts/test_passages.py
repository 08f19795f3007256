import random

import pytest

from promptshear.prompts.passages import Passages
from promptshear.prompts.template import Part, Prompt

COLUMNS = ["text", "other", "mask"]
LABELS = ("bad", "good")
REWRITE = 'Here is a text: "{}". Here is a kinder rewrite of it: "'

CASES = {
    "{text}\nClassify the sentence.\nclass:": ["Classify the sentence."],
    "{text}\n{other}\nDo they agree?\nclass: {mask}": ["Do they agree?"],
    "Judge it. Be brief.\n\nText: {text}\nLabel:": ["Judge it. Be brief."],
    "Judge it.\nText: {text}\nLabel:": ["Judge it."],
    "Judge it.\n\nText: fine food\nLabel: good\n\nText: {text}\nLabel:": ["Judge it."],
    "Judge it.\nText: fine food\nLabel: good\nText: {text}\nLabel:": ["Judge it."],
    "Judge it.\n\nfine food\nLabel: good\n\n{text}\nLabel:": ["Judge it."],
    "Judge it.\nfine food -> good\ncold soup -> bad\n{text} ->": ["Judge it."],
    "Add up.\n\nQ: 1 and 2?\nA: So. It is 3.\n\nQ: {text}\nA:": ["Add up."],
    "Translate into French: {text}": ["Translate into French"],
    "Review: {text}\nIs it any good?": ["Is it any good?"],
    "Be fair. Say <keep>yes</keep> or no. Be quick.\n\n{text}": ["Be fair.", "Be quick."],
    '# Task\nFind the name.\n{"name": "Al"}\n\n{text}': ["Find the name."],
    "Kinds:\n- good: praise\n- bad: blame\n\n{text}": ["Kinds:\n- good: praise\n- bad: blame"],
    REWRITE.format("no") + 'yes"\n\n' + REWRITE.format("{text}"): [
        "Here is a text",
        "Here is a kinder rewrite of it",
    ],
    "Text: {text}\nIt was {mask}.": [""],
    "<keep>Judge it.</keep>\n\nText: {text}\nLabel:": [""],
}


@pytest.mark.parametrize(("source", "expected"), CASES.items())
def test_finds_only_the_instruction(source, expected):
    prompt = Prompt.parse(source, COLUMNS)
    passages = Passages.find(prompt, LABELS)
    assert list(passages.texts) == expected
    assert Prompt.of(passages.filled(passages.texts)).parts == prompt.parts


def test_a_new_instruction_goes_above_the_demonstrations():
    shown = Part("Anything at all. Even prose.", row=3)
    prompt = Prompt.of([shown, Part("\n\n"), Part("text", "slot")])
    parts = Passages.find(prompt).filled(["Judge it."])
    assert Prompt.of(parts).parts == (Part("Judge it.\n\n"), *prompt.parts)


def test_a_lead_in_keeps_its_colon():
    passages = Passages.find(Prompt.parse("Translate into French: {text}", COLUMNS))
    assert Prompt.of(passages.filled(["Say it in French."])).text == "Say it in French: {text}"


def test_a_system_prompt_is_cut_into_short_passages_without_its_examples():
    rules = " ".join(f"Rule number {n} is that you stay polite." for n in range(25))
    prompt = Prompt.parse(f"{rules}\n\nInput: hello\nOutput: Hi there.\n\nAnswer briefly", [])
    *long, last = Passages.find(prompt, cue=False).texts
    assert " ".join(long) == rules and last == "Answer briefly"
    assert all(len(text.split()) <= 80 and text.endswith(".") for text in long)


def test_rewriting_any_prompt_keeps_placeholders_and_frozen_text():
    rng = random.Random(0)
    pieces = ["one two three", ". ", ": ", "\n", "\n\n", " ", "good", "A:", '"', "{", "}", "?"]
    pieces += ["{text}", "<keep>x. y</keep>", "<keep>\n</keep>"]
    for _ in range(1000):
        prompt = Prompt.parse("".join(rng.choices(pieces, k=rng.randint(0, 14))), COLUMNS)
        passages = Passages.find(prompt, LABELS, cue=rng.random() < 0.5)
        assert Prompt.of(passages.filled(passages.texts)) == prompt
        child = Prompt.of(passages.filled(["New"] * len(passages.texts)))
        assert [p for p in child.parts if p.kind != "text"] == [
            p for p in prompt.parts if p.kind != "text"
        ]
