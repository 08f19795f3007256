"""Fetch a model's files, and say plainly why when that fails."""

import copy
import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants as hub_constants
from safetensors import SafetensorError
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import cached_file

from promptshear.errors import UsageError
from promptshear.models.chat_models import load_tokenizer, writer_class
from promptshear.models.local.engine.capacity import is_out_of_memory

_NO_DEVICE = torch.device("meta")  # Where offloaded weights appear to be.
_WEIGHTS_SHARE = 0.9  # Of each GPU's free memory. The rest is for the passes.


@dataclass(frozen=True)
class Checkpoint:
    """A model's configuration and tokenizer. Its weights load only when asked for."""

    name: str
    config: Any
    tokenizer: Any
    revision: str

    @classmethod
    def find(cls, name: str) -> Checkpoint:
        transformers.logging.set_verbosity_error()
        hub_constants.HF_HUB_DISABLE_TELEMETRY = True
        with _explained(name):
            if not (found := cached_file(name, "config.json")):
                raise OSError("It has no config.json.")
            folder = Path(found).parent
            # Code that ships with a model is never run.
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            tokenizer = load_tokenizer(name, config)
        _check_usable(name, config, tokenizer)
        revision = _fingerprint(folder) if Path(name).is_dir() else folder.name
        return cls(name, config, tokenizer, revision)

    @property
    def masked(self) -> bool:
        is_decoder = getattr(self.config, "is_decoder", False)
        return self.config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not is_decoder

    @property
    def context(self) -> int | None:
        positions: int | None = getattr(
            self.config.get_text_config(), "max_position_embeddings", None
        )
        if self.masked and positions:
            # Some encoders spend their first positions on padding.
            offset = self.config.pad_token_id + 1 if "roberta" in self.config.model_type else 0
            return int(min(positions - offset, self.tokenizer.model_max_length))
        return positions if positions and positions > 0 else None

    def load(self, dtype: torch.dtype, device: torch.device) -> Any:
        kind = transformers.AutoModelForMaskedLM if self.masked else writer_class(self.config)
        spread = spread_over_gpus(device)
        with self._quantization_explained(), _explained(self.name):
            model, report = kind.from_pretrained(
                self.name, dtype=dtype, trust_remote_code=False, output_loading_info=True, **spread
            )
        if missing := sorted(report["missing_keys"]):
            raise UsageError(
                f"{self.name} has no weights for {missing[0]}, so its answers would be random. "
                "Choose a model that was saved with its language-modelling head."
            )
        if any(parameter.device == _NO_DEVICE for parameter in model.parameters()):
            raise MemoryError("The weights do not fit in all the GPUs together.")
        return (model if spread else model.to(device)).eval().requires_grad_(False)

    @contextmanager
    def _quantization_explained(self) -> Iterator[None]:
        """Each method needs packages of its own, and some need a GPU."""
        try:
            yield
        except (ImportError, RuntimeError) as error:
            if not hasattr(self.config, "quantization_config") or is_out_of_memory(error):
                raise
            raise UsageError(
                f"{self.name} is quantized, and cannot be loaded here: {str(error).strip()}\n"
                "Install what it needs, choose the unquantized model, or serve it and give "
                "--base-url."
            ) from error


@dataclass(frozen=True)
class LoadedCheckpoint(Checkpoint):
    """A model that the user has loaded. The engine changes what it is given, so it gets copies."""

    model: Any = field(repr=False)

    @classmethod
    def of(cls, model: Any, tokenizer: Any = None) -> LoadedCheckpoint:
        is_model = isinstance(model, transformers.PreTrainedModel)
        if not is_model or model.get_output_embeddings() is None:
            raise UsageError(
                f"The model is a {type(model).__name__}. Give a name, a folder, or a transformers "
                "model with its language-modelling head. Merge a PEFT model first."
            )
        devices = {parameter.device for parameter in model.parameters()}
        if getattr(model, "is_quantized", False) or devices != {model.device} - {_NO_DEVICE}:
            raise UsageError("Load the model on one device, with no quantization or offloading.")
        name = model.name_or_path or type(model).__name__
        if tokenizer is None:
            if not model.name_or_path:
                raise UsageError("The model has no name to find its tokenizer by. Pass tokenizer=.")
            with _explained(f"{name}'s tokenizer (pass it as tokenizer=)"):
                tokenizer = load_tokenizer(name, model.config)
        config, tokenizer = copy.deepcopy(model.config), copy.deepcopy(tokenizer)
        config.dtype = model.dtype  # Casting a model leaves its configuration behind.
        _check_usable(name, config, tokenizer)
        return cls(name, config, tokenizer, _loaded_fingerprint(model, config, tokenizer), model)

    def load(self, dtype: torch.dtype, device: torch.device) -> Any:
        """New layers around the same weights: the engine replaces tensors, and writes to none."""
        copies = {
            id(own): torch.nn.Parameter(own.detach().to(device, dtype), requires_grad=False)
            for own in self.model.parameters()
        }
        # Buffers, such as RoPE's, are never narrowed.
        for own in self.model.buffers():
            if own.is_floating_point():
                copies[id(own)] = own.to(device, torch.promote_types(own.dtype, dtype), copy=True)
        return copy.deepcopy(self.model, copies).to(device).eval()


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def spread_over_gpus(device: torch.device) -> dict[str, Any]:
    """Options that fill the GPUs in turn, so that a model which fits the first stays on it."""
    if device.type != "cuda" or (count := torch.cuda.device_count()) < 2:
        return {}
    gc.collect()  # Memory that an earlier copy of the weights held must count as free.
    torch.cuda.empty_cache()
    room = {gpu: int(_WEIGHTS_SHARE * torch.cuda.mem_get_info(gpu)[0]) for gpu in range(count)}
    return {"device_map": "sequential", "max_memory": room}


def _check_usable(name: str, config: Any, tokenizer: Any) -> None:
    known = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES or writer_class(config)
    if config.is_encoder_decoder or not known:
        raise UsageError(
            f"{name} is a {config.model_type} model. Choose a causal or masked language model."
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UsageError(f"{name} has no fast tokenizer. Choose a model with a tokenizer.json.")


def _loaded_fingerprint(model: Any, config: Any, tokenizer: Any) -> str:
    """Every weight counts, since training in memory may change only a few."""
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()  # A tokenizer remembers these two from its last call.
    backend.no_padding()
    settings = config.to_dict() | {"_name_or_path": None, "transformers_version": None}
    ends = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    described = [settings, ends, tokenizer.chat_template, tokenizer.special_tokens_map]
    digest = sha256(
        json.dumps([*described, backend.to_str()], sort_keys=True, default=str).encode()
    )
    for name, tensor in model.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:40]


def _fingerprint(folder: Path) -> str:
    """Tell a changed folder from a moved one without reading gigabytes."""
    digest = sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".jinja", ".safetensors", ".bin"):
            size = path.stat().st_size
            digest.update(f"{path.name}{size}".encode())
            with path.open("rb") as file:
                for offset in range(0, size, max(size // 512, 4096)):
                    file.seek(offset)
                    digest.update(file.read(4096))
    return digest.hexdigest()[:40]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UsageError(
            f"Could not load the model {name}: {reason}\nGive a Hugging Face name or a model's "
            "folder. A gated model needs `hf auth login`, a first download needs the network, and "
            "a server's model needs --base-url."
        ) from error
