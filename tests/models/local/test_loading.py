"""No GPU takes part: their memory is scripted, and the CPU stands in for one."""

import json
import math
import shutil
from importlib.util import find_spec

import pytest
import torch

from promptshear.errors import RunStoppedError, UsageError
from promptshear.models.local import loading
from promptshear.models.local.engine.checks import load_network
from promptshear.models.local.loading import Checkpoint, spread_over_gpus
from promptshear.models.local.model import LocalModel
from tests.real_servers import require


@pytest.mark.parametrize(
    "settings",
    [
        {"quant_method": "bitsandbytes", "load_in_4bit": True},
        {"quant_method": "awq", "bits": 4},
        {"quant_method": "gptq", "bits": 4},
    ],
)
def test_a_missing_quantization_package_is_named(tiny_causal, tmp_path, settings):
    if find_spec("bitsandbytes") or find_spec("gptqmodel"):
        pytest.skip("The packages are installed.")
    config = shutil.copytree(tiny_causal, tmp_path / "model") / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"quantization_config": settings})
    )
    with pytest.raises(UsageError, match=r"(?s)is quantized.*pip install.*unquantized"):
        LocalModel(Checkpoint.find(str(config.parent))).find_fast_length()


def test_several_gpus_are_filled_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (1000 * (gpu + 1), 5000))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert spread_over_gpus(torch.device("cuda"))["max_memory"] == {0: 900, 1: 1800}
    assert not spread_over_gpus(torch.device("cpu"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert not spread_over_gpus(torch.device("cuda"))


def test_weights_that_fit_no_device_are_not_run_from_disk(tiny_chat, monkeypatch):
    require(find_spec("accelerate"), "Install the `local` extra again.")
    options = {"device_map": "sequential", "max_memory": {"cpu": "1GB"}}
    monkeypatch.setattr(loading, "spread_over_gpus", lambda _: options)
    # Tokens go where the weights were put, which need not be the device that was asked for.
    network = load_network(Checkpoint.find(tiny_chat), torch.float32, torch.device("meta"))
    assert (network.device.type, network.fast_length) == ("cpu", math.inf)
    options["max_memory"] = {"cpu": "10MB"}
    with pytest.raises(RunStoppedError, match="out of memory"):
        LocalModel(Checkpoint.find(tiny_chat)).find_fast_length()
