"""What every reader returns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Records(NamedTuple):
    rows: Iterable[tuple[int, Any]]  # Numbered as the user sees them; each should be a mapping.
    header: Sequence[Any] = ()  # Where the source names its columns apart from its rows.
    notes: tuple[str, ...] = ()
