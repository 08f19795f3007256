import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptshear.errors import UsageError
from promptshear.prompts import changes, fewshot
from promptshear.prompts.template import Part, Prompt, Span

COLUMNS = ("text", "other one")
seeded = settings(derandomize=True, database=None, deadline=None)
fragments = st.sampled_from(
    ["{text}", "{other one}", "{", "}", "{nope}", '{"a": 1}', "keep>", "a", "é", " ", "\n", "text"]
)
texts = st.lists(fragments, max_size=8).map("".join)
stretches = st.lists(st.tuples(texts, st.booleans()), max_size=5)


def source_of(stretches):
    return "".join(f"<keep>{text}</keep>" if frozen else text for text, frozen in stretches)


@seeded
@given(stretches)
def test_parsing_loses_only_the_tags_and_round_trips(stretches):
    prompt = Prompt.parse(source_of(stretches), COLUMNS)
    assert prompt.text == "".join(text for text, _ in stretches)
    frozen = "".join(part.text for part in prompt.parts if part.kind == "frozen")
    assert frozen == "".join(Prompt.parse(text, COLUMNS).bare for text, kept in stretches if kept)
    if prompt.reads_back(COLUMNS):
        assert Prompt.parse(prompt.source, COLUMNS).parts == prompt.parts


@seeded
@given(texts, texts | st.just("<keep>{other one}"))
def test_row_text_is_inserted_once_and_stays_text(source, cell):
    prompt = Prompt.parse(source, ["text"])
    spans = prompt.fill({"text": cell, "other one": "never"})
    assert "".join(span.text for span in spans) == cell.join(source.split("{text}"))
    assert spans.count(Span(cell, "row")) == source.count("{text}")


@pytest.mark.parametrize("source", ["<keep>a", "a</keep>", "<keep>a<keep>b</keep></keep>"])
def test_unbalanced_tags_are_refused(source):
    with pytest.raises(UsageError, match="keep>"):
        Prompt.parse(source, COLUMNS)


@pytest.mark.parametrize("text", ["{text}", "<keep>", "a\rb"])
def test_text_that_would_read_as_something_else_is_noticed(text):
    assert not Prompt.of([Part(text), Part("text", "slot")]).reads_back(COLUMNS)


@seeded
@given(texts, texts)
def test_changes_spell_the_new_prompt_and_account_for_the_old(before, after):
    found = changes.compare(before, after)
    assert "".join(c.text for c in found if c.kind != "removed") == after
    old = "".join(c.text for c in found if c.kind != "added")
    assert "".join(old.split()) == "".join(before.split())


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("Q: {text}\nA:", "Q: hi\nA: yes"),
        ("{text}\n", "hi\nyes"),
        ("{text} It was {mask}.", "hi It was yes."),
    ],
)
def test_a_demonstration_is_the_query_with_its_answer(query, shown):
    parts = Prompt.parse(query, ["text", "mask"]).parts
    assert fewshot.demonstration(parts, {"text": "hi"}, "yes", 7) == Part(shown, row=7)
