import pytest

pytest_plugins = ["tests.jobs", "tests.real_servers", "tests.tiny_models"]


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """Keep the list of trusted runs out of the developer's home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
