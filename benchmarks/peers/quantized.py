"""A model in vLLM's int8 format. It is rounded without calibration, which changes no timing."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from transformers.pytorch_utils import Conv1D

INT8 = {"num_bits": 8, "type": "int", "symmetric": True}
SCHEME = {
    "quant_method": "compressed-tensors",
    "format": "int-quantized",
    "quantization_status": "compressed",
    "ignore": ["lm_head"],
    "config_groups": {
        "linear": {
            "targets": ["Linear"],
            "weights": INT8 | {"strategy": "channel", "dynamic": False},
            "input_activations": INT8 | {"strategy": "token", "dynamic": True},
        }
    },
}


def save_int8(name, folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    tensors = {key: weight.data for key, weight in model.named_parameters()}
    for key, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear | Conv1D) and key != "lm_head":
            weight, inputs = layer.weight.data.float(), int(isinstance(layer, torch.nn.Linear))
            scales = weight.abs().amax(inputs, keepdim=True).clamp(min=1e-12) / 127
            tensors[f"{key}.weight"] = (weight / scales).round().to(torch.int8)
            tensors[f"{key}.weight_scale"] = scales.reshape(-1, 1)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    save_file(tensors, Path(folder, "model.safetensors"))
    config = model.config.to_diff_dict() | {"quantization_config": SCHEME}
    Path(folder, "config.json").write_text(json.dumps(config))
    return str(folder)
