import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from promptshear.data.columns import Columns
from promptshear.data.split import hold_out, interleave

COLUMNS = Columns(("text",), "label")


def labelled(labels):
    return [{"text": f"row {n}", "label": label} for n, label in enumerate(labels)]


def test_the_test_rows_are_a_fifth_of_each_class():
    rows = labelled("a" * 70 + "b" * 20 + "c" * 10)
    _, test = hold_out(rows, COLUMNS)
    assert Counter(rows[i]["label"] for i in test) == {"a": 14, "b": 4, "c": 2}


def test_small_classes_and_free_text_still_give_a_fifth():
    assert len(hold_out(labelled(str(n // 2) for n in range(50)), COLUMNS)[1]) == 10
    assert len(hold_out(labelled(map(str, range(50))), COLUMNS, stratify=False)[1]) == 10


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 25), st.sampled_from("abc")), max_size=60))
def test_any_split_is_a_leak_free_partition_whatever_the_order(pairs):
    rows = [{"text": str(text), "label": label} for text, label in pairs]
    search, test = hold_out(rows, COLUMNS)
    held = {rows[i]["text"] for i in test}
    assert sorted(search + test) == list(range(len(rows)))
    assert held.isdisjoint(rows[i]["text"] for i in search)
    assert {rows[i]["label"] for i in search} == {label for _, label in pairs}
    rows.reverse()
    assert {rows[i]["text"] for i in hold_out(rows, COLUMNS)[1]} == held


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 30), max_size=8), st.integers(0, 9))
def test_every_prefix_is_within_one_row_of_the_class_shares(sizes, seed):
    classes = [str(name) for name, size in enumerate(sizes) for _ in range(size)]
    indices = range(100, 100 + len(classes))
    order = interleave(indices, classes, random.Random(seed))
    assert sorted(order) == list(indices)
    seen = Counter()
    for length, index in enumerate(order, 1):
        seen[classes[index - 100]] += 1
        for name, size in enumerate(sizes):
            assert abs(seen[str(name)] - length * size / len(classes)) < 1


def test_the_seed_decides_the_order():
    first, again, other = (interleave(range(20), "ab" * 10, random.Random(s)) for s in (0, 0, 1))
    assert first == again != other
