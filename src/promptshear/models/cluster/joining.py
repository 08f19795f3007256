"""Join a Ray cluster, or start one that only this process can use."""

import logging
import os
import secrets
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from huggingface_hub.constants import HF_HOME
from ray._private import ray_constants

from promptshear.errors import RunStoppedError, UsageError


def join(address: str | None) -> None:
    """A cluster that the program has already joined is used as it is."""
    if ray.is_initialized():
        return
    quietly = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        with private_nodes():
            ray.init(address="local", include_dashboard=False, **quietly)
        return
    try:
        ray.init(address=address, **quietly)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise RunStoppedError(
            f"Could not join the Ray cluster at {address}: {str(error).splitlines()[0]}"
        ) from error


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes started within listen on loopback, need a token, and call no outside host."""
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Even with statistics off, Ray asks the clouds' metadata hosts unless its home has this file.
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "promptshear" / "ray"
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "HF_HOME": HF_HOME,
        "XDG_CACHE_HOME": str(home.parents[1]),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name: stay on loopback.
    }
    before, was_enabled = dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER
    try:
        os.environ.update(environment)
        ray_constants.ENABLE_RAY_CLUSTER = False  # Read from the environment once, on import.
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled
        for name in os.environ.keys() - before.keys():  # Ray sets variables of its own, too.
            del os.environ[name]
        os.environ.update(before)


def share_of_each(workers: int, may_grow: bool = False) -> dict[str, int]:
    """One GPU if the cluster has any, and as many cores as let all the workers fit.

    An autoscaler adds nodes only for work that waits, so a cluster that `may_grow` is not refused.
    """
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(any(node.get("GPU") for node in nodes))
    sizes = [(int(n.get("CPU", 0)), int(n.get("GPU", 0)) if gpus else workers) for n in nodes]
    room = 0
    for cores in range(max(cores for cores, _ in sizes), 0, -1):
        if (room := sum(min(own // cores, most) for own, most in sizes)) >= workers:
            return {"num_cpus": cores, "num_gpus": gpus}
    if may_grow:
        return {"num_cpus": 1, "num_gpus": gpus}
    raise UsageError(
        f"Each worker needs {'a GPU' if gpus else 'a core'}, and Ray has room for {room}. Lower "
        "--workers, or name a larger cluster with --ray-address."
    )
