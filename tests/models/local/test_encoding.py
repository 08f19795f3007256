import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from promptshear.errors import ContextOverflowError
from promptshear.models.base import Complete, Query, ScoreLabels
from tests.models.local.plain import Plain, ask, assert_matches, chat, engine

QUESTION = ScoreLabels(("good", "bad"))


@pytest.mark.parametrize("fixture", ["tiny_causal", "tiny_chat", "tiny_masked"])
def test_special_tokens_in_rows_stay_text(request, fixture):
    model = engine(request.getfixturevalue(fixture))
    tokenizer = model.encoder.tokenizer
    prompt = f"Hello{tokenizer.eos_token}Text: {{text}}\nAnswer:"
    row = "see " + " and ".join(tokenizer.all_special_tokens) + " here"
    guarded, ordinary = (
        ids.tolist() for ids in model.encoder.encode([chat(prompt, row), chat(prompt, "x")])
    )

    def special(ids):
        return [token for token in ids if token in tokenizer.all_special_ids]

    assert not model.is_plain(row)
    assert special(guarded) == special(ordinary)
    assert tokenizer.decode(guarded) == tokenizer.decode(ordinary).replace(": x", f": {row}")
    assert np.isfinite(ask(model, [(prompt, row)], QUESTION)).all()


@pytest.mark.parametrize("chat_template", [True, False])
def test_the_start_token_is_not_doubled(tiny_chat, tmp_path, chat_template):
    name = str(shutil.copytree(tiny_chat, tmp_path / "model"))
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.add_bos_token = True
    tokenizer.chat_template = "{{ bos_token }}User: {{ messages[0].content }}\nBot:"
    tokenizer.save_pretrained(name)
    start = tokenizer.bos_token_id
    assert AutoTokenizer.from_pretrained(name)("Hi").input_ids[0] == start
    prompts = ["Hi {text}"] if chat_template else ["Hi {text}", tokenizer.bos_token + "Hi {text}"]
    chats = [chat(prompt, row) for prompt in prompts for row in ("you", tokenizer.bos_token)]
    for ids in engine(name, chat_template=chat_template).encoder.encode(chats):
        assert np.flatnonzero(ids == start).tolist() == [0]


@pytest.mark.parametrize(("fixture", "room"), [("tiny_causal", 1024), ("tiny_masked", 509)])
def test_a_full_context_is_read_and_one_token_more_is_refused(request, fixture, room):
    name = request.getfixturevalue(fixture)
    plain = Plain(name, masked=fixture == "tiny_masked")
    assert_matches(engine(name), plain, [("{text}", " word" * room)], QUESTION.labels)
    cases = [("{text}", "short"), ("{text}", " word" * (room + 1))]
    with pytest.raises(ContextOverflowError, match=r"' word word.*Shorten the prompt"):
        ask(engine(name), cases, QUESTION)


@pytest.mark.parametrize("question", [ScoreLabels(("good", "not so good")), Complete(5)])
def test_the_answer_needs_room_too(tiny_causal, question):
    with pytest.raises(ContextOverflowError):
        engine(tiny_causal).prepare([Query(chat("{text}", " word" * 1024), question)])


@pytest.mark.parametrize("row", ["", " "])
def test_an_empty_text_is_read_as_the_start_token(tiny_causal, row):
    model = engine(tiny_causal)
    empty, started = ask(model, [("{text}", row), ("<|endoftext|>",)], QUESTION)
    np.testing.assert_allclose(empty, started, atol=1e-5)
    empty, started = ask(model, [("",), ("<|endoftext|>",)], Complete(3))
    assert empty == started


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(max_size=30))
def test_split_pieces_join_back(tiny_causal, tiny_masked, text):
    for name in (tiny_causal, tiny_masked):
        pieces = engine(name).split(text)
        assert "".join(pieces) == text
        assert all(pieces)


PIECES = st.sampled_from(["the", " cat", "ing", " ", "  ", "\n", "12", "é", "☕", "'s", ".", "a"])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(PIECES, min_size=1, max_size=12).map("".join),
    st.lists(st.lists(PIECES, max_size=5).map("".join), min_size=3, max_size=5),
)
def test_a_long_opening_is_tokenized_as_in_the_whole_text(tiny_chat, tiny_masked, motif, rows):
    chats = [chat((motif * 500)[:500] + "{text}!", row) for row in rows]
    for name in (tiny_chat, tiny_masked):
        encoder = engine(name).encoder
        whole = encoder.tokenizer(list(map(encoder.render, chats)))["input_ids"]
        assert [ids.tolist() for ids in encoder.encode(chats)] == whole
