"""Chat templates with habits, all model-written, in the engine and in the Python export."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import promptshear
from promptshear.models.base import Complete
from promptshear.models.chat_models import ChatTemplate
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from tests.jobs import reviews
from tests.models.local.plain import Plain, ask, assert_matches, pairs

TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}<file_sep>\n{% endfor %}"
IN_PARTS = TURNS.replace("{{ m.content }}", "{% for p in m.content %}{{ p.text }}{% endfor %}")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def template(tiny_chat):
    def build(source):
        tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_chat)
        tokenizer.chat_template = source
        return ChatTemplate(tokenizer)

    return build


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ strftime_now('%d %B %Y') }}. " + TURNS, "01 January 2025. user: Hello<file_sep>\n"),
        (TURNS + "<think>{{ '\\n' }}", "user: Hello<file_sep>\n<think>\n\n</think>\n\n"),
        (TURNS + "<seed:think>", "user: Hello<file_sep>\n<seed:think></seed:think>"),
        (TURNS + "<think></think>", "user: Hello<file_sep>\n<think></think>"),
        (IN_PARTS, "user: Hello<file_sep>\n"),
    ],
)
def test_a_chat_is_rendered_up_to_the_answer_on_a_fixed_day(template, source, expected):
    assert template(source).render(HELLO) == expected


def test_a_users_own_tag_is_left_open(template):
    messages = [{"role": "user", "content": "Say <think>"}]
    assert template("{{ messages[0].content }}").render(messages) == "Say <think>"


def test_a_turn_ends_with_the_templates_own_token_or_else_the_usual_one(template):
    assert template(TURNS).end_of_turn == "<file_sep>"
    assert template(TURNS.replace("<file_sep>", "")).end_of_turn == "<|im_end|>"
    assert template("{{ raise_exception('No.') }}").end_of_turn == "<|im_end|>"


def test_the_end_of_a_turn_closes_labels_and_replies(tiny_chat, tmp_path):
    name = str(shutil.copytree(tiny_chat, tmp_path / "model"))
    Path(name, "chat_template.jinja").write_text(TURNS)
    model, plain = LocalModel(Checkpoint.find(name)), Plain(name, chat=True)
    cases, labels = pairs()[:2], ["good", "good enough"]
    score = plain._of_joined_text
    plain._of_joined_text = lambda text, label: score(text, label + "<file_sep>")
    assert_matches(model, plain, cases, labels)
    [end] = model.encoder.ids("<file_sep>")
    boost = 1e3 * (torch.arange(model.network.vocabulary) == end)
    with model.network.head.register_forward_hook(lambda *call: call[-1] + boost):
        [reply] = ask(model, cases[:1], Complete(4))
    assert reply.finished and not reply.text


@pytest.fixture(scope="module")
def multimodal(tiny_chat, tmp_path_factory):
    """`tiny_chat` with a vision tower, and a template that only its processor's file holds."""
    folder, text = tmp_path_factory.mktemp("multimodal"), Plain(tiny_chat)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "head_dim": 8}
    config = transformers.Mistral3Config(
        text_config=text.model.config.to_dict(),
        vision_config={"model_type": "pixtral", "num_hidden_layers": 1, **sizes},
        image_token_index=len(text.tokenizer) - 1,
        tie_word_embeddings=False,
    )
    model = transformers.Mistral3ForConditionalGeneration(config)
    model.model.language_model, model.lm_head = text.model.model, text.model.lm_head
    model.save_pretrained(folder)
    text.tokenizer.chat_template = None
    text.tokenizer.save_pretrained(folder)
    source = "{{ strftime_now('%c') }}" + IN_PARTS + "<think>"
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": source}))
    return str(folder)


def test_a_multimodal_checkpoint_answers_as_its_language_model(multimodal, tiny_chat):
    model, plain = LocalModel(Checkpoint.find(multimodal), chat_template=False), Plain(tiny_chat)
    assert model.find_fast_length() is None
    assert_matches(model, plain, pairs()[:2], ["very bad", "fine"])
    assert ask(model, [("Once",)], Complete(4))[0].text == plain.reply("Once", 4)


def test_the_python_export_has_the_same_habits(multimodal, tmp_path):
    words = {"negative": "good enough", "positive": "good"}
    options = {"prompt": "Rate {text}", "budget": "1-candidates", "answer": "ranked"}
    result = promptshear.optimize(
        reviews(4), multimodal, label_words=words, out=tmp_path / "run", **options
    )
    assert result.model.chat
    (tmp_path / "file.py").write_text(promptshear.export(result.folder, "python", use="best"))
    found = runpy.run_path(tmp_path / "file.py")["probabilities"]({"text": "Fun."})
    [expected] = promptshear.load(result.folder, use="best").predict_proba([{"text": "Fun."}])
    assert found == pytest.approx(expected, rel=1e-2)
