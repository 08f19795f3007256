import gc
import os

import pytest

pytest_plugins = ["tests.jobs", "tests.real_servers", "tests.tiny_models"]

# These start first, so that no process is left running one alone at the end.
_SLOWEST = ["test_real_model", "test_released", "test_cluster", "test_architectures", "test_docs"]
_SLOWEST += ["test_from_outside", "test_promptfoo", "test_readable_edits", "test_installed"]

if "PYTEST_XDIST_WORKER" in os.environ:  # Each process has one core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# By default, a fifth of the time goes on collecting garbage among large libraries' objects.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    gc.freeze()
    if "PYTEST_XDIST_WORKER" in os.environ:
        places = {name: place - len(_SLOWEST) for place, name in enumerate(_SLOWEST)}
        items.sort(key=lambda item: places.get(item.path.stem, 0))


def pytest_sessionfinish():
    gc.unfreeze()  # Triton reports objects that are still frozen at exit as leaks.


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """Keep the list of trusted runs out of the developer's home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(autouse=True, scope="module")
def collected():
    """Full collections are rare here, and models and sockets must not pile up."""
    yield
    gc.collect()
