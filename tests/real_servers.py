"""Fixtures that start real llama.cpp and Ollama processes. `.ci/servers` installs them."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import pytest

CONTEXT = 512
ROOT = Path(os.environ.get("PROMPTSHEAR_SERVERS") or Path.home() / ".cache/promptshear-servers")
_MODEL = "smollm2"
_START_SECONDS = 120


class RealServer(NamedTuple):
    url: str
    model: str


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    port = free_port()
    command = [ROOT / "llama.cpp/bin/llama-server", "--model", ROOT / "model.gguf"]
    command += ["--alias", _MODEL, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--ctx-size", CONTEXT, "--parallel", 1, "--threads", 1]
    with _running(command, {}, port, "/health", tmp_path_factory.mktemp("llama")) as server:
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    port = free_port()
    variables = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(ROOT / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
    }
    command = [ROOT / "ollama/bin/ollama", "serve"]
    with _running(command, variables, port, "/", tmp_path_factory.mktemp("ollama")) as server:
        yield server


def require(installed, advice):
    if not installed:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(advice)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, variables, port, health_path, home):
    require(command[0].exists() and (ROOT / "model.gguf").exists(), "Run .ci/servers.")
    log = home / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            env={"PATH": os.environ["PATH"], "HOME": str(home), **variables},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _is_ready(port, health_path):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0].name} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield RealServer(f"http://127.0.0.1:{port}/v1", _MODEL)
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _is_ready(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
