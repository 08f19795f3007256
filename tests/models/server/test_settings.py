import pytest

from promptshear.models.base import Usage
from promptshear.models.server.settings import Prices, ServerSettings

PRICES = Prices(input=1, output=4, cached_input=0.1)


def test_cost_prices_fresh_cached_and_output_tokens_apart():
    usage = Usage(tokens=1_600_000, output_tokens=100_000, cached_tokens=1_000_000)
    assert PRICES.cost(usage) == pytest.approx(0.5 + 0.1 + 0.4)
    assert Prices(input=1, output=4).cost(usage) == pytest.approx(1.5 + 0.4)


def test_pruning_below_the_cache_threshold_can_raise_the_bill():
    assert PRICES.per_thousand_calls(1200, 0, 0) == pytest.approx((1.2, 0.12))
    assert PRICES.per_thousand_calls(600, 0, 0) == pytest.approx((0.6, 0.6))


@pytest.mark.parametrize(
    ("host", "local"),
    [
        ("localhost:8000", True),
        ("127.0.0.1", True),
        ("[::1]:80", True),
        ("127.0.0.1.example.com", False),
        ("192.0.2.1", False),
    ],
)
def test_only_loopback_is_local(host, local):
    assert ServerSettings(base_url=f"http://{host}/v1").is_local == local


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"base_url": "localhost:8000"}, "must look like"),
        ({"base_url": "http://me:s3cret/v1"}, "must look like"),
        ({"base_url": "http://me:s3cret@localhost/v1"}, "--api-key-env"),
        ({"base_url": "http://localhost/v1?key=s3cret"}, "--api-key-env"),
        ({"api_key_env": "sk-s3cret"}, "not the key"),
        ({"options": {"api_key": "s3cret"}}, "--api-key-env"),
        ({"options": {"n": 4}}, "Drop that"),
    ],
)
def test_bad_settings_are_refused_without_being_repeated(fields, advice):
    with pytest.raises(ValueError, match=advice) as caught:
        ServerSettings(**{"base_url": "http://localhost/v1", **fields})
    assert "s3cret" not in str(caught.value)
