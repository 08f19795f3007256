import pytest

import promptshear
from promptshear.config.budget import Budget
from promptshear.errors import UsageError
from tests.jobs import on, reviews


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("2m", "120 seconds"),
        ("0.5s", "0.5 seconds"),
        ("2m-tokens", "2,000,000 tokens"),
        ("300K tokens", "300,000 tokens"),
        ("12,500-tokens", "12,500 tokens"),
        ("500-candidates", "500 candidates"),
        ("0.25usd", "0.25 USD"),
    ],
)
def test_spellings(text, read):
    assert str(Budget.parse(text)) == read


@pytest.mark.parametrize("text", ["", "500", 500, "0s", "-1m", "1,50usd", "0,500usd", "0.2-tokens"])
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(UsageError, match="300k-tokens"):
        Budget.parse(text)


def test_a_time_budget_holds(critic_server, tmp_path):
    critic_server.latency = 0.01
    options = on(critic_server, method="random", budget="1.5s")
    result = promptshear.optimize(reviews(5), out=tmp_path / "run", **options)
    assert result.spent.candidates > 0
    assert result.spent.seconds < 2.5
