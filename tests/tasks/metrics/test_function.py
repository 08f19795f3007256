import sys

import pytest

from promptshear.config.settings import read_metric
from promptshear.errors import RunStoppedError, UsageError
from promptshear.tasks.generation.metrics.base import Case
from promptshear.tasks.generation.metrics.function import UserFunction


@pytest.fixture
def scores(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def scores(source, row=None):
        (tmp_path / "mine.py").write_text(source)
        metric = read_metric(f"{tmp_path / 'mine.py'}:score", {})
        return metric.scores([Case("abc", row or {})], None)

    return scores


def test_it_gets_the_output_and_a_copy_of_the_row_and_cannot_spoil_stdout(scores, capsys):
    row = {"weight": "2"}
    source = "def score(output, row):\n print('hi')\n return len(output) * int(row.pop('weight'))"
    assert scores(source, row) == [6]
    assert row == {"weight": "2"}
    assert tuple(capsys.readouterr()) == ("", "hi\n")


def test_it_can_import_its_neighbours_and_its_main_block_does_not_run(scores, tmp_path):
    (tmp_path / "metric_neighbour.py").write_text("WEIGHT = 0.5")
    source = """
from dataclasses import dataclass
import metric_neighbour
@dataclass
class Grade:
    value: "float"
def score(output, row):
    return Grade(metric_neighbour.WEIGHT).value
if __name__ == "__main__":
    raise SystemExit
"""
    assert scores(source) == [0.5]


@pytest.mark.parametrize(
    ("returned", "grade"),
    [
        (0.5, (0.5, "")),
        ((False, "Too long."), (0, "Too long.")),
        ((1, None), (1, "")),
        ([0, ["Too long.", "Rude."]], (0, "Too long.\nRude.")),
    ],
)
def test_it_may_give_feedback(returned, grade):
    metric = UserFunction.named("own:score", lambda: lambda output, row: returned)
    assert metric.grades([Case("abc", {})], None) == [grade]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("def score(o, r): raise ValueError('no total')", RunStoppedError, "no total.*'abc'"),
        ("def score(o, r): raise SystemExit(3)", RunStoppedError, "SystemExit"),
        ("def score(o, r): pass", RunStoppedError, "returned 'None'"),
        ("def score(o, r): return 'Too long.', 1", RunStoppedError, "number, feedback"),
        ("def score(o, r): return float('nan')", RunStoppedError, "finite"),
        ("def other(o, r): return 1", UsageError, "no function 'score'"),
        ("def score(", UsageError, "SyntaxError"),
    ],
)
def test_a_broken_metric_is_an_error_and_never_a_zero(scores, source, error, message):
    with pytest.raises(error, match=message):
        scores(source)
