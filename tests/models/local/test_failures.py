import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from transformers import AutoModel, T5Config

from promptshear.errors import RunStoppedError, UsageError
from promptshear.models.base import Complete
from promptshear.models.local.engine import network as network_module
from promptshear.models.local.loading import Checkpoint
from tests.models.local.plain import ask, engine, pairs, probabilities

LABELS = ["good", "bad"]


@pytest.mark.parametrize("workers", [1, 2])
def test_running_out_of_memory_names_the_fix_and_breaks_nothing(tiny_causal, monkeypatch, workers):
    model = engine(tiny_causal)
    monkeypatch.setattr(network_module, "thread_count", lambda _: workers)
    monkeypatch.setattr(model.network, "capacity", replace(model.network.capacity, tokens=32))
    model.forget()
    before = probabilities(model, pairs(), LABELS)
    second_layer = model.network.model.base_model.h[1]
    with (
        second_layer.register_forward_pre_hook(lambda *_: torch.empty(2**58)),
        pytest.raises(RunStoppedError, match=r"out of memory.*smaller model"),
    ):
        probabilities(model, pairs(), LABELS)
    assert (probabilities(model, pairs(), LABELS) == before).all()


def test_a_released_model_loads_again(tiny_causal):
    model = engine(tiny_causal)
    model.forget()
    before, network = probabilities(model, pairs(), LABELS), model.network
    model.release()
    assert (probabilities(model, pairs(), LABELS) == before).all()
    assert model.network is not network


@pytest.mark.parametrize("name", ["{folder}", "{folder}/missing", "not a model name"])
def test_an_unknown_model_names_the_fix(tmp_path, name):
    with pytest.raises(UsageError, match=r"(?s)Could not load the model.*Hugging Face name"):
        Checkpoint.find(name.format(folder=tmp_path))


def test_a_first_download_without_a_network_names_the_fix(tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # Ours, and not listening.
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", str(10**9))  # How people say "never".
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        code = "import time; time.sleep = lambda _: None\n"  # Between the Hub's retries.
        code += "from promptshear.models.local.loading import Checkpoint; Checkpoint.find('a/b')"
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UsageError: Could not load the model a/b" in done.stderr
    assert "needs the network" in done.stderr


def test_an_encoder_decoder_is_refused(tiny_causal, tmp_path):
    folder = shutil.copytree(tiny_causal, tmp_path / "model")
    T5Config().save_pretrained(folder)
    with pytest.raises(UsageError, match="causal or masked"):
        Checkpoint.find(str(folder))


def test_a_model_without_its_head_is_refused(tiny_masked, tmp_path):
    folder = shutil.copytree(tiny_masked, tmp_path / "model")
    AutoModel.from_pretrained(tiny_masked).save_pretrained(folder)
    with pytest.raises(UsageError, match="would be random"):
        probabilities(engine(str(folder)), pairs(), LABELS)


def test_damaged_weights_name_the_model(tiny_causal, tmp_path):
    folder = shutil.copytree(tiny_causal, tmp_path / "model")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(UsageError, match="Could not load the model"):
        probabilities(engine(str(folder)), pairs(), LABELS)


def test_only_causal_models_write(tiny_causal, tiny_masked):
    assert Complete in engine(tiny_causal).info.questions
    assert Complete not in engine(tiny_masked).info.questions
    with pytest.raises(UsageError, match="cannot write text"):
        ask(engine(tiny_masked), pairs(), Complete(3))


def test_identity_follows_the_weights_and_not_the_folder(tiny_causal, tmp_path):
    folder = shutil.copytree(tiny_causal, tmp_path / "model")
    assert Checkpoint.find(str(folder)).revision == Checkpoint.find(tiny_causal).revision
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[: -(2**20)] + bytes(2**20))
    assert Checkpoint.find(str(folder)).revision != Checkpoint.find(tiny_causal).revision
