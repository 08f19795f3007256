import csv
import io
import itertools
import json
import subprocess
import sys
import tracemalloc

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from promptshear.data import limits
from promptshear.data.reading import read_table, stream_table
from promptshear.errors import UsageError

ROWS = [
    {"text": "Charged twice, again", "team": "billing"},
    {"text": 'The café mug; "large"', "team": "returns"},
    {"text": "two\nlines", "team": "shipping"},
    {"text": "NA", "team": "null"},
    {"text": "007", "team": "1.50"},
]
GRID = [["text", "team"], *(list(row.values()) for row in ROWS)]


def as_csv(grid, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows(grid)
    return out.getvalue()


CLEAN = as_csv(GRID)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": as_csv(GRID, ";"),
    "tabs": as_csv(GRID, "\t"),
    "separator hint": "sep=;\n" + as_csv(GRID, ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "latin-1": CLEAN.encode("latin-1"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Tickets\n" + CLEAN,
    "padded title": "Tickets,\n,\n" + CLEAN,
    "title with a comma": "Tickets, March\n" + as_csv(GRID, ";"),
    "empty rows": as_csv([[], GRID[0], ["", " "], *GRID[1:], []]),
    "empty columns": as_csv([["", *row, "", ""] for row in GRID]),
    "row numbers": as_csv([[i - 1 if i else "", *row] for i, row in enumerate(GRID)]),
    "spaced header": as_csv([[" text", "team "], *GRID[1:]]),
    "joined files": as_csv([*GRID[:3], GRID[0], *GRID[3:]]),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(saved, form):
    table = read_table(saved(SAVED_FORMS[form]))
    assert (table.columns, table.rows) == (("text", "team"), ROWS)


def test_rows_are_numbered_as_in_a_spreadsheet_and_skips_are_counted(saved):
    path = saved('Tickets\n\ntext,team\n"a\nb",x\n,\nc,y\n\n')
    table = read_table(path)
    assert table.numbers == [4, 6]
    assert table.notes == (
        f"Skipped 1 row above the header of {path}.",
        f"Skipped 2 empty rows in {path}.",
    )


@pytest.mark.parametrize(
    "texts", [["Hello, world", "plain", "a, b, c"], ["Hi, there", "Yes, please"], ["a;b", "c"]]
)
def test_separators_in_a_single_column_are_text(saved, texts):
    assert read_table(saved("\n".join(["text", *texts]))).rows == [{"text": t} for t in texts]


def test_quotation_marks_in_an_unquoted_tsv_are_text(saved):
    table = read_table(saved('text\tlabel\n"Great" film\t1\n"never closed\t0\nok\t1\n', "a.tsv"))
    assert [row["text"] for row in table.rows] == ['"Great" film', '"never closed', "ok"]


def test_a_title_of_several_lines_above_a_short_table(saved):
    table = read_table(saved("Tickets\nExported,1 March\n\nid,text,team\n1,a,b\n2,c,d\n"))
    assert (table.columns, table.numbers) == (("id", "text", "team"), [5, 6])


def test_spaces_after_commas_follow_the_header(saved):
    assert read_table(saved('a, b\nx, "y, z"\n')).rows == [{"a": "x", "b": "y, z"}]
    assert read_table(saved("a,b\nx, y\n")).rows == [{"a": "x", "b": " y"}]


JSON_FORMS = {
    "list": json.dumps(ROWS, indent=2),
    "lines": "\n\n".join(map(json.dumps, ROWS)),
    "wrapped": json.dumps({"version": 1, "data": ROWS}, indent=1),
    "columns": json.dumps(pd.DataFrame(ROWS).to_dict("list")),
    "pandas": pd.DataFrame(ROWS).to_json(),
    "by id": json.dumps({f"row{i}": row for i, row in enumerate(ROWS)}),
}


@pytest.mark.parametrize("name", ["rows.json", "rows.JSONL"])
@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_shapes(saved, form, name):
    assert read_table(saved(JSON_FORMS[form], name)).rows == ROWS


def test_json_values_keep_their_spelling(saved):
    line = r'{"a": 1.50, "b": true, "c": null, "d": {"é": [1.0, "2", false]}, "e": "x\r\ny"}'
    assert read_table(saved(line, "a.jsonl")).rows == [
        {"a": "1.50", "b": "true", "c": "", "d": '{"é": [1.0, "2", false]}', "e": "x\ny"}
    ]


def test_keys_merge_across_rows_and_gaps_are_empty():
    table = read_table([{"text": "a"}, {"Text ": "b", "team": "x"}])
    assert table.rows == [{"text": "a", "team": ""}, {"text": "b", "team": "x"}]


@pytest.mark.parametrize("make", [list, iter, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_objects(make):
    assert read_table(make(ROWS)).rows == ROWS


def test_frame_types_read_as_typed():
    frame = pd.DataFrame({"n": [1, None], "b": [True, False], "s": pd.array([None, 2], "Int64")})
    assert read_table(frame).rows == [
        {"n": "1", "b": "true", "s": ""},
        {"n": "", "b": "false", "s": "2"},
    ]
    assert read_table(pl.DataFrame({"x": [0.1]}, {"x": pl.Float32})).rows == [{"x": "0.1"}]
    assert read_table(pd.DataFrame(ROWS).set_index("text")).rows == ROWS


def test_parquet(tmp_path):
    pl.DataFrame(ROWS).write_parquet(path := tmp_path / "rows[1].parquet")
    assert read_table(path).rows == ROWS


def test_workbook_with_a_cover_sheet_a_title_and_typed_cells(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "rows.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Exported in March")
        sheet = book.add_worksheet("Tickets")
        sheet.write(1, 1, "Tickets")
        for number, row in enumerate([*GRID, [3, True]], 3):
            sheet.write_row(number, 1, row)
    table = read_table(path)
    assert table.rows == [*ROWS, {"text": "3", "team": "true"}]
    assert table.numbers[0] == 5
    assert "'Tickets'" in table.notes[0] and "'About'" in table.notes[0]


def test_hugging_face_data_sets_give_class_names(tmp_path):
    datasets = pytest.importorskip("datasets")
    train = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, 0, -1]})
    train = train.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    splits = datasets.DatasetDict(train=train, test=train.select([1]))
    splits.save_to_disk(folder := tmp_path / "saved")
    train.to_parquet(parquet := tmp_path / "train.parquet")
    for source in (train, train.to_iterable_dataset(), splits, f"hf:{folder}", parquet):
        assert [row["label"] for row in read_table(source).rows] == ["good", "bad", ""]
    assert read_table(f"hf:{folder}:test").rows == [{"text": "b", "label": "bad"}]
    with pytest.raises(UsageError, match="Check the name, the split"):
        read_table(f"hf:{folder}:dev")


def test_a_named_data_set_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(UsageError, match="pip install datasets"):
        read_table("hf:some/name")


REFUSED = {
    "empty.csv": ("", "no rows"),
    "header.csv": ("text,team\n", "no rows"),
    "comma.csv": ("text,team\na,x\nb, c,y\nd,x\n", "Row 3 .* 'y' in column 3"),
    "quote.csv": ('text,team\na,x\n"b,y\nc,x\n', "Row 3 .* unclosed quotation"),
    "twice.csv": ("text,Text\na,b\n", "Two columns .* 'text'"),
    "fence.csv": ("```csv\ntext,team\na,b\n```", "code fence"),
    "binary.csv": (b"a,b\n\0\1\2\n", "NUL"),
    "broken.jsonl": ('{"a": 1}\n{"a": }\n', "Line 2 .* not valid JSON"),
    "values.json": ('["a", "b"]', "Row 1 .* no column names"),
    "splits.json": ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "'train', 'test'"),
    "half.json": (r'[{"a": "\ud83d"}]', "Row 1 .* broken character"),
    "fake.parquet": ("text", "as Parquet"),
    "fake.xlsx": ("text", "as a workbook"),
    "long.csv": ("a,b\nx," + "y" * (limits.MAX_CELL_CHARACTERS + 1), "Row 2 .* limit"),
    "long.json": (json.dumps([{"a": "y" * (limits.MAX_CELL_CHARACTERS + 1)}]), "Row 1 .* limit"),
    "wide.csv": (as_csv([range(limits.MAX_COLUMNS + 1)] * 2), "limit of 2,000 columns"),
    "deep.json": ('[{"a": ' + "[" * 51 + "]" * 51 + "}]", "Row 1 .* nested"),
    "deeper.json": ("[" * 100_000, "nested"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_cause(saved, name):
    content, message = REFUSED[name]
    with pytest.raises(UsageError, match=message):
        read_table(saved(content, name))


def test_what_is_not_a_source_is_refused(tmp_path):
    for source, message in [(tmp_path / "a.csv", "no file"), (tmp_path, "Cannot read"), (3, "int")]:
        with pytest.raises(UsageError, match=message):
            read_table(source)


def test_an_endless_source_streams_in_order():
    pieces = stream_table(({"n": n} for n in itertools.count(1)), size=2)
    assert [piece.numbers for piece in itertools.islice(pieces, 2)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "line"), [("a.csv", "{},b"), ("a.tsv", "{}\tb"), ("a.jsonl", '{{"a": "{}"}}')]
)
def test_streaming_holds_little_of_a_file(saved, name, line):
    path = saved("\n".join(line.format(f"{n} {'x' * 1000}") for n in range(4000)), name)
    tracemalloc.start()
    count = sum(len(piece.rows) for piece in stream_table(path, size=50))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count >= 3999
    assert peak < path.stat().st_size / 4


def test_csv_needs_no_heavy_import(saved):
    code = (
        "import sys; from promptshear.data.reading import read_table; read_table(sys.argv[1]);"
        "print({'polars', 'pandas', 'fastexcel'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, saved(CLEAN)], text=True)
    assert output.strip() == "set()"


CELLS = st.text('ab é,;|\t"\n', min_size=1, max_size=8).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_any_written_csv_reads_back_whole_or_in_pieces(tmp_path_factory, cells, separator):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_bytes(as_csv([("text", "team"), *cells], separator).encode())
    expected = [{"text": text, "team": team} for text, team in cells]
    assert read_table(path).rows == expected
    assert [row for piece in stream_table(path, 2) for row in piece.rows] == expected
