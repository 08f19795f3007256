"""pandas and polars frames, and Parquet files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from promptshear.data.formats.hub import with_class_names
from promptshear.data.formats.records import Records
from promptshear.errors import UsageError

_BATCH_ROWS = 20_000


def pandas_records(frame: Any) -> Records:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header = list(frame.columns)
    cells = frame.itertuples(index=False, name=None)
    return Records(enumerate((dict(zip(header, row, strict=True)) for row in cells), 1), header)


def polars_records(frame: Any) -> Records:
    return Records(enumerate(_polars_rows(frame.lazy().collect()), 1))


def parquet_records(path: Path) -> Records:
    return Records(enumerate(_parquet_rows(path), 1))


def _polars_rows(frame: Any) -> Iterator[dict[str, Any]]:
    import polars as pl

    # Widened directly, a 32-bit 0.1 would read 0.10000000149011612.
    widened = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    return frame.with_columns(widened).iter_rows(named=True)


def _parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    import polars as pl

    try:
        # Hugging Face stores classes as numbers, and their names here.
        metadata = json.loads(pl.read_parquet_metadata(path).get("huggingface", "{}"))
        features = metadata.get("info", {}).get("features", {})
        classes = {
            column: feature["names"]
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
        scan = pl.scan_parquet(path, glob=False).select(pl.exclude(r"^__index_level_\d+__$"))
        for start in range(0, scan.select(pl.len()).collect().item(), _BATCH_ROWS):
            batch = scan.slice(start, _BATCH_ROWS).collect()
            yield from with_class_names(_polars_rows(batch), classes)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise UsageError(
            f"Cannot read {path} as Parquet ({error}). Save it again, or as CSV."
        ) from None
