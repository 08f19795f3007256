"""A run folder of each released format opens, whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import promptshear
from promptshear.api import export
from promptshear.errors import UsageError
from promptshear.prompts.template import Part, Prompt
from promptshear.results.result import FORMAT
from promptshear.storage import migrations
from promptshear.storage.documents import read_spec


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")


def test_format_1_opens_without_loss_or_a_call(folder):
    saved = json.loads((folder / "result.json").read_text())
    result = promptshear.load(folder).result
    assert saved.pop("format") == 1 and {*saved.pop("notes")} < {*result.notes}
    assert_holds(result.model_dump(mode="json"), saved)
    assert (result.start.test.score, result.best.test.score, result.tuned.test.score) == (0.5, 1, 1)
    assert export(folder) == (folder / "prompt.txt").read_text()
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


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def tables(folder):
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        return [*database.execute("PRAGMA user_version"), *database.iterdump()]


def change(folder, statement):
    with closing(sqlite3.connect(folder / "run.sqlite")) as database, database:
        database.execute(statement)


def test_a_result_passed_on_alone_opens(folder):
    (folder / "run.sqlite").unlink()
    result = promptshear.load(folder).result
    assert (result.format, result.version, result.recommended) == (FORMAT, "0.2.0", "tuned")
    assert promptshear.write_report(folder).is_file()


def test_a_refused_out_folder_is_left_in_its_format(folder):
    before = contents(folder)
    with pytest.raises(UsageError, match="already holds a run"):
        promptshear.optimize([], "any", out=folder)
    assert contents(folder) == before


def test_migrating_keeps_every_answer_and_step(folder):
    def kept():
        with closing(sqlite3.connect(folder / "run.sqlite")) as database:
            return [
                database.execute(f"SELECT {columns} ORDER BY 1, 2").fetchall()
                for columns in (
                    "key, numbers, text, finished FROM answers",
                    "* FROM steps",
                    "* FROM documents WHERE name NOT IN ('spec', 'result 0')",
                )
            ]

    before = kept()
    promptshear.resume(folder)
    assert tables(folder)[0] == (FORMAT,) and kept() == before and all(before)


def test_a_migration_that_fails_midway_changes_nothing(folder, monkeypatch):
    before = tables(folder)
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "NEW_COLUMNS", (*migrations.NEW_COLUMNS, "SELECT nothing()"))
        with pytest.raises(UsageError, match="Cannot use"):
            promptshear.resume(folder)
    assert tables(folder) == before
    assert promptshear.resume(folder).tuned


@pytest.mark.parametrize("name", ["spec", "budgets", "result 0"])
@pytest.mark.parametrize("text", ["{", "null", '{"settings": 1}'])
def test_a_damaged_store_is_named_and_left_alone(folder, name, text):
    change(folder, f"UPDATE documents SET json = '{text}' WHERE name = '{name}'")
    before = tables(folder)
    with pytest.raises(UsageError, match=r"run\.sqlite is damaged"):
        promptshear.resume(folder)
    assert tables(folder) == before


@pytest.mark.parametrize("damage", [{"model": None}, {"settings": {}}, {"tuned": 3}, {"start": {}}])
def test_a_damaged_result_is_named_and_written_again(folder, damage):
    path = folder / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(UsageError, match=r"result\.json is damaged"):
        promptshear.load(folder)
    assert promptshear.resume(folder) == promptshear.load(folder).result


@pytest.mark.parametrize(
    ("verdict", "proven"),
    [("better", True), ("no worse", True), ("inconclusive", False), ("worse", False)],
)
def test_the_earlier_default_stands_and_is_proven_only_by_its_own_test(folder, verdict, proven):
    saved = json.loads((folder / "result.json").read_text())
    saved["tuned"]["change"] |= {"verdict": verdict, "rows_needed": None}
    result = migrations.migrated_result(saved)
    assert (result.recommended, result.proven) == ("tuned", proven)
    assert "default of this earlier run" in result.reason and verdict in result.reason


def test_a_setting_that_the_method_has_lost_becomes_a_note(folder):
    saved = json.loads((folder / "result.json").read_text())
    saved["settings"] |= {"method": "auto", "set": {"length-cost": 1, "retired": False}}
    result = migrations.migrated_result(saved)
    assert result.settings.set == {"length-cost": 1}
    assert any("--set retired=false" in note for note in result.notes)


def interrupt(folder):
    change(folder, "DELETE FROM documents WHERE name = 'result 0'")
    (folder / "result.json").unlink()


@pytest.mark.parametrize(
    "source",
    [
        "Rate review. <keep>Use one word.</keep>\n\n{text}\nMood:",
        "Use one word. Always grumble. <keep>Use one word.</keep>\n\nReview: {text}\nMood:",
        '{"a": {other}} é\r\n<keep>Use one word.</keep>{text}\n',
    ],
)
def test_frozen_text_and_placeholders_are_found_again(folder, source):
    prompt = Prompt.parse(source, ["text"])
    interrupt(folder)
    (folder / "prompt.txt").write_bytes(prompt.text.encode() + b"\n")
    assert tuple(read_spec(folder).warm_start.parts) == prompt.parts


@pytest.mark.parametrize(
    "content", [None, "link", b"", b"\xff\n", b"Use one word.\n", b"Unfrozen {text}\n"]
)
def test_a_prompt_file_that_cannot_serve_gives_way_to_the_start(folder, tmp_path, content):
    interrupt(folder)
    path = folder / "prompt.txt"
    path.rename(tmp_path / "elsewhere.txt")
    if content == "link":
        path.symlink_to(tmp_path / "elsewhere.txt")
    elif content is not None:
        path.write_bytes(content)
    spec = read_spec(folder)
    assert spec.warm_start.parts == spec.start


def test_a_pruned_demonstration_is_found_again(folder):
    spec = read_spec(folder)
    table = [{"text": f"it was w{n:02} x{n:02} y{n:02}", "label": "negative"} for n in range(40)]
    rows = spec.rows.model_copy(update={"table": table, "search": list(range(40))})
    settings = spec.settings.model_copy(update={"method": "auto"})
    spec = spec.model_copy(update={"rows": rows, "settings": settings})
    text = "Say how it felt. Use one word.\n\nit y38\nMood: negative\n\nReview: {text}\nMood:"
    marked = [part for part in migrations.recovered(text, spec).parts if part.row is not None]
    assert marked == [Part("it y38\nMood: negative", row=38)]
