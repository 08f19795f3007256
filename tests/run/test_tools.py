import json
import shutil
from pathlib import Path

import pytest

import promptshear
from promptshear.config.settings import Settings, TaskSettings
from promptshear.config.tools import read_tools
from promptshear.errors import UsageError
from promptshear.models.asking import ask_directly
from promptshear.models.base import Complete, Query, Reply
from promptshear.models.local.tool_calls import with_tool_calls
from promptshear.prepare.backends import Backend, open_backends
from promptshear.report.repeat_command import repeat_command
from tests.jobs import flags, on, reviews, write_csv
from tests.models.server.asking import chat

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}, "n": {"type": "integer"}}}
FUNCTION = {"name": "find", "description": "Finds a café's order.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = '{"name": "find", "arguments": {"id": "7", "n": 2}}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "held", [TOOLS, [FUNCTION], FUNCTION, {"tools": TOOLS}, [{"type": "function", **FUNCTION}]]
)
def test_each_shape_gives_the_same_tools(tmp_path, held, encoding):
    path = tmp_path / "tools.json"
    text = json.dumps(held, indent=1, ensure_ascii=False) + "\n\n"
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert TaskSettings.read({"model": "m", "tools": read_tools(path)}).tools == TOOLS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": [{"type": "web_search"}]}, "tool 1 is not a function"),
        ({"tools": [FUNCTION, FUNCTION]}, "two tools"),
        ({"tools": 3}, "JSON list"),
        ({"tools": Path(__file__)}, "is not JSON"),
        ({"tools": TOOLS, "chat_template": False}, "chat endpoint"),
        ({"tools": TOOLS, "request_options": {"tools": TOOLS}}, "twice"),
    ],
)
def test_bad_tools_are_explained(critic_server, options, message):
    with pytest.raises(UsageError, match=message):
        promptshear.estimate(reviews(), **on(critic_server, **options))


def test_a_server_gets_the_tools_in_a_run_and_from_its_exports(cli, critic_server, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([FUNCTION]))
    options = flags(
        on(critic_server, tools="tools.json", budget="30k-tokens", answer="reply", out="run"),
        tmp_path,
    )
    data = write_csv(tmp_path / "rows.csv", reviews(5))
    spent = cli("optimize", data, *options, "--json").json["spent"]
    assert spent["tokens"] == critic_server.billed_tokens
    assert cli("export", "run", "--format", "request").json["tools"] == TOOLS
    exported = {"__name__": "exported"}
    exec(promptshear.export("run", "python", use="best"), exported)
    assert exported["predict"]({"text": "it was fun"}) == "positive"
    assert all(request.body["tools"] == TOOLS for request in critic_server.requests)
    assert "--tools start-tools.json" in repeat_command(promptshear.load("run").result)


def test_tools_count_in_the_cost_and_in_the_keys_of_answers(critic_server):
    plain, equipped = (
        open_backends(Settings(model="m", base_url=critic_server.url, tools=own), (None, None))
        for own in ([], TOOLS)
    )
    assert plain["target"].identity != equipped["target"].identity
    query = [Query(chat("Hello."), Complete(1))]
    costs = [own["target"].search.prepare(query).expected.tokens for own in (plain, equipped)]
    assert costs[1] > costs[0] + len(json.dumps(TOOLS)) / 4


@pytest.mark.parametrize(
    "text",
    [
        f"Let me look.\n<tool_call>\n{CALL}\n</tool_call>",
        '{"name":"find","parameters":{"id":"7","n":2}}',
        r'[{"name": "find", "arguments": "{\"id\": \"7\", \"n\": 2}"}]',
        'find{"id": "7", "n": 2}',
        "<function=find>\n<parameter=id>\n7\n</parameter>\n<parameter=n>\n2\n</parameter></function>",
        '<function=find>{"id": "7", "n": 2}</function>',
        '[find(id="7", n=2)]',
        f'<think>{{"name": "find"}}</think>{CALL}',
    ],
)
def test_a_local_call_is_read_as_a_servers_is(text):
    assert with_tool_calls(text, TOOLS) == CALL


@pytest.mark.parametrize(
    "text", ['{"name": "Ann", "age": 3}', "I could find {it} [1].", "[print(1)]", '{"name": "fi']
)
def test_other_replies_stay_as_they_are(text):
    assert with_tool_calls(text, TOOLS) == text


def test_a_template_that_ignores_tools_is_refused(tiny_chat):
    with pytest.raises(UsageError, match="would not see the tools"):
        Backend.open(tiny_chat, None, tools=TOOLS)


def test_a_local_model_gets_the_tools_through_its_template(tiny_chat, tmp_path, monkeypatch):
    from promptshear.models.local import model as local

    folder = shutil.copytree(tiny_chat, tmp_path / "model")
    template = folder / "chat_template.jinja"
    template.write_text("{% if tools %}{{ tools | tojson }}{% endif %}" + template.read_text())
    options = {"prompt": "Rate it. {text}", "budget": "1-candidates", "method": "random"}
    run = promptshear.optimize(
        reviews(4),
        folder,
        tools=[FUNCTION],
        answer="ranked",
        dtype="float32",
        out=tmp_path / "run",
        **options,
    ).folder
    exported, row = {"__name__": "exported"}, {"text": "it was fun"}
    exec(promptshear.export(run, "python", use="start"), exported)
    predictor = promptshear.load(run, use="start")
    assert exported["probabilities"](row) == pytest.approx(
        predictor.predict_proba([row])[0], abs=1e-3
    )
    model = predictor.pipeline.models["target"]
    assert model.encoder.render(chat("x")).startswith(json.dumps(TOOLS, ensure_ascii=False))
    assert model.info.identity != Backend.open(str(folder), None).final.info.identity

    def decode(network, sampler, sequences):
        sequences[0].reply = Reply(f"<tool_call>{CALL}</tool_call>")

    monkeypatch.setattr(local, "decode", decode)
    assert ask_directly(model, [Query(chat("x"), Complete(9))]) == [Reply(CALL)]
