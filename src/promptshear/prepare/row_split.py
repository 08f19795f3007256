"""Divide the rows between the search, the choice of its winner, and the test."""

import random
from collections import Counter
from collections.abc import Callable, Sequence

from promptshear.config.settings import Settings
from promptshear.data.columns import Columns
from promptshear.data.groups import group_numbers
from promptshear.data.split import hold_out, interleave
from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.messages import counted, quoted
from promptshear.storage.spec import RowSplit

# More rows than these slow a run down, and hardly narrow an interval.
MOST_SEARCH_ROWS = 2000
MOST_HELD_OUT_ROWS = 2000
# With fewer, the rows taken from the search would be too few to rank its finalists.
_LEAST_GROUPS_TO_SELECT_APART = 240
_SELECTION_SHARE = 0.3
_MOST_SELECTION_ROWS = 500
_LEAST_HELD_SHARE = 0.05  # Of the rows. Groups that allow less are too few to split.


def split_rows(
    data: Table,
    validation: Table | None,
    test: Table | None,
    columns: Columns,
    settings: Settings,
    stratify: bool,
    is_read: Callable[[str], bool],
    most_tested: int = MOST_HELD_OUT_ROWS,
) -> tuple[RowSplit, list[str]]:
    """Also gives notes on what was done. A column is kept if the task or `is_read` needs it."""
    label, seed = columns.label if stratify else None, settings.seed
    tables = [table for table in (data, validation, test) if table]
    rows = [row for table in tables for row in table.rows]
    numbers = [number for table in tables for number in table.numbers]
    notes = [note for table in tables for note in table.notes]
    own = range(len(data.rows))
    extra = range(len(own), len(own) + len(validation.rows if validation else ()))
    given = range(len(own) + len(extra), len(rows))

    def divided(among: Sequence[int], groups: Sequence[int], **share: float) -> list[list[int]]:
        picked = [rows[i] for i in among]
        halves = hold_out(picked, columns, bool(label), [groups[i] for i in among], **share)
        return [[among[i] for i in half] for half in halves]

    def held_out(groups: Sequence[int]) -> tuple[list[int], list[int], list[int]]:
        """The rows to learn from, those to test on, and those of them that are new."""
        usable, held = (list(own), list(given)) if test else divided(own, groups)
        seen = {groups[i] for i in (*usable, *extra)}
        return usable, held, [i for i in held if groups[i] not in seen]

    groups = test_groups = group_numbers(rows, columns, settings.group)
    usable, held, fresh = held_out(groups)
    least = _LEAST_HELD_SHARE * len(given or own)
    if len(fresh) < least:
        count = counted(len(set(groups)), "group")
        groups = group_numbers(rows, columns, settings.group, near=False)
        usable, held, fresh = held_out(groups)
        if settings.group and len(fresh) < least:
            raise UsageError(
                f"By {quoted(settings.group)} the rows form {count}, which are too few to split. "
                "Add rows of other groups, or name another column with --group."
            )
        notes.append(
            f"The rows are near copies of each other and form {count}, which are too few to split. "
            "Near copies lie on both sides of the test, so its scores lean high."
        )
    tested = fresh if test else sorted(_sample(rows, fresh, label, 0, most_tested))
    if len(tested) < len(fresh):
        notes.append(f"Testing on {len(tested):,} of the {len(fresh):,} rows held out.")
    if (distinct := len({test_groups[i] for i in tested})) < len(tested):
        notes.append(
            f"The {len(tested):,} test rows form {counted(distinct, 'group')}, and intervals "
            "count each once."
        )

    searching, selecting = usable, []
    if not extra and len({groups[i] for i in usable}) >= _LEAST_GROUPS_TO_SELECT_APART:
        share = min(_SELECTION_SHARE, _MOST_SELECTION_ROWS / len(usable))
        searching, selecting = divided(usable, groups, share=share)
    search = _sample(rows, searching, label, seed, MOST_SEARCH_ROWS)
    if len(search) < len(searching):
        notes.append(f"Searching on {len(search):,} of {len(searching):,} rows, drawn at random.")
    kept = search + _sample(rows, selecting or extra, label, seed, MOST_SEARCH_ROWS)
    answers = Counter(rows[i][columns.label] for i in (*usable, *extra) if columns.label)
    split = RowSplit(
        table=_needed([rows[i] for i in kept], columns, is_read),
        numbers=[numbers[i] for i in kept],
        groups=[groups[i] for i in kept],
        data_rows=len(search) + len(selecting),
        search=list(range(len(search))),
        validation=list(range(len(search), len(kept))),
        test=_needed([rows[i] for i in tested], columns, is_read),
        test_groups=[test_groups[i] for i in tested],
        commonest=answers.most_common(1)[0][0] if answers else None,
        left_out={"test_duplicates": len(held) - len(fresh)},
    )
    return split, notes


def _sample(
    rows: Sequence[Row], among: Sequence[int], label: str | None, seed: int, most: int
) -> list[int]:
    classes = [rows[index][label] if label else "" for index in among]
    order = interleave(among, classes, random.Random(seed))
    # A class too rare for the sample still gets two rows.
    sizes = Counter(rows[index][label] if label else "" for index in order[:most])
    sample = order[:most]
    for index in order[most:] if label else ():
        if label and sizes[rows[index][label]] < 2:
            sizes[rows[index][label]] += 1
            sample.append(index)
    return sample


def _needed(rows: Sequence[Row], columns: Columns, is_read: Callable[[str], bool]) -> list[Row]:
    """A run folder gets passed around, so it holds no column that the run does not read."""
    names = [*columns.inputs, columns.label]
    return [
        {name: cell for name, cell in row.items() if name in names or is_read(name)} for row in rows
    ]
