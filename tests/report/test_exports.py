"""Each runnable export is run, and must predict as the run does."""

import json
import runpy
import subprocess
import sys

import pytest

import promptshear
from promptshear.errors import UsageError
from promptshear.storage.documents import read_test_outcomes
from promptshear.storage.folder import write_result
from tests.jobs import PROMPT, on, reviews
from tests.real_servers import ROOT, require

NEW = [*reviews(3, first=200), {"text": 'a {text} """ \\n <|endoftext|> <mask> was fun'}]
QUOTES = PROMPT.replace("</keep>", ' """ {{ 7 * 7 }} \\</keep>')


def exported(result, tmp_path, **options):
    path = tmp_path / "exported.py"
    path.write_text(promptshear.export(result.folder, "python", **options), encoding="utf-8")
    assert "import promptshear" not in path.read_text(encoding="utf-8")
    return path


def assert_same(result, tmp_path, use=None):
    module = runpy.run_path(exported(result, tmp_path, use=use))
    predictor = promptshear.load(result.folder, use=use)
    assert list(map(module["predict"], NEW)) == predictor.predict(NEW)
    if "probabilities" in module:
        for row, expected in zip(NEW, predictor.predict_proba(NEW), strict=True):
            assert module["probabilities"](row) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("model", ["tiny_causal", "tiny_chat", "tiny_masked"])
@pytest.mark.parametrize("words", [("bad", "good"), ("not good at all", "good")])
def test_a_local_file_applies_prompt_and_readout(request, model, words, tmp_path):
    result = promptshear.optimize(
        reviews(10),
        request.getfixturevalue(model),
        prompt=QUOTES,
        label_words=dict(zip(("negative", "positive"), words, strict=True)),
        method="random",
        budget="2-candidates",
        out=tmp_path / "run",
    )
    # A random model's fitted readout may have no words, so it is given some.
    words = {"negative": {"red": 0.5, "no": -0.5}, "positive": {"fun": 0.25, "red": -0.25}}
    result.tuned.readout = result.tuned.readout.model_copy(update={"words": words})
    write_result(result)
    assert_same(result, tmp_path)
    assert_same(result, tmp_path, "best")


def test_a_local_file_writes_the_same_replies(tiny_chat, tmp_path):
    options = {"task": "generate", "label": "label", "max_tokens": 6, "budget": "2-candidates"}
    assert_same(
        promptshear.optimize(reviews(4), tiny_chat, out=tmp_path / "run", **options), tmp_path
    )


@pytest.mark.parametrize("flavour", ["vllm", "openai", "text"])
def test_a_server_file_reads_labels_by_the_runs_route(critic_server, flavour, tmp_path):
    critic_server.flavour = flavour
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **on(critic_server))
    assert_same(result, tmp_path)
    lines = "\n".join(map(json.dumps, NEW[:2]))
    command = [sys.executable, exported(result, tmp_path)]
    printed = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ['"negative"', '"positive"']


def test_text_and_messages_are_what_was_sent(cli, critic_server):
    options = on(critic_server, prompt=None, system="Rate it. Always grumble. Use one word.")
    result = promptshear.optimize(reviews(), out="run", **options)
    assert cli("export", "run").out == (result.folder / "prompt.txt").read_text()
    system, user = cli("export", "run", "--format", "messages", "--use", "start").json
    sent = [system, user | {"content": user["content"].format(**reviews()[0])}]
    assert sent in [request.body["messages"] for request in critic_server.requests]
    for number, point in enumerate(result.front, 1):
        assert cli("export", "run", "--point", number).out == point.prompt + "\n"
    assert "no point 99" in cli("export", "run", "--point", 99).err


def test_a_readout_is_never_dropped_silently(critic_server, tmp_path):
    critic_server.flavour = "vllm"
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **on(critic_server))
    with pytest.raises(UsageError, match="only with its readout"):
        promptshear.export(result.folder, "text", use="tuned")


def test_promptfoo_sends_the_same_text_and_gets_the_same_score(critic_server, tmp_path):
    promptfoo = ROOT / "node/bin/promptfoo"
    require(promptfoo.exists(), "Run .ci/servers.")
    test = [row | {"text": "{{ 6 * 7 }} " + row["text"]} for row in reviews(2, first=100)]
    options = on(critic_server, prompt=QUOTES, test=test)
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **options)
    config = promptshear.export(result.folder, "promptfoo", use="start")
    (tmp_path / "config.json").write_text(config, encoding="utf-8")
    scored = [request.body["messages"] for request in critic_server.requests]
    critic_server.requests.clear()
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    variables = {f"PROMPTFOO_DISABLE_{name}": "1" for name in off}
    variables |= {"PATH": str(promptfoo.parent), "HOME": str(tmp_path)}
    # Whatever else it would send goes to our own server, which refuses it.
    variables |= {"HTTPS_PROXY": critic_server.url.removesuffix("/v1"), "NO_PROXY": "127.0.0.1"}
    command = [promptfoo, "eval", "-c", "config.json", "-o", "out.json", "--no-cache"]
    subprocess.run(command, cwd=tmp_path, env=variables, timeout=120)
    assert len(critic_server.requests) == len(test)
    assert all(request.body["messages"] in scored for request in critic_server.requests)
    found = json.loads((tmp_path / "out.json").read_text())["results"]["results"]
    passed = [row["success"] for row in sorted(found, key=lambda row: row["testIdx"])]
    assert passed == read_test_outcomes(result.folder).values["start"]
