"""The lookup alone: no test here opens a connection."""

import socket
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from promptshear.config.budget import Budget
from promptshear.config.settings import Settings
from promptshear.models.server.prices import listed_prices
from promptshear.models.server.settings import Dialect, Prices, ServerSettings
from promptshear.prepare.backends import Backend, price_notes
from promptshear.prepare.planning import Planner
from promptshear.prepare.request import prepare
from tests.jobs import PROMPT, reviews

OPENAI = "https://api.openai.com/v1"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for owner, name in ((socket.socket, "connect"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("It went online."))


def listed(name, url):
    return listed_prices(name, ServerSettings(base_url=url))


def test_a_known_model_has_its_providers_prices():
    assert listed("gpt-4o-mini", OPENAI) == Prices(input=0.15, output=0.6, cached_input=0.075)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("claude-sonnet-4-5", "https://api.anthropic.com/v1"),
        ("gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("gpt-4o", "https://team.openai.azure.com/openai/v1"),
        ("deepseek-chat", "https://api.deepseek.com/v1"),
        ("moonshot-v1-8k", "https://api.moonshot.ai/v1"),
    ],
)
def test_the_price_is_the_highest_that_the_library_charges_in_a_day(name, url):
    prices, usage = listed(name, url), Usage(input_tokens=1000, output_tokens=100)
    hours = [datetime.now(UTC).replace(hour=hour) for hour in range(24)]
    bills = [
        calc_price(usage, name, provider_api_url=url, genai_request_timestamp=h) for h in hours
    ]
    most = float(max(bill.total_price for bill in bills))
    assert (1000 * prices.input + 100 * prices.output) / 1e6 == pytest.approx(most)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("gpt-4o-mini", "http://localhost:8000/v1"),
        ("gpt-4o-mini", "https://llm.example.org/v1"),
        ("gpt-4o-mini", "https://api.openai.com.example.org/v1"),
        ("gpt-4o-mini", "https://example.org/https://api.openai.com/v1"),
        ("moonshot-v1-8k", "https://api.moonshot.example.org/v1"),
        ("moonshotai/Kimi-K3", "https://team--vllm.modal.run/v1"),
        ("no-such-model", OPENAI),
    ],
)
def test_a_name_alone_gives_no_price(name, url):
    assert listed(name, url) is None


def test_given_prices_come_first_and_then_those_that_the_run_began_with():
    given, kept = Prices(input=1, output=1), Prices(input=2, output=2)
    for own, expected in ((given, given), (None, kept)):
        server = ServerSettings(base_url=OPENAI, prices=own)
        assert Backend.open("gpt-4o-mini", server, Dialect(prices=kept)).server.prices == expected


def test_a_budget_in_money_needs_no_price():
    settings = Settings(model="gpt-4o-mini", base_url=OPENAI, prompt=PROMPT)
    job = prepare(reviews(), None, None, settings)
    estimate = Planner(job).estimate("2usd")
    assert (estimate.budget, estimate.usd) == (str(Budget.parse("2usd")), pytest.approx(2))
    [note] = price_notes(job.backends, settings)
    assert "0.15 USD" in note
