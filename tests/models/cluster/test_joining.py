"""No node is started here."""

import os

import pytest
from ray._private import ray_constants

from promptshear.models.cluster.joining import private_nodes


def test_private_nodes_puts_the_environment_back_even_after_a_failure(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "made-up")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    before = dict(os.environ)
    with pytest.raises(KeyError), private_nodes():
        assert os.environ["HOME"].startswith(str(tmp_path))
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        assert not ray_constants.ENABLE_RAY_CLUSTER
        os.environ["SET_WITHIN"] = "1"
        raise KeyError
    assert before == os.environ and ray_constants.ENABLE_RAY_CLUSTER
