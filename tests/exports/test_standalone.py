"""The Python export is run on every route, and must predict as its run does."""

import ast
import base64
import inspect
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

import promptshear
from promptshear.api import export
from promptshear.exports import standalone
from promptshear.models import chat_models, matching
from promptshear.models.server import first_tokens
from promptshear.storage.folder import write_result
from promptshear.tasks.classification.readout import Readout
from tests.exports.conversations import CONVERSATION, QUOTES, with_history
from tests.fake_server import fake_server
from tests.jobs import critic, on, reviews

ODD = 'a {text} """ \\n\r\n <|endoftext|> <mask> was fun'
NEW = with_history([*reviews(2, first=200), {"text": ODD}, {"text": 2.0}])
NEW[1]["history"] = json.loads(NEW[1]["history"])
SHORT = {"method": "random", "budget": "2-candidates"}


def exported(result, use=None):
    path = result.folder / "exported.py"
    path.write_text(export(result.folder, "python", use=use), encoding="utf-8")
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    names = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    names += [n.names[0].name for n in nodes if isinstance(n, ast.Import)]
    packages = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    assert packages <= {"openai", "torch", "transformers"}
    return path


def assert_same(result, use=None, *, probabilities=True):
    module = runpy.run_path(exported(result, use))
    predictor = promptshear.load(result.folder, use=use)
    predictions = list(map(module["predict"], NEW))
    assert predictions == predictor.predict(NEW)
    assert ("probabilities" in module) == probabilities
    if probabilities:
        for row, expected in zip(NEW, predictor.predict_proba(NEW), strict=True):
            assert module["probabilities"](row) == pytest.approx(expected, abs=1e-3)
    return predictions


def test_the_copied_modules_can_share_one_namespace():
    seen = {"CONFIG": None, "exported": None, "predict": None, "probabilities": None}
    for module in (matching, chat_models, first_tokens, standalone):
        for name, value in vars(module).items():
            assert name.startswith("__") or seen.setdefault(name, value) is value, name
        assert "from __future__" not in inspect.getsource(module)


@pytest.mark.parametrize("model", ["tiny_causal", "tiny_chat", "tiny_masked"])
@pytest.mark.parametrize("words", [("bad", "good"), ("good but not at all", "good")])
def test_a_local_file_ranks_labels_and_applies_the_readout(request, model, words, tmp_path):
    result = promptshear.optimize(
        reviews(10),
        request.getfixturevalue(model),
        prompt=QUOTES + " {mask}." * (model == "tiny_masked" and "bad" in words),
        label_words=dict(zip(("negative", "positive"), words, strict=True)),
        answer="ranked",
        out=tmp_path / "run",
        **SHORT,
    )
    # A random model's fitted weights may all be zero, so it is given some, of each kind.
    readout = result.tuned.readout
    count = len(base64.b64decode(readout.states)) // 4
    states = readout.packed(np.random.default_rng(0).normal(0, 0.2, count))
    result.tuned.readout = readout.model_copy(update={"states": states, "label_weight": 0.5})
    write_result(result)
    assert_same(result, "tuned")
    words = {"negative": {"red": 0.5, "no": -0.5}, "positive": {"fun": 0.25, "red": -0.25}}
    result.tuned.readout = Readout(bias=readout.bias, words=words)
    write_result(result)
    assert_same(result, "tuned")
    assert_same(result, "best")


@pytest.mark.parametrize("model", ["tiny_causal", "tiny_chat"])
def test_a_local_file_replies_to_a_conversation(request, model, tmp_path):
    model, rows = request.getfixturevalue(model), with_history(reviews(4))
    options = {"prompt": CONVERSATION, "label": "label", "max_tokens": 6, "budget": "1-candidates"}
    written = promptshear.optimize(rows, model, task="generate", out=tmp_path / "a", **options)
    replies = assert_same(written, "start", probabilities=False)

    # A random model gives no real label, so its own replies serve as the labels and a stop string.
    words = dict(zip(("negative", "positive"), replies, strict=False))
    result = promptshear.optimize(rows, model, label_words=words, out=tmp_path / "b", **options)
    assert result.answer == "reply"
    assert assert_same(result, "start")[:2] == ["negative", "positive"]
    options |= {"task": "generate", "stop": replies[0][3:6]}
    stopped = promptshear.optimize(rows, model, out=tmp_path / "c", **options)
    assert len(assert_same(stopped, "start", probabilities=False)[0]) <= 3


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize("answer", ["reply", "ranked"])
@pytest.mark.parametrize("flavour", ["vllm", "openai", "text"])
def test_a_server_file_reads_labels_by_the_runs_route(flavour, answer, chat, tmp_path):
    with fake_server(critic, flavour) as server:
        options = on(server, prompt=CONVERSATION, answer=answer, chat_template=chat, **SHORT)
        result = promptshear.optimize(with_history(reviews(6)), out=tmp_path / "run", **options)
        for use in result.entries:
            assert_same(result, use, probabilities=flavour != "text")
        server.requests.clear()
        runpy.run_path(exported(result, "start"))["predict"](NEW[1])
        promptshear.load(result.folder, use="start").predict(NEW[1:2])
    ours, theirs = (request.body for request in server.requests)
    assert ours.items() <= theirs.items() and all("logprobs" in k for k in theirs.keys() - ours)


def test_a_stated_answer_outranks_the_first_token(critic_server, tmp_path):
    options = on(critic_server, answer="reply", max_tokens=9, **SHORT)
    result = promptshear.optimize(reviews(6), out=tmp_path / "run", **options)
    critic_server.answer = lambda _: {"negative is wrong: positive": 0.8, "positive": 0.1}
    assert set(assert_same(result, "start")) == {"positive"}
    critic_server.answer = lambda _: "negative or positive"
    assert set(assert_same(result, "start")) == {None}


def test_a_server_file_cuts_replies_and_writes_tool_calls_as_the_run_does(tmp_path):
    with fake_server(lambda _: "<think>END</think> fine END more") as server:
        options = on(server, task="generate", label="label", stop="END", budget="1-candidates")
        result = promptshear.optimize(reviews(4), out=tmp_path / "run", **options)
        assert set(assert_same(result, probabilities=False)) == {"fine"}
        call = {"function": {"name": "rate", "arguments": '{"mood":"é"}'}}
        server.respond = lambda _: {"choices": [{"message": {"tool_calls": [call]}}]}
        [line] = set(assert_same(result, probabilities=False))
    assert json.loads(line) == {"name": "rate", "arguments": {"mood": "é"}}


def test_the_file_answers_json_lines(critic_server, tmp_path):
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **on(critic_server))
    lines = "\n\n".join(map(json.dumps, NEW[:2]))
    command = [sys.executable, exported(result, "best")]
    printed = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ['"negative"', '"positive"']
