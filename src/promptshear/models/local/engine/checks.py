"""Load a network, and allow each shortcut only where it gives the stock model's results."""

import contextlib

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from promptshear.models.local.engine.kernels import keep_freed_memory
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.patching import adapt
from promptshear.models.local.engine.plain import State, bytes_in
from promptshear.models.local.engine.prefix_tree import Ints, lay_side_by_side, merge
from promptshear.models.local.loading import Checkpoint

_TEXTS = ("The cat sat on the mat and slept.", "The cat sat by a door, then it left home.")
_WINDOW_SETTINGS = ("sliding_window", "attention_chunk_size", "window_size", "local_attention")
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15}


def load_network(checkpoint: Checkpoint, dtype: torch.dtype, device: torch.device) -> Network:
    def loaded(precision: torch.dtype) -> Network:
        model = checkpoint.load(precision, device)
        # Where the first GPU is full, the weights begin on another.
        return Network(model, checkpoint.masked, dtype, model.device)

    # The head keeps the precision it was saved in, so the model is narrowed after loading.
    network = loaded(torch.float32 if checkpoint.config.dtype in (None, torch.float32) else dtype)
    samples = [np.array(checkpoint.tokenizer(text)["input_ids"], np.int64) for text in _TEXTS]
    expected = torch.cat([network.run(ids[None])[0, -2:] for ids in samples])
    if not _adapts(network, samples, expected):
        del network  # Two copies may not fit.
        network = loaded(dtype)
    else:
        network.fast_length = _fast_length(network, samples, expected)
    if not checkpoint.masked:
        # A model's saved penalties and sampling are not the run's. Only its end tokens count.
        saved = network.model.generation_config.eos_token_id
        network.model.generation_config = GenerationConfig()
        ends = {checkpoint.tokenizer.eos_token_id, *(saved if isinstance(saved, list) else [saved])}
        network.end_tokens = ends - {None}
        if network.fast_length < np.inf and not _stretched_after(network):
            network.plain.state_bytes = _state_bytes(network, samples, expected)
        if network.fast_length:
            layers = network.keys(merge([samples[0][:1]])[0])
            network.bytes_per_token = sum(tensor.nbytes for layer in layers for tensor in layer)
    network.forget()
    if device.type == "cpu":
        keep_freed_memory()
    return network


def _adapts(network: Network, samples: list[Ints], expected: Tensor) -> bool:
    """Swap in the lighter layers, and check that the plain path still gives the same."""
    if len({parameter.device for parameter in network.model.parameters()}) > 1:
        return False
    try:
        network.head = adapt(network.model, network.dtype, network.device)
        return _matches(network, samples, expected)
    except Exception:  # An architecture may use its layers in any way, and so fail in any way.
        return False


def _fast_length(network: Network, samples: list[Ints], expected: Tensor) -> float:
    """Packed sequences must match the stock model, and must not affect each other."""
    network.fast_length = np.inf
    with contextlib.suppress(Exception):
        if (
            _matches(network, samples, expected)
            and len(network.windows) == network.model.config.get_text_config().num_hidden_layers
            and _matches(network, samples, expected)  # This time from the prefix cache.
            and _isolates(network, samples)
        ):
            return _longest_checked(network)
    return 0


def _isolates(network: Network, samples: list[Ints]) -> bool:
    """A recurrent or convolutional layer lets one sequence leak into the next."""
    first, second = samples
    outcomes = []
    for neighbour in (first, first[::-1]):
        network.forget()
        tree, paths = lay_side_by_side([neighbour, second])
        outcomes.append(next(network.logits(tree, paths[1], np.arange(64)))[1])
    return bool(torch.allclose(*outcomes, rtol=0, atol=1e-6))


def _matches(network: Network, samples: list[Ints], expected: Tensor) -> bool:
    tree, paths = lay_side_by_side(samples) if network.masked else merge(samples)[:2]
    wanted = np.concatenate([path[-2:] for path in paths])
    found = {
        node: own
        for nodes, logits in network.logits(tree, np.sort(wanted), _columns(network))
        for node, own in zip(nodes, logits, strict=True)
    }
    return _is_close(network, torch.stack([found[node] for node in wanted]), expected)


def _state_bytes(network: Network, samples: list[Ints], expected: Tensor) -> tuple[int, int] | None:
    """None unless copies of the model's cache go on as it would, by many tokens and by one."""
    plain, ids, columns = network.plain, samples[0][None], _columns(network)
    if network.head:
        network.head.choose(network.tensor(columns))
    with contextlib.suppress(Exception):
        # Straight after the stem, a state that was lost shows the most.
        _, stem = plain.forward(ids[:, :-2], np.arange(0), State(), columns)
        rows = np.stack([samples[1][-3:], np.append(ids[0, -2:], 0)])
        together, _ = plain.forward(rows, np.array([3, 4]), plain.copied(stem, 2), columns)
        first, state = plain.forward(rows[:, :1], np.array([1]), plain.copied(stem, 2), columns)
        last, state = plain.forward(ids[:, -1:], np.array([0]), plain.kept(state, [1]), columns)
        if all(
            _is_close(network, own, expected[:2]) for own in (together, torch.cat([first, last]))
        ):
            return bytes_in(stem), (bytes_in(state) - bytes_in(stem)) // 2
    return None


def _columns(network: Network) -> Ints:
    return np.arange(min(network.vocabulary, 2000))


def _is_close(network: Network, found: Tensor, expected: Tensor) -> bool:
    pair = found, expected[:, : found.shape[1]]
    found, expected = (own - own.mean(-1, keepdim=True) for own in pair)
    return bool((found - expected).norm() <= _TOLERANCE[network.dtype] * expected.norm())


def _longest_checked(network: Network) -> float:
    """Short samples cannot show a window that attention is not told of, or stretched RoPE."""
    config = network.model.config.get_text_config()
    honoured = [] if network.masked else network.windows
    limits = [getattr(config, name, None) for name in _WINDOW_SETTINGS]
    limits = [
        n // 2 if network.masked else n for n in limits if isinstance(n, int) and n not in honoured
    ]
    return min((limit for limit in [*limits, _stretched_after(network)] if limit), default=np.inf)


def _stretched_after(network: Network) -> int:
    """The length past which RoPE changes for every token, so that no prefix can be kept."""
    rope = getattr(network.model.config.get_text_config(), "rope_parameters", None) or {}
    is_stretched = rope.get("rope_type") == "longrope"
    return rope.get("original_max_position_embeddings", 0) if is_stretched else 0
