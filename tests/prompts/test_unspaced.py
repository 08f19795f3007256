"""Sentences and lengths in languages without spaces. The texts are model-written."""

import pytest

from promptshear.prompts import changes, units
from promptshear.prompts.passages import Passages
from promptshear.prompts.template import Prompt

SENTENCES = [
    ["你是客服助手。", "请说“你好。”", "真的吗？！", "用JSON回答。"],  # noqa: RUF001
    ["短く答えてください。", "「はい。」", "理由は書かないでください。"],
    ["संक्षेप में उत्तर दें। ", "कारण न बताएं।"],
    ["กรุณาอ่านข้อความอย่างละเอียด ", "ตอบให้สั้นที่สุดเท่าที่ทำได้"],
]


@pytest.mark.parametrize("sentences", SENTENCES)
def test_each_sentence_can_go_and_makes_the_prompt_shorter(sentences):
    text = "".join(sentences)
    found = units.sentences(Prompt.parse(text, []))
    assert [found.text(unit) for unit in range(len(found))] == [s.strip() for s in sentences]
    shorter = found.without([0]).text
    assert shorter == "".join(sentences[1:])
    assert units.word_count(text) - units.word_count(shorter) >= 4
    removed = [c.text.strip() for c in changes.compare(text, shorter) if c.kind == "removed"]
    assert removed == [sentences[0].strip()]


def test_a_length_counts_characters_only_where_words_have_no_spaces():
    assert units.word_count("请用 JSON 回答。Très bien — 한국어 문장") == 10


def test_a_long_instruction_is_rewritten_in_passages():
    texts = Passages.find(Prompt.parse("请仔细阅读每一条留言。" * 20, [])).texts
    assert list(map(units.word_count, texts)) == [80, 80, 40]
