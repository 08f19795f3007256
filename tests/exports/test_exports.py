"""Which result an export gives, and that the pasteable formats hold what was scored."""

import json
from pathlib import Path
from shutil import copytree

import pytest

import promptshear
from promptshear.api import export
from promptshear.errors import UsageError
from promptshear.storage.folder import write_result
from tests.fake_server import fake_server
from tests.jobs import on, reviews

ROW = reviews(1, first=100)[0]
TEST = reviews(3, first=100)


def test_text_and_messages_are_what_was_sent(cli, critic_server):
    system = "Rate it. Always grumble. Use one word."
    options = on(critic_server, prompt=None, system=system, answer="reply")
    result = promptshear.optimize(reviews(), out="run", **options)
    assert cli("export", "run", "--use", "best").out == (result.folder / "prompt.txt").read_text()
    system, user = cli("export", "run", "--format", "messages", "--use", "start").json
    sent = [system, user | {"content": user["content"].format(**reviews()[0])}]
    assert sent in [request.body["messages"] for request in critic_server.requests]
    for number, point in enumerate(result.front, 1):
        assert cli("export", "run", "--point", number).out == point.prompt + "\n"
    assert "no point 99" in cli("export", "run", "--point", 99).err


@pytest.mark.parametrize(
    ("flavour", "options"),
    [
        ("plain", {"answer": "reply", "request_options": {"top_p": 0.5, "max_tokens": 7}}),
        ("plain", {"answer": "reply", "chat_template": False}),
        ("openai-reasoning", {"budget": "60k-tokens"}),
        (
            "openai",
            {"task": "generate", "label": "label", "stop": ["END"], "budget": "2-candidates"},
        ),
    ],
)
def test_the_request_is_the_body_that_the_test_sent(critic_server, flavour, options, tmp_path):
    critic_server.flavour = flavour
    options = on(critic_server, test=TEST, **options)
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **options)
    for use in ("start", "best"):
        body = export(result.folder, "request", use=use)
        filled = json.loads(body.replace("{text}", ROW["text"]))
        assert filled in [request.body for request in critic_server.requests]


def test_a_local_request_has_the_runs_settings(tiny_chat, tmp_path):
    model = Path(copytree(tiny_chat, tmp_path / "model"))
    options = {"prompt": "Mood of {text}", "max_tokens": 3, "budget": "1-candidates"}
    result = promptshear.optimize(reviews(4), model, out=tmp_path / "run", **options)
    messages = [{"role": "user", "content": "Mood of {text}"}]
    expected = {"model": str(model), "messages": messages, "temperature": 0, "max_tokens": 3}
    assert json.loads(export(result.folder, "request", use="start")) == expected
    (model / "chat_template.jinja").write_text("{% if enable_thinking %}<think>{% endif %}")
    body = json.loads(export(result.folder, "request", use="start"))
    assert body == expected | {"chat_template_kwargs": {"enable_thinking": False}}


def test_a_ranked_result_never_claims_to_paste(critic_server, tmp_path):
    critic_server.flavour = "vllm"
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **on(critic_server))
    with pytest.raises(UsageError, match=r"promptshear predict.*--format python"):
        export(result.folder, "request")
    for format in ("text", "messages", "promptfoo"):
        with pytest.warns(UserWarning, match="ranked the labels"):
            export(result.folder, format)
        with pytest.raises(UsageError, match="only with its readout"):
            export(result.folder, format, use="tuned")


@pytest.mark.parametrize("format", ["request", "python"])
def test_a_choice_among_samples_is_not_exported_as_one_sample(format, tmp_path):
    with fake_server(lambda _: "positive") as server:
        options = on(server, task="generate", label="label", best_of=2, budget="1-candidates")
        result = promptshear.optimize(reviews(4), out=tmp_path / "run", **options)
    with pytest.raises(UsageError, match="picks among samples"):
        export(result.folder, format)


@pytest.mark.parametrize(
    ("recommended", "change", "expected"),
    [
        ("start", {}, "start"),
        ("best", {}, "best"),
        ("tuned", {"verdict": "inconclusive"}, "best"),
        ("tuned", {"verdict": "worse"}, "start"),
        ("tuned", {"collapsed": ["negative"]}, "start"),
    ],
)
def test_the_default_follows_the_recommendation(
    critic_server, recommended, change, expected, tmp_path
):
    critic_server.flavour = "vllm"
    options = on(critic_server, answer="reply")
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **options)
    assert result.best.prompt != result.start.prompt
    result.recommended = recommended
    result.best.change = result.best.change.model_copy(update=change)
    write_result(result)
    for format in ("text", "messages", "request", "promptfoo", "python"):
        use = recommended if format == "python" else expected
        named = export(result.folder, format, use=use)
        assert export(result.folder, format) == named
