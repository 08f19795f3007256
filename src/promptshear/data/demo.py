"""Model-written support tickets for an online shop, each with the team that should get it."""

from importlib.resources import as_file, files

from promptshear.data.reading import read_table
from promptshear.data.table import Row


def demo_rows() -> list[Row]:
    """400 rows of `text` and `team`: 100 each of account, billing, returns and shipping."""
    with as_file(files("promptshear.data") / "demo.csv") as path:
        return read_table(path).rows
