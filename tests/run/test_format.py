"""A run folder of each released format opens, whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import promptshear
from promptshear.errors import UsageError
from promptshear.results.result import FORMAT


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")


def test_format_1_opens_without_loss_or_a_call(folder):
    saved = json.loads((folder / "result.json").read_text())
    result = promptshear.load(folder).result
    assert_holds(result.model_dump(mode="json"), saved)
    assert (result.start.test.score, result.best.test.score, result.tuned.test.score) == (0.5, 1, 1)
    assert promptshear.export(folder) == (folder / "prompt.txt").read_text()
    assert promptshear.resume(folder) == result
    report = (folder / "report.html").read_text()
    assert "3 rows fixed" in report and "most valuable first" in report


def assert_holds(now, saved):
    """Later versions may add fields."""
    if isinstance(saved, dict):
        for name in saved:
            assert_holds(now[name], saved[name])
    elif isinstance(saved, list):
        for pair in zip(now, saved, strict=True):
            assert_holds(*pair)
    else:
        assert now == saved


def test_a_newer_format_is_refused(folder):
    (folder / "result.json").write_text(json.dumps({"format": FORMAT + 1}))
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    for opening in (promptshear.load, promptshear.resume):
        with pytest.raises(UsageError, match="Upgrade promptshear"):
            opening(folder)
