import pytest

from promptshear.data.answer_lists import label_separator
from promptshear.data.columns import Columns
from promptshear.data.labels import check_trainable, clean_labels
from promptshear.data.limits import MAX_CLASSES
from promptshear.data.reading import read_table
from promptshear.data.unusable import usable_rows
from promptshear.errors import UsageError

COLUMNS = Columns(("text",), "label")
TRAINING = {"classify": True, "training": True}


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


def test_a_list_of_one_label_is_that_label():
    assert clean_labels(table([["a"], "a", "['b']"]), COLUMNS)[1] == ("a", "b")


@pytest.mark.parametrize(
    ("labels", "message"),
    [("aaa", "only one class, 'a'"), (range(MAX_CLASSES + 1), "1,001 classes")],
)
def test_untrainable_classes_are_refused(labels, message):
    with pytest.raises(UsageError, match=message):
        check_trainable(table(labels), COLUMNS)


def test_every_unusable_row_is_set_aside_and_named_at_once():
    labels = [*"ab" * 10, " ", "a", "N/A", "n/a", "wet", "b"]
    rows = usable_rows(table(labels, [*range(21), "", 22, 23, 24, 0]), COLUMNS, **TRAINING)
    assert rows.numbers == list(range(2, 21))
    assert rows.notes == (
        "Set aside 7 of 26 rows in the data. Rows 1 ('a'), 26 ('b') have the same input as a row "
        "with another label. Row 21 has no label in 'label'. Row 22 has no input in 'text'. Rows "
        "23 ('N/A'), 24 ('n/a') have a marker of a missing label. Row 25 ('wet') has a label that "
        "no other row has.",
    )


@pytest.mark.parametrize(
    ("marker", "count", "offered", "kept"),
    [
        ("N/A", 2, "", 0),
        ("N/A", 6, "", 6),
        ("N/A", 2, "Say a, b or N/A.", 2),
        ("?", 2, "Which ?", 0),
    ],
)
def test_a_marker_is_a_class_where_it_is_common_or_offered(marker, count, offered, kept):
    rows = usable_rows(table([*"ab" * 10, *[marker] * count]), COLUMNS, offered=offered, **TRAINING)
    assert len(rows.rows) == 20 + kept


def test_most_copies_decide_a_conflict():
    rows = usable_rows(table("aabbb", "xxxyz"), COLUMNS, **TRAINING)
    assert rows.numbers == [1, 2, 4, 5]


def test_another_files_unknown_label_is_set_aside():
    rows = usable_rows(table("ABac"), COLUMNS, classify=True, known=["a", "b"])
    assert rows.notes[0].endswith("Row 4 ('c') has a label that is not one of 'a', 'b'.")


@pytest.mark.parametrize(
    ("labels", "message"), [("aabb    ", "4 of 8 .* Check --label"), ("abcd", "--task generate")]
)
def test_many_unusable_rows_mean_a_wrong_column(labels, message):
    with pytest.raises(UsageError, match=message):
        usable_rows(table(labels), COLUMNS, **TRAINING)


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["a;b", "b; a"], ";"),
        (["a", "b", "a|b", "a|b"], "|"),
        (["Toys, Games", "Toys, Games", "Toys"], ""),
        (["1", "5", "1,5", "1,5"], ""),
        (["a", "b", "a, b"], ""),
    ],
)
def test_only_evidence_makes_a_label_a_set(cells, separator):
    assert label_separator(cells) == separator
