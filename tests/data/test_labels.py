import pytest

from promptshear.data.columns import Columns
from promptshear.data.labels import check_trainable, clean_labels
from promptshear.data.limits import MAX_CLASSES
from promptshear.data.reading import read_table
from promptshear.errors import UsageError

COLUMNS = Columns(("text",), "label")


def table(labels, texts=None):
    return read_table({"text": list(texts or range(len(labels))), "label": list(labels)})


def test_the_commonest_spelling_wins_and_changes_are_counted():
    cleaned, classes = clean_labels(table(["spam", "Spam ", "Spam", "ham", "HAM."]), COLUMNS)
    assert classes == ("Spam", "ham")
    assert [row["label"] for row in cleaned.rows] == ["Spam"] * 3 + ["ham"] * 2
    assert cleaned.notes == ("Respelt 3 labels in the data, such as 'spam' as 'Spam'.",)


def test_a_tie_goes_to_the_plainest_spelling():
    labels = ["yes.", "yes", "Yes", "\uff59\uff45\uff53", "1.0", "1"]
    assert clean_labels(table(labels), COLUMNS)[1] == ("1", "yes")


def test_distinct_labels_stay_distinct():
    labels = ["1.1", "1.10", "C", "C#", "C++"]
    assert clean_labels(table(labels), COLUMNS)[1] == tuple(labels)


def test_known_classes_decide_the_spelling():
    cleaned, classes = clean_labels(table(["TRUE", "1.0"]), COLUMNS, ["true", "1", "0"])
    assert [row["label"] for row in cleaned.rows] == ["true", "1"]
    assert classes == ("0", "1", "true")
    with pytest.raises(UsageError, match=r"Row 2 .* 'c', which is not one of 'a', 'b'"):
        clean_labels(table("ac"), COLUMNS, ["a", "b"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table("a b "), "Row 2 .* no label in 'label', like 1 later row"),
        (table("aabb", "wx z"), "Row 3 .* no input in 'text'"),
        (table("aaa"), "only one class, 'a'"),
        (table("aabcc"), "Row 3 .* only one labelled 'b'"),
        (table("abcd"), "--task generate"),
        (table("aabb", ["w", "x", "y", "x "]), "Rows 2 and 4 .* 'a' and 'b'"),
        (table(range(MAX_CLASSES + 1)), "1,001 classes"),
    ],
)
def test_untrainable_rows_are_named(rows, message):
    with pytest.raises(UsageError, match=message):
        check_trainable(clean_labels(rows, COLUMNS)[0], COLUMNS)
