import numpy as np
import pytest
import torch

from promptshear.errors import RunStoppedError
from promptshear.models.base import Complete, Query, ScoreLabels, Usage
from promptshear.models.local.batch import LocalBatch
from promptshear.models.local.engine.capacity import Capacity
from tests.models.local.plain import chat, deliver, engine, pairs

CASES = pairs(rows=[f"Film {number} was fine, all in all." for number in range(30)])


def failing_when(model, is_too_much):
    """Stands in for a device with little memory."""

    def check(_layer, inputs):
        if is_too_much(inputs[0].numel()):
            raise torch.OutOfMemoryError("CUDA out of memory")

    return model.network.model.get_input_embeddings().register_forward_pre_hook(check)


@pytest.fixture
def model(tiny_causal, monkeypatch):
    network = engine(tiny_causal).network
    monkeypatch.setattr(network, "capacity", Capacity.of(torch.device("cpu"), width=32))
    return engine(tiny_causal)


def test_a_batch_that_runs_out_of_memory_is_redone_in_smaller_passes(model):
    queries = [Query(chat(*case), ScoreLabels(("good", "bad"))) for case in CASES]
    expected, cost = deliver(model, queries)
    model.forget()
    with failing_when(model, lambda tokens: tokens > 100):
        found, usage = deliver(model, queries)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert usage == cost
    assert model.network.capacity.tokens == 96


def test_replies_that_were_half_written_start_again_from_their_seeds(model):
    queries = [Query(chat(*case), Complete(8, temperature=1, seed=3)) for case in CASES[:5]]
    expected, steps = deliver(model, queries), iter(range(99))
    with failing_when(model, lambda tokens: tokens == 5 and next(steps) == 4):
        assert deliver(model, queries) == expected
    assert model.network.capacity.tokens == 192


@pytest.mark.parametrize(("free_gb", "tokens"), [(60, 16384), (3, 1024), (0, 32)])
def test_a_card_gets_passes_that_suit_its_free_memory(monkeypatch, free_gb, tokens):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_gb * 2**30, 80 * 2**30))
    capacity = Capacity.of(torch.device("cuda"), width=4096)
    assert capacity.tokens == tokens
    assert capacity.key_bytes == free_gb * 2**30 // 3


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("CUDA error: out of memory", "ran out of memory"),
        ("MPS backend out of memory (MPS allocated: 9 GB)", "ran out of memory"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate", "ran out of memory"),
        ("CUDA error: an illegal memory access was encountered", "GPU failed.*illegal memory"),
        ("CUDA error: uncorrectable ECC error encountered\nin memory", "GPU failed.*ECC"),
        ("more than one element refers to a single memory location", None),
    ],
)
def test_only_a_lack_of_memory_is_called_one(message, said):
    def fail():
        raise RuntimeError(message)

    with pytest.raises(RunStoppedError if said else RuntimeError, match=said or message):
        list(LocalBatch(Usage(), fail).run())
