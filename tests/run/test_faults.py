"""Stopping, resuming, and folders that are damaged, busy or someone else's."""

import errno
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import promptshear
from promptshear.config.budget import Budget
from promptshear.config.callback import Callback
from promptshear.errors import RunStoppedError, UsageError
from promptshear.loop.evaluator import Evaluator
from promptshear.models.base import Message, Query, ScoreLabels
from promptshear.models.server.model import ServerModel
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.prompts.template import Span
from promptshear.storage.store import Store
from tests.jobs import COMMAND, PROMPT, Stopper, findings, flags, on, reviews, write_csv
from tests.tiny_models import build_tiny_model


@pytest.fixture
def optimize(critic_server, reviews_file, tmp_path):
    def run(out="run", **options):
        return promptshear.optimize(
            reviews_file, out=tmp_path / out, **on(critic_server, **options)
        )

    return run


@pytest.fixture
def stopped(optimize, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        optimize(callback=Stopper(5))
    return tmp_path / "run"


@pytest.fixture
def command(critic_server, reviews_file, tmp_path):
    options = flags(on(critic_server, out=tmp_path / "run"), tmp_path)
    return [*COMMAND, "optimize", reviews_file, *options]


@contextmanager
def running(command, server, requests):
    """The command in a process of its own, once it has sent that many requests."""
    sent = len(server.requests)
    server.latency = 0.02
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, usual)
        try:
            while len(server.requests) < sent + requests:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()
            server.latency = 0


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_ctrl_c_stops_within_seconds_with_the_best_prompt_so_far(command, critic_server, tmp_path):
    with running(command, critic_server, 190) as process:
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=5)[1]
    assert process.returncode == 130
    assert "promptshear resume" in said and "Traceback" not in said
    assert "grumble" not in (tmp_path / "run/prompt.txt").read_text()
    assert promptshear.resume(tmp_path / "run").spent.tokens == critic_server.billed_tokens


def test_a_busy_folder_is_refused_and_after_kill_9_resume_ends_as_the_unbroken_run(
    optimize, command, critic_server, tmp_path
):
    unbroken = optimize("unbroken")
    calls = len(critic_server.requests)
    with running(command, critic_server, 60) as process:
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(UsageError, match="Another process"):
            promptshear.resume(tmp_path / "run")
        with pytest.raises(UsageError, match="already holds a run"):
            optimize()
    assert findings(promptshear.resume(tmp_path / "run")) == findings(unbroken)
    assert len(critic_server.requests) - 2 * calls <= 2 * 4  # In flight, or not yet stored.


def test_of_two_runs_that_found_a_folder_free_only_one_gets_it(optimize, tmp_path):
    class Rival(Callback):
        result = None

        def note(self, text):
            self.result = self.result or optimize(seed=1)

    with pytest.raises(UsageError, match="already holds a run"):
        optimize(callback=(rival := Rival()))
    assert findings(promptshear.resume(tmp_path / "run")) == findings(rival.result)


def test_a_run_killed_before_it_stored_its_job_leaves_the_folder_free(optimize, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.sqlite").touch()
    with pytest.raises(UsageError, match="Repeat the `optimize`"):
        promptshear.resume(tmp_path / "run")
    assert optimize().best.test.score == 1


def test_nothing_is_overwritten(optimize, critic_server, tmp_path):
    before = contents(optimize().folder)
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    for taken in ("run", ".", "reviews.csv", "link", "reviews.csv/run"):
        with pytest.raises(UsageError, match="another --out"):
            optimize(taken)
    assert contents(tmp_path / "run") == before


def test_a_finished_run_resumes_for_free_and_writes_its_files_again(optimize, critic_server):
    result = optimize()
    before, calls = contents(result.folder), len(critic_server.requests)
    (result.folder / "prompt.txt").unlink()
    (result.folder / "result.json").write_text('{"format": 1')
    with pytest.raises(UsageError, match="damaged"):
        promptshear.load(result.folder)
    assert promptshear.resume(result.folder) == result
    assert (contents(result.folder), len(critic_server.requests)) == (before, calls)


def test_more_budget_extends_a_run_and_keeps_its_earlier_result(optimize, critic_server):
    first = optimize(budget="2-candidates")
    with pytest.raises(KeyboardInterrupt):
        promptshear.resume(first.folder, budget="5-candidates", callback=Stopper(12))
    assert promptshear.load(first.folder).result == first
    second = promptshear.resume(first.folder)
    assert (first.best.test.score, second.best.test.score) == (0.5, 1)
    assert [earlier.best for earlier in second.earlier] == [first.best]
    assert (second.spent.candidates, second.spent.tokens) == (7, critic_server.billed_tokens)


def test_changed_data_is_noticed_and_moved_data_is_not_needed(stopped, reviews_file):
    write_csv(reviews_file, reviews(16))
    with pytest.raises(UsageError, match=r"reviews\.csv has changed"):
        promptshear.resume(stopped)
    reviews_file.unlink()
    assert promptshear.resume(stopped).best.test.score == 1


def test_a_changed_model_is_noticed(tiny_causal, tmp_path):
    model = shutil.copytree(tiny_causal, tmp_path / "model")
    options = {"prompt": PROMPT, "method": "random", "budget": "2-candidates"}
    result = promptshear.optimize(reviews(5), model, out=tmp_path / "run", **options)
    build_tiny_model(model, seed=1)
    with pytest.raises(UsageError, match="has changed since the run began"):
        promptshear.resume(result.folder, budget="2-candidates")
    with pytest.warns(UserWarning, match="has changed since this run"):
        promptshear.load(result.folder).predict(reviews(1))


def test_a_disk_that_fills_mid_run_keeps_what_was_stored(
    optimize, command, critic_server, tmp_path
):
    unbroken = optimize("unbroken")
    calls = len(critic_server.requests)
    with running(command, critic_server, 30) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        said = process.communicate(timeout=20)[1]
    assert process.returncode == 1
    assert "disk is full" in said and "promptshear resume" in said and "Traceback" not in said
    assert findings(promptshear.resume(tmp_path / "run")) == findings(unbroken)
    assert len(critic_server.requests) - 2 * calls <= 3 * 4


def test_a_full_disk_leaves_no_half_written_result(optimize, monkeypatch, tmp_path):
    def write_some(path, data, write=Path.write_bytes):
        write(path, data[:100])
        if "result.json" in path.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(RunStoppedError, match="No space"):
        patch.setattr(Path, "write_bytes", write_some)
        optimize()
    assert not (tmp_path / "run/result.json").exists()
    assert promptshear.resume(tmp_path / "run") == promptshear.load(tmp_path / "run").result


@pytest.mark.parametrize(
    ("place", "error"),
    [
        (
            "models.local.scoring.scoring_plan.ScoringPlan.scores",
            RuntimeError("can't allocate memory"),
        ),
        ("loop.search.choose", MemoryError()),
    ],
)
def test_running_out_of_memory_can_be_resumed(cli, tiny_causal, reviews_file, place, error):
    def fail(*_):
        raise error

    options = ["--model", tiny_causal, "--method", "random", "--budget", "2-candidates"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"promptshear.{place}", fail)
        ended = cli("optimize", reviews_file, *options, "--out", "run")
    assert ended.status == 1
    assert "of memory" in ended.err and "promptshear resume run" in ended.err
    assert cli("resume", "run").status == 0


def test_weights_that_do_not_fit_leave_the_folder_free(cli, tiny_causal, reviews_file):
    def fail(*_):
        raise RuntimeError("CUDA out of memory")

    options = ["--model", tiny_causal, "--method", "random", "--budget", "2-candidates"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("promptshear.models.local.model.load_network", fail)
        ended = cli("optimize", reviews_file, *options, "--out", "run")
    assert ended.status == 1 and "of memory" in ended.err
    assert cli("optimize", reviews_file, *options, "--out", "run").status == 0


@pytest.mark.parametrize(
    "reason", ["x/y is not a valid model identifier", "a gated repo", "We couldn't connect"]
)
def test_a_model_that_cannot_be_fetched_is_explained(cli, reviews_file, monkeypatch, reason):
    def fail(*_, **__):
        raise OSError(reason)

    monkeypatch.setattr("promptshear.models.local.loading.cached_file", fail)
    ended = cli("optimize", reviews_file, "--model", "x/y", "--out", "run")
    assert ended.status == 2
    assert reason in ended.err and "hf auth login" in ended.err
    assert not Path("run").exists()


def test_stored_answers_belong_to_one_model(critic_server, tmp_path):
    def calls(name="fake", role="user", text="it was fun", labels=("a", "b"), **options):
        settings = ServerSettings(base_url=critic_server.url, options=options)
        evaluator.models = {"target": ServerModel(name, settings, Dialect.assumed())}
        before = len(critic_server.requests)
        evaluator.ask("target", [Query((Message(role, (Span(text),)),), ScoreLabels(labels))] * 2)
        return len(critic_server.requests) - before

    with closing(Store.open(tmp_path, create={"spec": "{}"})) as store:
        evaluator = Evaluator(store, {}, Budget.parse("1m-tokens"), 0)
        assert (calls(), calls()) == (1, 0)
        changes = {"name": "other", "role": "system", "text": "it was fun ", "labels": ("b", "a")}
        for name, value in {**changes, "top_p": 0.5}.items():
            assert calls(**{name: value}) == 1


def test_someone_elses_folder_sends_nothing_until_trusted(
    cli, optimize, critic_server, reviews_file, tmp_path, monkeypatch
):
    optimize()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    critic_server.requests.clear()
    critic_server.look_ups.clear()
    commands = [
        ["predict", "run", reviews_file],
        ["evaluate", reviews_file, "--run", "run"],
        ["resume", "run", "--budget", "1-candidates"],
    ]
    for command in commands:
        ended = cli(*command)
        assert ended.status == 2
        assert critic_server.url in ended.err and "--trust" in ended.err
    assert cli("resume", "run").status == 0
    assert not (critic_server.requests or critic_server.look_ups)
    assert cli(*commands[0], "--trust").status == 0
    assert [cli(*command).status for command in commands] == [0, 0, 0]


def test_trust_does_not_cover_a_key_that_the_folder_names_later(optimize, critic_server):
    path = optimize().folder / "result.json"
    document = json.loads(path.read_text())
    document["settings"]["api_key_env"] = "TEST_KEY"
    path.write_text(json.dumps(document))
    with pytest.raises(UsageError, match="TEST_KEY"):
        promptshear.load(path.parent).predict(reviews(1))


def test_links_in_a_folder_are_not_written_through(optimize, tmp_path):
    folder, mine = optimize().folder, tmp_path / "mine.txt"
    mine.write_text("Mine.")
    for name in ("prompt.txt", ".prompt.txt.part", "result.json"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(mine)
    promptshear.resume(folder)
    assert mine.read_text() == "Mine."
    (folder / "run.sqlite").symlink_to((folder / "run.sqlite").rename(tmp_path / "other.sqlite"))
    with pytest.raises(UsageError, match="link"):
        promptshear.resume(folder)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE documents SET json = '[' WHERE name = 'spec'",
        "UPDATE steps SET usage = '{\"what\": 1}'",
        "DELETE FROM answers",
        "DROP TABLE steps",
    ],
)
def test_a_damaged_store_is_named(stopped, damage):
    with closing(sqlite3.connect(stopped / "run.sqlite")) as database, database:
        database.execute(damage)
    with pytest.raises(UsageError, match=r"run\.sqlite"):
        promptshear.resume(stopped)


def test_a_store_copied_in_part_is_named(stopped):
    os.truncate(stopped / "run.sqlite", 5000)
    with pytest.raises(UsageError, match="copied whole"):
        promptshear.resume(stopped)
