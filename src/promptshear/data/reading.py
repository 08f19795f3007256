"""Read rows from a file, a frame, a data set or any iterable of dicts."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from promptshear.data.assembly import assemble
from promptshear.data.formats import frames, hub
from promptshear.data.formats.delimited import delimited_records
from promptshear.data.formats.fasttext import fasttext_records, is_fasttext
from promptshear.data.formats.json_text import column_records, json_records
from promptshear.data.formats.records import Records
from promptshear.data.formats.workbook import workbook_records
from promptshear.data.formats.yaml_text import yaml_records
from promptshear.data.table import Table, loose
from promptshear.data.text import TextFile, explaining_failures
from promptshear.errors import UsageError

# Any stands for frames and data sets, whose libraries need not be installed.
type Source = str | PathLike[str] | Iterable[Mapping[str, Any]] | Any

_UNNAMED = "the data"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Source, encoding: str | None = None, named: Iterable[str] = ()) -> Table:
    """Every row of a source, with every cell as text.

    `named` holds the columns that the user asked for. No format's reader takes those apart.

    >>> read_table([{"text": "Fine", "stars": 4.0}]).rows
    [{'text': 'Fine', 'stars': '4'}]
    """
    [table] = stream_table(source, sys.maxsize, encoding=encoding, named=named)
    return table


def stream_table(
    source: Source,
    size: int = 1000,
    aligned: bool = False,
    encoding: str | None = None,
    named: Iterable[str] = (),
) -> Iterator[Table]:
    """The rows in order, `size` at a time. A piece has the columns met so far and its own notes.

    With `aligned`, a list or frame keeps its empty rows, since its caller goes by position.
    """
    names = {own for name in map(loose, named) for own in (name, name.partition(".")[0])}
    records, name = read_records(source, encoding, names)
    return assemble(records, name, size, aligned and not isinstance(source, str | PathLike), names)


def read_records(
    source: Source, encoding: str | None = None, named: Collection[str] = ()
) -> tuple[Records, str]:
    """The rows before their cells become text, and the source's name."""
    if not isinstance(source, str | PathLike):
        return _object_records(source), _UNNAMED
    if isinstance(source, str) and source.startswith(hub.PREFIX):
        return hub.named_records(source), source
    path = Path(source).expanduser()
    return _file_records(path, encoding, named), str(path)


def _object_records(source: Any) -> Records:
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "pandas" in libraries and hasattr(source, "itertuples"):
        return frames.pandas_records(source)
    if "polars" in libraries and hasattr(source, "lazy"):
        return frames.polars_records(source)
    if "datasets" in libraries:
        return hub.dataset_records(source, _UNNAMED)
    if isinstance(source, Mapping):
        return column_records(source, _UNNAMED)
    if isinstance(source, Iterable):
        return Records(enumerate(source, 1))
    raise UsageError(
        f"Cannot read rows from {type(source).__name__}. Give a file's path, a list of dicts, "
        "a data frame or a Hugging Face data set."
    )


def _file_records(path: Path, encoding: str | None, named: Collection[str]) -> Records:
    suffix = path.suffix.lower()
    if not path.is_fifo():  # Opening a pipe would block; TextFile refuses it.
        with explaining_failures(path), path.open("rb") as binary:
            signature = binary.read(4)
        if suffix == ".parquet" or signature == b"PAR1":
            return frames.parquet_records(path)
        if suffix == ".xlsx" or signature in _WORKBOOK_SIGNATURES:
            return workbook_records(path, named)
    file = TextFile(path, encoding)
    if signature.startswith(b"```"):
        raise UsageError(f"{path} is wrapped in a Markdown code fence. Remove the ``` lines.")
    is_json = suffix in (".json", ".jsonl", ".ndjson") or signature.startswith((b'{"', b"[{"))
    if is_json:
        records = json_records(file)
    elif suffix in (".yaml", ".yml"):
        records = yaml_records(file)
    elif is_fasttext(file):
        records = fasttext_records(file)
    else:
        records = delimited_records(file, named)
    return records._replace(notes=(*file.notes, *records.notes))
