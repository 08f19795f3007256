"""Random forests, cut into chunks at every kind of place."""

import numpy as np
import pytest
import torch

from promptshear.models.local.engine import network as network_module
from promptshear.models.local.engine import sdpa
from promptshear.models.local.engine.capacity import Capacity
from promptshear.models.local.engine.prefix_tree import lay_side_by_side, merge
from promptshear.models.local.engine.sdpa import mix
from tests.models.local.plain import Plain, engine
from tests.tiny_models import build_tiny_model

COLUMNS = np.arange(100, 140)


@pytest.fixture(scope="module")
def tiny_sliding(tmp_path_factory):
    layers = ["sliding_attention", "full_attention"]
    folder = tmp_path_factory.mktemp("sliding")
    return build_tiny_model(folder, "gemma3_text", sliding_window=20, layer_types=layers)


def branching_sequences(chance):
    """With repeats, separate roots, and sequences that begin others."""
    sequences = [chance.integers(10, 13, chance.integers(1, 130))]
    for _ in range(chance.integers(0, 9)):
        parent = sequences[chance.integers(len(sequences))]
        stem = parent[: chance.integers(0, len(parent) + 1)]
        twig = chance.integers(10, 13, chance.choice([0, 1, 3, 40]) + (len(stem) == 0))
        sequences.append(np.concatenate([stem, twig]))
    return sequences


@pytest.mark.parametrize("seed", range(20))
def test_a_forest_holds_each_prefix_once(seed):
    sequences = branching_sequences(np.random.default_rng(seed))
    tree, paths, _ = merge(sequences)
    assert len(tree) == len({tuple(s[: end + 1]) for s in sequences for end in range(len(s))})
    for sequence, path in zip(sequences, paths, strict=True):
        assert tree.tokens[path].tolist() == sequence.tolist()
        assert tree.depths[path].tolist() == list(range(len(path)))
        assert tree.ancestors(path[-1]).tolist() == path[:-1].tolist()


@pytest.mark.parametrize("fixture", ["tiny_causal", "tiny_sliding", "tiny_masked"])
def test_chunks_and_threads_change_no_logit(request, monkeypatch, fixture):
    name = request.getfixturevalue(fixture)
    network = engine(name).network
    plain = Plain(name, masked=network.masked)
    for seed in range(10):
        chance = np.random.default_rng(seed)
        tokens, logits = int(chance.choice([32, 64, 96, 512])), chance.choice([1, 3, 99]) * 40
        monkeypatch.setattr(
            network, "capacity", Capacity(tokens, logits, replies=0, key_bytes=0, cache_bytes=0)
        )
        monkeypatch.setattr(network_module, "thread_count", lambda _, seed=seed: 1 + seed % 2)
        sequences = branching_sequences(chance)
        tree, paths = lay_side_by_side(sequences) if network.masked else merge(sequences)[:2]
        places = [np.append(chance.integers(len(path), size=2), -1) for path in paths]
        reads = np.unique([path[own] for path, own in zip(paths, places, strict=True)])
        nodes, parts = zip(*network.logits(tree, reads, COLUMNS), strict=True)
        assert np.concatenate(nodes).tolist() == reads.tolist()
        for sequence, path, own in zip(sequences, paths, places, strict=True):
            expected = plain.model(torch.from_numpy(sequence)[None]).logits[0, own][:, COLUMNS]
            found = torch.cat(parts).cpu()[np.searchsorted(reads, path[own])]
            torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("offset", [0, 60, 300, -60, -300])
def test_bfloat16_attention_survives_extreme_scores(offset):
    chance = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(2, heads, 16, 8, generator=chance) for heads in (6, 3, 3))
    # One head's scores are all moved far enough that their exponentials may leave the range.
    query[..., 0] = 0
    query[:, 2, :, 0], key[:, 1, :, 0] = offset, 1
    query[:, 2, :, 1:] = 0
    mask = torch.zeros(2, 1, 16, 4).masked_fill(torch.eye(16, 4).bool(), -torch.inf)
    with torch.inference_mode():
        found = mix(*(t.bfloat16() for t in (query, key, value, mask)), 1.0)
    torch.testing.assert_close(found.float(), mix(query, key, value, mask, 1.0), rtol=0, atol=0.08)


def test_the_gradient_of_a_mask_needs_no_fused_kernel(monkeypatch):
    query, key, value = torch.randn(3, 1, 2, 5, 8, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros(1, 1, 5, 5, requires_grad=True)
    fused = sdpa.scaled_dot_product_attention(query, key, value, mask)
    monkeypatch.delattr(sdpa, "scaled_dot_product_attention")
    found = mix(query, key, value, mask, None)
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), mask) for own in (found, fused)))


@pytest.mark.parametrize("fixture", ["tiny_causal", "tiny_sliding"])
def test_the_prefix_cache_changes_no_logit_as_it_fills_and_evicts(request, monkeypatch, fixture):
    name = request.getfixturevalue(fixture)
    network, plain = engine(name).network, Plain(name)
    chance = np.random.default_rng(0)
    known = [own for _ in range(3) for own in branching_sequences(chance)]
    room = 400 * network.bytes_per_token
    monkeypatch.setattr(
        network, "capacity", Capacity(96, 4000, replies=0, key_bytes=0, cache_bytes=room)
    )
    monkeypatch.setattr(network, "_cache", None)
    for _ in range(12):
        stems = [known[index] for index in chance.integers(len(known), size=chance.integers(1, 9))]
        sequences = [np.append(stem, chance.integers(10, 13, chance.integers(9))) for stem in stems]
        tree, paths, _ = merge(sequences)
        reads = np.unique([path[-1] for path in paths])
        found = torch.cat([part for _, part in network.logits(tree, reads, COLUMNS)]).cpu()
        for sequence, path in zip(sequences, paths, strict=True):
            expected = plain.model(torch.from_numpy(sequence)[None]).logits[0, -1, COLUMNS]
            own = found[np.searchsorted(reads, path[-1])]
            torch.testing.assert_close(own, expected, rtol=0, atol=1e-4)
    assert network.cache_for(tree).size == 400


def test_a_cached_prefix_is_not_computed_again(tiny_causal):
    network, prefix, widths = engine(tiny_causal).network, np.arange(500, 700), []
    network.forget()
    with network.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: widths.append(inputs[0].numel())
    ):
        for tail in ([1, 2, 3], [4, 5]):
            tree, [path], _ = merge([np.append(prefix, tail)])
            list(network.logits(tree, path[-1:], COLUMNS))
    assert (sum(widths[:-1]), widths[-1]) == (203, 2)


def test_fingerprints_count_the_nodes_that_two_trees_would_have_as_one():
    chance = np.random.default_rng(0)
    for _ in range(50):
        sequences = [chance.integers(0, 3, chance.integers(1, 7)) for _ in range(12)]
        halves = (merge(own) for own in (sequences[:6], sequences[6:]))
        found = [tree.fingerprints(paths) for tree, paths, _ in halves]
        assert len(np.union1d(*found)) == len(merge(sequences)[0])
