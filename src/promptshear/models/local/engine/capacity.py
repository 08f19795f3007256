"""How much work goes into one pass: what the device has room for, and less if it runs out."""

import re
from dataclasses import astuple, dataclass

import torch

from promptshear.errors import RunStoppedError

_CPU_TOKENS = 384  # What stays in a core's cache.
_OTHER_TOKENS = 2048
_MOST_CUDA_TOKENS = 16384
_LEAST_TOKENS = 32
_SCRATCH_WIDTHS = 256  # Bytes that a token needs in passing, for each unit of the model's width.
_CPU_REPLIES, _CUDA_REPLIES = 112, 1024
# Each step reads all the weights, so a wider model gains more from having many replies in flight.
_KEY_BYTES_PER_WIDTH, _LEAST_KEY_BYTES, _MOST_KEY_BYTES = 2**20, 2**30, 3 * 2**30
_CACHE_BYTES = 3 * 2**28
_LOGITS = 2**25
# Only CUDA's own allocator has an exception class for this.
_NO_MEMORY = re.compile(
    r"out of memory|(can't|cannot|failed to) allocate|not enough memory|ALLOC_FAILED|bad_alloc",
    re.I,
)


@dataclass(frozen=True)
class Capacity:
    tokens: int  # In one chunk.
    logits: int  # From one chunk.
    replies: int  # Written side by side.
    key_bytes: int  # For the replies in flight, were each to reach its limit.
    cache_bytes: int  # For the prefixes that are kept.

    @classmethod
    def of(cls, device: torch.device, width: int) -> Capacity:
        """Call this once the weights are on the device."""
        if device.type != "cuda":
            tokens = _CPU_TOKENS if device.type == "cpu" else _OTHER_TOKENS
            keys = min(max(_KEY_BYTES_PER_WIDTH * width, _LEAST_KEY_BYTES), _MOST_KEY_BYTES)
            return cls(tokens, _LOGITS, _CPU_REPLIES, keys, _CACHE_BYTES)
        third = torch.cuda.mem_get_info(device)[0] // 3
        tokens = min(max(third // (_SCRATCH_WIDTHS * width), _LEAST_TOKENS), _MOST_CUDA_TOKENS)
        return cls(tokens, third // 16, _CUDA_REPLIES, third, third // 4)

    def halved(self) -> Capacity | None:
        if self.tokens <= _LEAST_TOKENS:
            return None
        return Capacity(*(max(1, size // 2) for size in astuple(self)))


def is_out_of_memory(error: Exception) -> bool:
    """Not every error that mentions memory is, such as CUDA's illegal memory access."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(
        _NO_MEMORY.search(str(error))
    )


def raise_unless_out_of_memory(error: Exception) -> None:
    if is_out_of_memory(error):
        return
    if not re.match("CUDA|cuDNN|HIP", str(error)):
        raise error
    raise RunStoppedError(
        f"The GPU failed: {str(error).splitlines()[0]}. Try again in a new process. If it "
        "recurs, check the driver, or try --dtype float32."
    ) from error
