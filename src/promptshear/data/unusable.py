"""Set aside the few rows that cannot be scored, and refuse a table that has many."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import median

from promptshear.data.columns import Columns
from promptshear.data.groups import input_key
from promptshear.data.labels import class_key
from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.messages import counted, listed, quoted

MOST_SET_ASIDE = 1 / 3  # Of the rows. With more, the column is probably the wrong one.
_MOST_NAMED = 50
_MISSING = {"n/a", "#n/a", "n.a", "na", "<na>", "nan", "null", "\\n", "?", "??", "???", "-", "--"}
_MISSING |= {"#value!", "#ref!", "#name?", "#div/0!"}
_ONE_OFF = "a label that no other row has"


def blank_rows(table: Table, inputs: Sequence[str]) -> dict[int, str]:
    """By place, what each row without an input lacks. A log's variables alone are no input."""
    needed = [name for name in inputs if name in table.schema.inputs] or inputs
    fault = f"no input in {listed(needed)}"
    rows = enumerate(table.rows)
    return {place: fault for place, row in rows if not any(row[name].strip() for name in needed)}


def usable_rows(
    table: Table,
    columns: Columns,
    *,
    classify: bool = False,
    known: Collection[str] = (),
    offered: str = "",
    named: Collection[str] = (),
    training: bool = False,
) -> Table:
    """The table without its unusable rows, which a note names.

    To `classify`, a label must be `known` or, if none are, no marker of a missing value, unless
    the prompt's text has `offered` it or the user `named` it as a class. `training` also rules out
    conflicts and one-off labels.
    """
    label = columns.label
    # By place: what is wrong with the row, and any cell to show.
    faults = {place: (fault, "") for place, fault in blank_rows(table, columns.inputs).items()}
    for place, row in enumerate(table.rows):
        if label and not row[label].strip():
            faults.setdefault(place, (f"no label in {quoted(label)}", ""))
    if label and classify:
        keys = {cell: class_key(cell) for cell in {row[label] for row in table.rows}}
        left = {p: keys[row[label]] for p, row in enumerate(table.rows) if p not in faults}

        def drop(places: Collection[int], fault: str) -> None:
            for place in places:
                faults[place] = fault, table.rows[place][label]
                del left[place]

        def labelled(names: Collection[str]) -> list[int]:
            return [place for place, key in left.items() if key in names]

        if known:
            unknown = set(keys.values()).difference(map(class_key, known))
            drop(labelled(unknown), f"a label that is not one of {listed(list(known))}")
        else:
            markers = _markers(Counter(left.values()), offered, named)
            drop(labelled(markers), "a marker of a missing label")
        if training:
            conflicting = list(_conflicts(table.rows, columns.inputs, left))
            drop(conflicting, "the same input as a row with another label")
            drop(labelled({key for key, n in Counter(left.values()).items() if n == 1}), _ONE_OFF)
    return _without(table, faults) if faults else table


def _markers(sizes: Counter[str], offered: str, named: Collection[str]) -> set[str]:
    """A marker is a class where it is half as common as a usual class, or the prompt offers it."""
    usual = median([size for key, size in sizes.items() if key not in _MISSING] or [0])
    words = {class_key(word) for word in re.findall(r"""[^\s,;:()\[\]"'`*|]+""", offered)}
    words = {word.rstrip("?") for word in words if any(map(str.isalpha, word))}
    words |= {*map(class_key, named), *["-"] * ("+" in sizes)}
    return {key for key in _MISSING - words if 0 < sizes[key] < usual / 2}


def _conflicts(rows: Sequence[Row], inputs: Sequence[str], keys: dict[int, str]) -> Iterator[int]:
    """Copies of one input that do not have the label that most of them have."""
    copies = defaultdict(list)
    for place in keys:
        copies[input_key(rows[place], inputs)].append(place)
    for places in copies.values():
        if places[1:]:
            votes = Counter(keys[place] for place in places)
            yield from (place for place in places if 2 * votes[keys[place]] <= len(places))


def _without(table: Table, faults: dict[int, tuple[str, str]]) -> Table:
    named = defaultdict(list)
    for place, (fault, cell) in sorted(faults.items()):
        named[fault].append(f"{table.numbers[place]}" + (f" ({quoted(cell)})" if cell else ""))
    count = f"{len(faults):,} of {counted(len(table.rows), 'row')} in {table.name}"
    if len(faults) > MOST_SET_ASIDE * len(table.rows):
        free_text = " If the answers are free text, use --task generate." * (_ONE_OFF in named)
        raise UsageError(
            f"Cannot use {count}. {_sentences(named, 5)} Check --label and --input, or correct or "
            f"remove these rows.{free_text}" + "".join(f" {note}" for note in table.notes)
        )
    kept = [place for place in range(len(table.rows)) if place not in faults]
    return replace(
        table,
        rows=[table.rows[place] for place in kept],
        numbers=[table.numbers[place] for place in kept],
        set_aside=(*table.set_aside, *(table.numbers[place] for place in faults)),
        notes=(*table.notes, f"Set aside {count}. {_sentences(named, _MOST_NAMED)}"),
    )


def _sentences(named: dict[str, list[str]], most: int) -> str:
    sentences = []
    for fault, rows in named.items():
        shown = ", ".join(rows[:most]) + f" and {len(rows) - most:,} more" * (len(rows) > most)
        sentences.append(f"Rows {shown} have {fault}." if rows[1:] else f"Row {shown} has {fault}.")
    return " ".join(sentences)
