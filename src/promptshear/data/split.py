"""Divide rows between the search and the test, and put them in a fair order."""

import hashlib
import heapq
import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from promptshear.data.columns import Columns
from promptshear.data.groups import group_numbers, input_key
from promptshear.data.table import Row

_TEST_SHARE = 1 / 5


def hold_out(
    rows: Sequence[Row],
    columns: Columns,
    stratify: bool = True,
    groups: Sequence[int] | None = None,
    share: float = _TEST_SHARE,
) -> tuple[list[int], list[int]]:
    """The indices of the rows that stay, and of the `share` that is held out.

    Rows are chosen by a hash of their inputs, so neither a seed nor their order matters. A group
    stays together (by default, equal inputs do), and every class keeps a row.
    """
    members: defaultdict[int, list[int]] = defaultdict(list)
    for index, number in enumerate(groups or group_numbers(rows, columns, near=False)):
        members[number].append(index)
    twins = {min(input_key(rows[i], columns.inputs) for i in own): own for own in members.values()}
    label = columns.label if stratify else None
    classes = ["" if label is None else row[label] for row in rows]
    strata: defaultdict[str, list[list[int]]] = defaultdict(list)
    for key in sorted(twins, key=_digest):
        strata[min(classes[index] for index in twins[key])].append(twins[key])

    searchable = Counter(classes)
    test: list[int] = []
    rows_seen = 0
    for _, stratum in sorted(strata.items()):
        # A running quota, so that many small classes do not all round down to nothing.
        rows_seen += sum(map(len, stratum))
        quota = max(1, round(rows_seen * share))
        for group in stratum:
            if len(test) + len(group) / 2 >= quota:  # Taking it would get no closer.
                continue
            taken = Counter(classes[index] for index in group)
            if all(searchable[name] > count for name, count in taken.items()):
                searchable.subtract(taken)
                test += group
    return sorted(set(range(len(rows))).difference(test)), sorted(test)


def interleave(indices: Sequence[int], classes: Sequence[str], rng: random.Random) -> list[int]:
    """Shuffle so that, in every prefix, each class is within one row of its share."""
    pools: defaultdict[str, list[int]] = defaultdict(list)
    for index, name in zip(indices, classes, strict=True):
        pools[name].append(index)
    # A class's k-th row has a window of positions that keeps the class within one of its share.
    # Taking the open window that closes first always succeeds (Tijdeman's chairman assignment).
    total = len(indices)
    opening: defaultdict[int, list[tuple[float, float, int]]] = defaultdict(list)
    for pool in pools.values():
        rng.shuffle(pool)
        for rank, index in enumerate(pool):
            closes = (rank + 1) * total / len(pool)
            opening[rank * total // len(pool)].append((closes, rng.random(), index))
    waiting: list[tuple[float, float, int]] = []
    order = []
    for position in range(total):
        for entry in opening.pop(position, ()):
            heapq.heappush(waiting, entry)
        order.append(heapq.heappop(waiting)[-1])
    return order


def _digest(key: tuple[str, ...]) -> bytes:
    return hashlib.sha256(json.dumps(key).encode()).digest()
