"""Whole runs, against the simulation's scripted model behind a server."""

import json

import pytest

import promptshear
from benchmarks.shrink_simulation import Noise, World
from promptshear.errors import UsageError
from promptshear.search.shrink.adherence import Adherence
from promptshear.search.shrink.findings import Obedience
from tests.fake_server import MODEL, fake_server
from tests.jobs import Stopper, findings, reviews

HEAD = "You are talking to {{name}} today.\n\n"


@pytest.fixture
def world():
    world = World(1, 90, Noise(0, 0, 0, 0, 0))
    world.rng.choice = lambda options: options[0]  # So that replies are not paraphrased.
    return world


@pytest.fixture
def server(world):
    with fake_server(world.answer) as server:
        yield server


@pytest.fixture
def log(world, tmp_path):
    def logged(number, row):
        system = HEAD.replace("{{name}}", ["Al", "Bo <b>"][number % 2]) + world.prompt
        turns = [("system", system), *[("user", "Hi"), ("assistant", "Hello")] * (number == 3)]
        messages = [{"role": r, "content": text} for r, text in [*turns, ("user", row["text"])]]
        return json.dumps({"id": number, "messages": messages})

    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(logged(*own) for own in enumerate(world.log[:15])))
    return path


def shrink(log, server, out, **options):
    return promptshear.shrink(log, MODEL, base_url=server.url, out=out, concurrency=1, **options)


def test_the_command_returns_the_users_syntax_evidence_and_tests(cli, world, server, log, tmp_path):
    (tmp_path / "system.md").write_text(HEAD + world.prompt)
    arguments = ["--model", MODEL, "--base-url", server.url, "--price", "input=1,output=2"]
    ended = cli("shrink", log, "--system", "system.md", *arguments, "--out", "run")
    assert ended.status == 0 and "Recommended: best" in ended.out, ended.err
    result = promptshear.load("run").result
    assert result.best.prompt.startswith(HEAD) and not world.lost(result.best.prompt)
    assert result.best.length < 0.7 * result.start.length
    assert result.spent.tokens == server.billed_tokens
    assert any("Bo <b> today" in own.body["messages"][0]["content"] for own in server.requests)
    [trial] = result.coverage.with_status("needed")[0].trials
    assert trial.before != trial.after and result.coverage.saving.calls_to_repay > 0
    page = (tmp_path / "run/report.html").read_text()
    assert trial.input in page and "promptshear shrink" in page
    assert trial.input not in promptshear.write_report("run", rows=False).read_text()

    (tmp_path / "tests.jsonl").write_text(cli("export", "run", "--format", "tests").out)
    assert "model-written" in (tmp_path / "tests.jsonl").read_text()
    assert promptshear.evaluate("tests.jsonl", run="run").score == 1
    tests = json.loads(promptshear.export("run", "promptfoo"))["tests"]
    assert {test.get("description") for test in tests} == {None, "model-written"}
    assert len(cli("predict", "run", log, "--json").out.splitlines()) == 15


def test_a_stopped_run_resumes_and_a_small_budget_holds(world, server, log, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        shrink(log, server, tmp_path / "run", budget="30k-tokens", callback=Stopper(12))
    first = promptshear.resume(tmp_path / "run")
    assert server.billed_tokens == first.spent.tokens <= 30_000
    assert first.coverage.with_status("untested") and first.coverage.held_out
    assert findings(promptshear.resume(tmp_path / "run")) == findings(first)
    more = promptshear.resume(tmp_path / "run", budget="200k-tokens")
    assert more.best.length < first.best.length and not world.lost(more.best.prompt)


def test_a_change_on_held_out_rows_recommends_the_start(world, server, log, tmp_path):
    held = shrink(log, server, tmp_path / "first", budget="200k-tokens").coverage.held_out[0].input

    def answer(messages):
        is_cut = messages[0]["role"] == "system" and world.prompt not in messages[0]["content"]
        return "No." if is_cut and messages[-1]["content"] == held else world.answer(messages)

    server.answer = answer
    result = shrink(log, server, tmp_path / "second", budget="200k-tokens")
    assert result.recommended == "start" and result.best.length < result.start.length
    assert promptshear.export(tmp_path / "second").strip() == result.start.prompt


def test_the_counts_reach_the_result_and_the_report(server, log, world, tmp_path, monkeypatch):
    counts = {
        1: Obedience(inputs=84, lost=9, gained=4, doubtful=True),
        2: Obedience(inputs=60, lost=1, gained=2, doubtful=False),
    }
    monkeypatch.setattr(Adherence, "obedience", counts)
    monkeypatch.setattr(Adherence, "flipped_fields", (7, 190))
    shrink(log, server, tmp_path / "run", system=HEAD + world.prompt)
    result = promptshear.load(tmp_path / "run").result
    passages = result.coverage.passages
    assert {n: own.obedience for n, own in enumerate(passages) if own.obedience} == counts
    [doubt] = [note for note in result.notes if "missed a rule" in note]
    assert "9 of 84" in doubt and passages[1].text[:30] in doubt
    page = (tmp_path / "run/report.html").read_text()
    assert "original on 1, and only under best on 2" in page and "7 of the 190 inputs" in page


def test_a_local_model_runs_within_its_budget(tiny_chat, tmp_path):
    rows = [{"text": row["text"]} for row in reviews(5)]
    options = {
        "system": "Be kind. Be kind. We love films.",
        "budget": "15k-tokens",
        "max_tokens": 4,
    }
    result = promptshear.shrink(rows, tiny_chat, out=tmp_path / "run", **options)
    assert result.spent.tokens <= 15_000 and result.coverage.held_out
    assert "We love films." in result.best.prompt


def test_a_budget_too_small_for_the_count_of_rules_is_refused(tiny_chat, tmp_path):
    rows = [{"text": row["text"]} for row in reviews(5)]
    system = " ".join(f"Never mention aisle {number}." for number in range(20))
    with pytest.raises(UsageError, match="cannot pay for the checks"):
        promptshear.shrink(
            rows, tiny_chat, out=tmp_path / "run", system=system, budget="15k-tokens", max_tokens=4
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "--system"), ({"system": "Hi there.", "shots": 2}, "no option 'shots'")],
)
def test_mistakes_are_named(options, message, server, tmp_path):
    with pytest.raises(UsageError, match=message):
        shrink([{"text": "Hi"}], server, tmp_path / "run", **options)


def test_optimize_drops_proven_filler_and_keeps_rules_that_no_row_exercises(world, tmp_path):
    def answer(messages):
        text = messages[-1]["content"]
        if messages[0]["role"] == "system" and " was " in text:
            return "positive" if "fun" in text else "negative"
        return world.answer(messages)

    with fake_server(answer, flavour="text") as server:
        options = {"base_url": server.url, "system": world.prompt, "budget": "60k-tokens"}
        result = promptshear.optimize(reviews(8), MODEL, out=tmp_path / "run", **options)
    assert not world.lost(result.best.prompt) and result.best.length < result.start.length
