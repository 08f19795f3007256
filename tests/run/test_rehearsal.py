import sqlite3
from contextlib import closing

import pytest

import promptshear
from promptshear.loop import rehearsal
from promptshear.models.local.model import LocalModel
from tests.jobs import PROMPT, Stopper, reviews


def stored_answers(folder):
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        return database.execute("SELECT * FROM answers").fetchall()


def test_a_resumed_local_run_stores_the_very_numbers_of_an_unbroken_one(
    tiny_causal, tmp_path, monkeypatch
):
    monkeypatch.setattr(rehearsal, "_LEAST_TOKENS", 2500)
    monkeypatch.setattr(LocalModel, "_tokens_per_minute", lambda *_: 1000)

    def run(name, stopper):
        options = {"prompt": PROMPT, "budget": "7k-tokens", "dtype": "float32"}
        promptshear.optimize(
            reviews(), tiny_causal, out=tmp_path / name, callback=stopper, **options
        )

    run("unbroken", counter := Stopper())
    for stop in (counter.updates // 3, 2 * counter.updates // 3):
        with pytest.raises(KeyboardInterrupt):
            run(f"stopped-{stop}", Stopper(stop))
        resumed = promptshear.resume(tmp_path / f"stopped-{stop}")
        assert stored_answers(resumed.folder) == stored_answers(tmp_path / "unbroken")
