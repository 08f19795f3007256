import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest

import promptshear
from promptshear.loop import rehearsal
from promptshear.models.base import ReadFeatures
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


def test_the_keys_that_tuned_leaves_on_the_test_rows_are_there_for_the_other_prompts(
    tiny_causal, tmp_path, monkeypatch
):
    monkeypatch.setattr(rehearsal, "_LEAST_TOKENS", 1)
    monkeypatch.setattr(LocalModel, "_tokens_per_minute", lambda *_: 1)
    events, prepare = [], LocalModel.prepare

    def noted(model, queries):
        events.append(type(queries[0].question))
        return prepare(model, queries)

    monkeypatch.setattr(LocalModel, "prepare", noted)
    monkeypatch.setattr(LocalModel, "forget", lambda _: events.append("emptied"))
    options = {"prompt": PROMPT, "method": "readout", "dtype": "float32", "out": tmp_path / "run"}
    promptshear.optimize(reviews(), tiny_causal, test=reviews(5, 100), **options)
    after_tuned = events[len(events) - events[::-1].index(ReadFeatures) :]
    assert after_tuned.index("emptied") == 1


def test_a_phase_s_first_batch_is_repeated_without_the_answers_of_an_earlier_phase():
    model = Mock(info=Mock(tokens_per_minute=1))
    model.prepare().run.return_value = []
    own = rehearsal.Rehearsal(model)
    own.follow({3: "old", 4: "old too", 9: "new", 10: "new too"}, 1, True, False)
    own.catch_up()
    model.prepare.assert_called_with(["new", "new too"])
