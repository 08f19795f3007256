"""Whole runs on prompts as people keep them. The server is scripted."""

import errno
import json
import runpy
from pathlib import Path

import pytest
import yaml

import promptshear
from promptshear.errors import PromptshearError, UsageError
from promptshear.models.base import Message
from promptshear.models.local.encoding import Encoder
from promptshear.prompts.template import Span
from promptshear.storage.folder import write_file
from tests.fake_server import MODEL, fake_server
from tests.jobs import critic, flags, on, reviews

PROMPTY = """---
name: Critic
model:
  api: chat
  configuration:
    azure_endpoint: ${env:ENDPOINT}
  parameters:
    max_tokens: 9
    top_p: 0.5
    seed: ${env:SEED}
    base_url: unused
---
system:
Rate reviews for {{shop}}.
Always grumble.
Use one word.

user:
{% if text | length > 3 %}Review{% endif %}: {{ text | upper | lower }}
"""
TEST = reviews(3, first=100)


def last_body(server, call):
    server.requests.clear()
    call()
    return server.requests[-1].body


def test_a_prompty_file_comes_back_with_one_line_gone(cli, critic_server, reviews_file, tmp_path):
    options = on(critic_server, prompt=PROMPTY.rstrip(), answer="reply", var="shop=007")
    ended = cli("optimize", reviews_file, *flags(options, tmp_path), "--readable", "--out", "run")
    assert "in the jinja syntax" in ended.err and "not used: 'seed', 'base_url'" in ended.err
    winner = PROMPTY.replace("Always grumble.\n", "").replace("\nUse one word.", "")
    assert Path("run/prompt.prompty").read_text() == Path("run/prompt.txt").read_text() == winner
    assert cli("export", "run", "--use", "best").out == winner

    scored = [request.body for request in critic_server.requests]
    row, predictor = reviews()[0], promptshear.load("run", use="best")
    body = last_body(critic_server, lambda: predictor.predict([row]))
    assert [m["content"] for m in body["messages"]] == [
        "Rate reviews for 007.",
        f"Review: {row['text']}",
    ]
    assert body["messages"] in [own["messages"] for own in scored]
    assert (body["max_tokens"], body["top_p"], "seed" in body) == (9, 0.5, False)
    Path("exported.py").write_text(promptshear.export("run", "python", use="best"))
    exported = last_body(critic_server, lambda: runpy.run_path("exported.py")["predict"](row))
    assert exported.items() <= body.items() and "messages" in exported
    assert "template code" in cli("export", "run", "--format", "promptfoo").err


def test_a_system_prompt_takes_variables_from_the_row_and_var(critic_server, tmp_path):
    system = "Greet {{ name }} at {{shop}} v{{version}}. Always grumble."
    rows, test = ([row | {"name": "Al"} for row in own] for own in (reviews(), TEST))
    variables = {"shop": "{{name}}", "version": "1.10"}
    options = on(critic_server, prompt=None, system=system, var=variables, answer="reply")
    result = promptshear.optimize(rows, test=test, out=tmp_path / "run", **options)
    assert result.best.prompt == system.removesuffix(" Always grumble.")
    request = json.loads(promptshear.export(result.folder, "request", use="best"))
    first, second = (message["content"] for message in request["messages"])
    assert (first, second) == ("Greet {{ name }} at {{name}} v1.10.", "{{text}}")
    request["messages"][0]["content"] = first.replace("{{ name }}", "Al")
    request["messages"][1]["content"] = test[0]["text"]
    assert request in [own.body for own in critic_server.requests]


def test_demonstrations_are_rendered_and_escaped(critic_server):
    prompt = 'Say {{"mood": 1}}.\n\n{shop}: {text}\nMood:'
    rows = [row | {"text": row["text"] + " {x}"} for row in reviews()]
    options = on(critic_server, prompt=prompt, var={"shop": "Volt"}, shots=1)
    first, *shown, last = promptshear.estimate(rows, **options).start.split("\n\n")
    assert f"{first}\n\n{last}" == prompt and len(shown) == 2
    assert all(own.startswith("Volt: the") and " {{x}}\nMood: " in own for own in shown)


def test_a_row_on_which_the_template_fails_is_named_before_any_call(critic_server):
    rows = [row | {"buyer": {} if n == 7 else {"name": "Al"}} for n, row in enumerate(reviews(), 1)]
    with pytest.raises(UsageError, match=r"Row 7 .*'name'"):
        promptshear.evaluate(
            rows,
            **on(critic_server, prompt="{{buyer.name|trim}}: {{text}}", method=None, budget=None),
        )
    assert not critic_server.requests


@pytest.mark.parametrize("method", ["auto", "threshold"])
def test_a_prefill_stays_last_and_whole(critic_server, method, tmp_path):
    prefill = {"role": "assistant", "content": "I have read it. The mood is"}
    prompt = json.dumps([{"role": "user", "content": "Always grumble. Rate {text}"}, prefill])
    options = on(critic_server, prompt=prompt, method=method, answer="reply")
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **options)
    chats = [own.body["messages"] for own in critic_server.requests]
    chats = [chat for chat in chats if "<prompt>" not in chat[0]["content"]]  # For the rewriter.
    assert all(chat[1:] == [prefill] for chat in chats if " was " in chat[0]["content"])
    assert "grumble" not in result.best.prompt and json.loads(result.best.prompt)[1:] == [prefill]


def test_a_local_model_continues_a_prefill(tiny_chat):
    from transformers import AutoTokenizer

    encoder = Encoder(AutoTokenizer.from_pretrained(tiny_chat), chat=True, masked=False)
    asked = Message("user", (Span("Rate it."),))
    begun = encoder.render((asked, Message("assistant", (Span("Mood:"),))))
    assert begun == encoder.render((asked,)) + "Mood:"


@pytest.mark.parametrize(("name", "text"), [("system", "gone.txt"), ("prompt", "my prompt")])
def test_a_path_given_as_text_is_refused(name, text, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("my prompt").write_text("{text}")
    with pytest.raises(UsageError, match=rf"pass {name}=Path\("):
        promptshear.estimate(reviews(), "model", **{name: text})


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS])
def test_a_read_only_folder_is_not_called_full(code, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise OSError(code, "Refused")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(PromptshearError, match=r"\(Refused\). The folder is read-only"):
        write_file(tmp_path / "report.html", "")


def test_demonstrations_as_turns_are_each_rendered_from_their_own_row(tmp_path):
    def learner(messages):
        return critic(messages) if len(messages) > 2 else "negative"

    asked = "{% set own = text | upper %}{{shop}}: {{ own | lower }}"
    prompt = f"messages:\n  - role: user\n    content: '{asked}'"
    with fake_server(learner) as server:
        options = on(server, prompt=prompt, method="auto", var={"shop": "V"}, budget="30k-tokens")
        result = promptshear.optimize(reviews(20), out=tmp_path / "run", **options)
    *shown, last = (m["content"] for m in yaml.safe_load(result.best.prompt)["messages"])
    labels = {f"V: {row['text']}": row["label"] for row in reviews(20)}
    assert asked in last and shown and [labels[text] for text in shown[::2]] == shown[1::2]


def test_a_key_in_a_prompt_file_reaches_no_file_of_the_run(tmp_path):
    prompt = PROMPTY.replace("azure_endpoint: ${env:ENDPOINT}", "api_key: made-up-key-123")
    with fake_server(critic) as server:
        options = on(server, prompt=prompt, var={"shop": "Volt"})
        result = promptshear.optimize(reviews(), out=tmp_path / "run", **options)
    assert "api_key: ${env:API_KEY}" in result.best.prompt
    assert not any(b"made-up-key" in path.read_bytes() for path in result.folder.iterdir())


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{{ a + b }} {{ a * 2 }} {{ 10 - b }} {{ a ~ b }} {{ a + '!' }}", "10 16 8 82 8!"),
        ("Say {{ a }}{{ b -}}", "Say 82"),
        ("---\ntitle: Sum\n---\nAdd.\nUser:\n{a} {b}\nAssistant:", None),
        ('{"task": "add", "messages": [{a}, {b}]}', None),
        ("- role: adding machine\n- task: do this: add\n- numbers: {a} {b}", None),
    ],
)
def test_a_prompt_is_sent_as_its_author_meant(prompt, expected):
    rows = [{"a": 8, "b": 2, "output": "10"}]
    with fake_server(lambda _: "10") as server:
        own = {"model": MODEL, "base_url": server.url, "task": "generate"}
        promptshear.evaluate(rows, prompt=prompt, **own)
    expected = expected or prompt.replace("{a}", "8").replace("{b}", "2")
    assert server.requests[-1].body["messages"] == [{"role": "user", "content": expected}]
