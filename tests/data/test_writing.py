import csv
import io

import pytest

from promptshear.data.writing import write_rows
from promptshear.errors import UsageError


def written(rows, format):
    out = io.StringIO()
    write_rows(rows, out, format)
    return out.getvalue()


def read_back(cell):
    return list(csv.reader(io.StringIO(written([{cell: cell}], "csv"))))


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1"])
def test_formulas_are_made_inert_in_cells_and_headers(cell):
    assert read_back(cell) == [[f"'{cell}"]] * 2


@pytest.mark.parametrize("cell", ["-1.5", "+3", "-1e-05", "a=b", 'say "hi",\nthen go'])
def test_numbers_and_text_are_unchanged(cell):
    assert read_back(cell) == [[cell]] * 2


def test_json_lines_are_exact():
    assert written([{"a": "=é"}, {"a": "x\ny"}], "jsonl") == '{"a": "=é"}\n{"a": "x\\ny"}\n'


def test_a_late_column_is_not_dropped_silently():
    with pytest.raises(UsageError, match="add 'b'"):
        written([{"a": "1"}, {"a": "2", "b": "3"}], "csv")
