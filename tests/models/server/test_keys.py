import logging
import sys
import traceback

import openai
import pytest

from promptshear.errors import PromptshearError, RunStoppedError, UsageError
from promptshear.models.base import Complete
from promptshear.models.server.connection import Connection
from promptshear.models.server.settings import ServerSettings
from tests.fake_server import Fault, fake_server
from tests.models.server.asking import answered, cheerful, numbered, probed

KEY = "sk-own-0123456789"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"ambient-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient-header")
    monkeypatch.setenv("OWN_KEY", KEY)


@pytest.fixture
def unsent(monkeypatch):
    """Requests caught in place of the SDK's transport, so that no socket is opened."""
    build = openai.DefaultHttpxClient
    http = sys.modules[build.__base__.__module__.partition(".")[0]]  # It varies by SDK version.
    requests = []

    def catch(request):
        requests.append(request)
        return http.Response(200, json={"choices": [{}]})

    transport = http.MockTransport(catch)
    monkeypatch.setattr(
        openai,
        "DefaultHttpxClient",
        lambda **options: build(**{**options, "transport": transport, "trust_env": False}),
    )
    return requests


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://other.example/api.openai.com", False),
    ],
)
def test_openai_variables_go_only_to_openai(unsent, url, trusted):
    Connection(ServerSettings(base_url=url)).complete({})
    [request] = unsent
    assert request.headers.get("authorization") == ("Bearer ambient-API_KEY" if trusted else None)
    assert any("ambient" in value for value in request.headers.values()) == trusted


def test_another_host_gets_the_named_key_and_nothing_else(caplog):
    caplog.set_level(logging.DEBUG)
    with fake_server(lambda messages: f"You sent {KEY}", key=KEY) as server:
        model = probed(server, (), api_key_env="OWN_KEY")
        replies, _ = answered(model, numbered(1, Complete(9)))
    assert "ambient" not in repr(server.requests + server.look_ups)
    assert KEY not in repr([replies, model.info, vars(model), caplog.text])


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_a_key_echoed_in_an_error_is_hidden(status):
    with (
        fake_server(lambda messages: Fault(status, f"Bad header: {KEY}")) as server,
        pytest.raises(PromptshearError) as caught,
    ):
        probed(server, api_key_env="OWN_KEY")
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(("value", "path"), [("", ""), ("sk-one\ntwo", ""), (KEY, f"/{KEY}")])
def test_an_unusable_or_exposed_key_is_refused(monkeypatch, value, path):
    monkeypatch.setenv("OWN_KEY", value)
    with pytest.raises(UsageError) as caught:
        Connection(ServerSettings(base_url=f"http://localhost{path}", api_key_env="OWN_KEY"))
    assert "sk-" not in str(caught.value)


def test_redirects_are_not_followed():
    with fake_server(cheerful) as other:
        moved = Fault(307, headers={"location": f"{other.url}/chat/completions"})
        with (
            fake_server(lambda messages: moved) as server,
            pytest.raises(RunStoppedError, match="redirect"),
        ):
            probed(server)
    assert other.requests == []


def test_loopback_bypasses_proxies_and_the_sdks_own_address(monkeypatch):
    with fake_server(cheerful) as other, fake_server(cheerful) as server:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        probed(server)
    assert server.requests
    assert other.requests + other.look_ups == []
