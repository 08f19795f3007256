from collections import Counter

from promptshear.data.demo import demo_rows


def test_the_demo_is_balanced_distinct_and_short():
    rows = demo_rows()
    teams = ["account", "billing", "returns", "shipping"]
    assert Counter(row["team"] for row in rows) == dict.fromkeys(teams, 100)
    assert len({row["text"].casefold() for row in rows}) == 400
    assert all(6 <= len(row["text"].split()) <= 30 for row in rows)
