import pytest

from promptshear.data.columns import Columns
from promptshear.data.groups import group_numbers

COLUMNS = Columns(("text",), "label")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Where is order #1000?", "where is  order #77412?", True),
        ("Refund 2,340.50 to AB-1137", "Refund 9 to ZX-20", True),
        ("id 3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab lost", "id 7 lost", True),
        ("订单12345没到", "订单 9 没到", True),
        ("Where is my order?", "Where is my refund?", False),
        ("订单没到", "退款没到", False),
        ("Order 5.Cancel it", "Order 5.Send it", False),
    ],
)
def test_near_copies(one, other, same):
    groups = group_numbers([{"text": text, "label": "a"} for text in (one, other)], COLUMNS)
    assert (groups[0] == groups[1]) == same


def test_a_number_that_changes_the_answer_makes_another_row():
    rows = [{"text": f"{stars} stars", "label": label} for stars, label in ("1a", "5b", "2a")]
    assert group_numbers(rows, COLUMNS) == [0, 1, 0]


def test_groups_and_copies_link_up_and_a_blank_group_links_nothing():
    cells = [("x", "ann"), ("y", "ann"), ("Y", "bo"), ("z", "bo"), ("v", ""), ("w", "")]
    rows = [{"text": text, "label": "a", "user": user} for text, user in cells]
    assert group_numbers(rows, COLUMNS, "user") == [0, 0, 0, 0, 4, 5]
