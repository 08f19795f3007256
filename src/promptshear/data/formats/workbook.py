"""Excel workbooks."""

from pathlib import Path

from promptshear.data.formats.grid import grid_records
from promptshear.data.formats.records import Records
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted


def workbook_records(path: Path) -> Records:
    import fastexcel

    try:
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
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise UsageError(
            f"Cannot read {path} as a workbook ({cause}). Save it again without a password, "
            "or as CSV."
        ) from None
    records = grid_records(frame.iter_rows(), str(path))
    if others := [other.name for other in used if other is not sheet]:
        note = f"Read the sheet {quoted(sheet.name)} of {path}, and not {listed(others)}."
        return records._replace(notes=(note, *records.notes))
    return records
