"""Logs and nested rows together with templates and tools. The server is scripted."""

import json
import runpy

import pytest

import promptshear
from promptshear.errors import ContextOverflowError, UsageError
from promptshear.report.repeat_command import repeat_command
from tests.fake_server import MODEL, Fault
from tests.jobs import on, reviews

ROWS = reviews(6)
SCHEMA = {"type": "object"}


def say(role, content):
    return {"role": role, "content": content}


def log(system="Name the mood.", key="messages", **fields):
    return [
        {key: [say("system", system), say("user", row["text"]), say("assistant", row["label"])]}
        | fields
        for row in ROWS
    ]


def search(rows, server, folder, **options):
    options = on(server, **{"prompt": None, "budget": "1-candidates", "answer": "reply"} | options)
    return promptshear.optimize(rows, out=folder / "run", **options)


def scored(rows, server, **options):
    assert promptshear.evaluate(rows, model=MODEL, base_url=server.url, **options).score == 1
    return server.requests[-1].body


@pytest.mark.parametrize("key", ["messages", "input"])
def test_braces_in_a_logs_system_message_stay_text_after_the_run(critic_server, tmp_path, key):
    system = "Name the mood. Never say {messages}, {input}, {text} or {{id}}."
    rows = log(system, key)
    result = search(rows, critic_server, tmp_path)
    assert promptshear.evaluate(rows, run=result.folder, use="start").score == 1
    assert promptshear.load(result.folder, use="start").predict(rows[1:2]) == ["positive"]
    assert critic_server.requests[-1].body["messages"] == rows[1][key][:2]
    assert "--system" not in repeat_command(result)


def test_a_slot_that_only_a_run_can_fill_is_never_sent_as_text(critic_server):
    with pytest.raises(UsageError, match="evaluate --run"):
        scored(log(), critic_server, system="Name the mood. {system_context}")


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"name": "look", "input_schema": SCHEMA}]},
        {"tools": [{"type": "function", "name": "look", "parameters": SCHEMA}, {"type": "search"}]},
        {"functions": [{"name": "look", "parameters": SCHEMA}]},
    ],
)
def test_a_logs_tools_are_sent_in_the_chat_apis_shape(critic_server, fields):
    tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    assert scored(log(**fields), critic_server)["tools"] == tools
    own = [{"type": "function", "function": {"name": "mine"}}]
    assert scored(log(**fields), critic_server, request_options={"tools": own})["tools"] == own


def test_a_logs_roles_are_read_whatever_their_spelling(critic_server):
    rows = [
        {"messages": [say(" System ", "Rate."), say("Human", r["text"]), say("model", r["label"])]}
        for r in ROWS
    ]
    assert [m["role"] for m in scored(rows, critic_server)["messages"]] == ["system", "user"]


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (f"```json\n{json.dumps([say('user', '{text}')])}\n```", "code fence"),
        (f"// Saved today.\n{json.dumps([say('user', '{text}')])}", "after a comment"),
        ("```yml\nmessages:\n  - role: user\n    content: '{{text}}'\n```", "code fence"),
        ("messages:\n\t- role: user\n    content: '{{text}}'", "not valid YAML at line 2"),
    ],
)
def test_a_spoilt_file_of_messages_is_not_sent_as_text(critic_server, prompt, message):
    with pytest.raises(UsageError, match=message):
        scored(ROWS, critic_server, prompt=prompt)


def test_a_prompt_may_be_one_code_fence(critic_server):
    [message] = scored(ROWS, critic_server, prompt="```\n{text}\n```")["messages"]
    assert message["content"].startswith("```\nthe ")


def test_a_loops_variable_names_no_column(critic_server):
    prompt = "{% for item in moods %}{{ item }}? {% endfor %}{{ text }}"
    body = scored([{"item": r} for r in ROWS], critic_server, prompt=prompt, var={"moods": ["a"]})
    assert body["messages"][0]["content"].startswith("a? the ")


def test_the_python_export_follows_dotted_paths(critic_server, tmp_path):
    rows = [{"a": {"text": r["text"], "by": [{"name": "Al"}]}, "label": r["label"]} for r in ROWS]
    result = search(rows, critic_server, tmp_path, prompt="{{a.by.0.name}}: {{a.text}}")
    (tmp_path / "exported.py").write_text(promptshear.export(result.folder, "python", use="start"))
    predict = runpy.run_path(str(tmp_path / "exported.py"))["predict"]
    for row, content in [
        (rows[1], f"Al: {ROWS[1]['text']}"),
        ({"a": json.dumps({"text": "it was fun"})}, ": it was fun"),
    ]:
        assert predict(row) == "positive"
        assert critic_server.requests[-1].body["messages"] == [say("user", content)]


def test_predict_goes_on_past_blank_refused_and_unrenderable_rows(cli, critic_server, tmp_path):
    rows = [row | {"by": {"name": "Al"}} for row in ROWS]
    run = search(rows, critic_server, tmp_path, prompt="{{ by.name | trim }}: {{ text }}").folder
    filtered = Fault(400, "The response was filtered due to the content management policy.")
    critic_server.refuses = lambda body: filtered if rows[2]["text"] in str(body) else None
    new = [rows[0], {"label": "negative"}, rows[2], rows[3] | {"by": {}}, rows[1]]
    (tmp_path / "new.json").write_text(json.dumps(new))
    ended = cli("predict", run, "new.json", "--json")
    answers = [json.loads(line)["prediction"] for line in ended.out.splitlines()]
    assert (ended.status, answers) == (2, ["negative", None, None, None, "positive"])
    assert "refused row 3" in ended.err and "Row 4: The prompt's template failed" in ended.err
    for use in (promptshear.load(run).predict, lambda own: promptshear.evaluate(own, run=run)):
        with pytest.raises(UsageError, match=r"Row 2.*template failed") as caught:
            use([rows[0], new[3]])
        assert not isinstance(caught.value, ContextOverflowError)


def test_a_blank_message_is_no_input_despite_turns_or_variables(critic_server, tmp_path):
    earlier = [say("user", "Hello"), say("assistant", "Go on.")]
    texts = [*ROWS, {"text": " ", "label": "negative"}]
    chats = [{"messages": [*earlier, say("user", r["text"])], "label": r["label"]} for r in texts]
    for name, own in {"log": chats, "table": texts}.items():
        rows = [row | {"name": "Al"} for row in own]
        result = search(rows, critic_server, tmp_path / name, system="Help {{name}}.")
        assert any("Row 13 has no input" in note for note in result.notes)
        assert promptshear.load(result.folder).predict(rows[-2:]) == ["positive", None]


@pytest.mark.parametrize(
    "prompt",
    [
        "Always grumble. Rate it: {{text}}",
        "---\nname: Critic\n---\nsystem:\nAlways grumble. Rate it.\n\nuser:\n{{ text | trim }}",
    ],
    ids=["text", "prompty"],
)
def test_a_logs_earlier_turns_stay_out_of_the_users_file(critic_server, tmp_path, prompt):
    earlier = [say("user", "Hello"), say("assistant", "Go on.")]
    rows = [{"messages": [*earlier, say("user", r["text"])], "label": r["label"]} for r in ROWS]
    result = search(
        rows, critic_server, tmp_path, prompt=prompt, budget="12k-tokens", readable=True
    )
    assert result.start.prompt == prompt and "grumble" not in result.best.prompt
    searched = [request.body["messages"] for request in critic_server.requests]
    scored(rows, critic_server, prompt=result.best.prompt)
    assert all(request.body["messages"] in searched for request in critic_server.requests[-12:])


def test_a_runs_dotted_group_counts_in_evaluate(critic_server, tmp_path):
    run = search(ROWS, critic_server, tmp_path, prompt="Rate it. {text}").folder
    rows = [row | {"by": {"id": n % 3}} for n, row in enumerate(ROWS)]
    assert promptshear.evaluate(rows, run=run, group="by.id").groups == 3
