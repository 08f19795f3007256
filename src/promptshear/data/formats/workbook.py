"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO

from promptshear.data.formats.grid import grid_records
from promptshear.data.formats.records import Records
from promptshear.data.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted

# The address of a cell that has content.
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Z]{1,3})(\d{1,10})[^<>]*(?<!/)>""")


def workbook_records(path: Path, named: Collection[str] = ()) -> Records:
    import fastexcel

    try:
        _check_size(path)
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        ]
        used = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
        if not used:
            return Records(())
        # A cover sheet of notes has one column.
        sheet = next((sheet for sheet in used if sheet.width > 1), used[0])
        frame = sheet.to_polars().fill_null("")
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(
            f"Cannot read {path} as a workbook ({cause}). Save it again without a password, "
            "or as CSV."
        ) from None
    records = grid_records(frame.iter_rows(), str(path), named)
    if others := [other.name for other in used if other is not sheet]:
        note = f"Read the sheet {quoted(sheet.name)} of {path}, and not {listed(others)}."
        return records._replace(notes=(note, *records.notes))
    return records


def _check_size(path: Path) -> None:
    """The reader would abort the process on a sheet that does not fit in memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UsageError(
                f"{path} unzips to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save the "
                "rows as CSV."
            )
        for name in archive.namelist():
            if name.endswith(".xml"):
                with archive.open(name) as member:
                    _check_extent(member, path)


def _check_extent(sheet: IO[bytes], path: Path) -> None:
    letters, height, text = b"A", 0, b""
    while block := sheet.read(1 << 20):
        text = text[-1000:] + block  # A tag may lie across two blocks.
        for column, row in _CELL.findall(text):
            letters = column if (len(column), column) > (len(letters), letters) else letters
            height = max(height, int(row))
        width = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
        if width * height > MAX_SHEET_CELLS:
            raise UsageError(
                f"A sheet of {path} reaches column {letters.decode()} and row {height:,}, past the "
                f"limit of {MAX_SHEET_CELLS:,} cells. Delete any stray cell there, or save the "
                "rows as CSV."
            )
