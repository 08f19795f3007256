import json
import shutil
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from promptshear.models.base import Complete, CompleteLabel, MeanState, Query, Reply, ScoreText
from promptshear.models.local.decoding import batches as decoding
from promptshear.models.local.decoding.kv_cache import KVCache
from tests.models.local.plain import PROMPTS, Plain, ask, chat, deliver, engine, pairs

CASE = (PROMPTS[0], "Warm and funny.")


@pytest.fixture(scope="module")
def plain(tiny_causal):
    return Plain(tiny_causal)


@pytest.fixture(params=["fast", "plain"])
def model(request, tiny_causal, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(engine(tiny_causal).network, "fast_length", 0)
    return engine(tiny_causal)


def test_greedy_replies_equal_generate_however_they_are_batched(tiny_chat, monkeypatch):
    model, plain = engine(tiny_chat, chat_template=False), Plain(tiny_chat)
    chance = np.random.default_rng(0)
    cases = [*pairs(), CASE, ("Review",), ("Review:",)]
    written = [plain.generate(plain.text(*case), 36) for case in cases]
    for _ in range(8):
        monkeypatch.setattr(decoding, "_LEAST_SEQUENCES_PER_THREAD", chance.choice([1, 64]))
        capacity = replace(model.network.capacity, replies=chance.choice([1, 5, 256]))
        monkeypatch.setattr(model.network, "capacity", capacity)
        limits = chance.choice([1, 2, 9, 17, 36], len(cases)).tolist()
        queries = [Query(chat(*c), Complete(n)) for c, n in zip(cases, limits, strict=True)]
        assert deliver(model, queries)[0] == [
            Reply(plain.tokenizer.decode(tokens[:limit]), finished=False)
            for tokens, limit in zip(written, limits, strict=True)
        ]


def test_replies_that_leave_their_drafts_fill_one_batch(tiny_causal, plain, monkeypatch):
    model, rows = (
        engine(tiny_causal),
        [f"{word} and {n}" for word in ("Warm", "No") for n in range(8)],
    )
    capacity = replace(model.network.capacity, replies=8)
    monkeypatch.setattr(model.network, "capacity", capacity)
    model.forget()
    ask(model, pairs(PROMPTS[:1], rows), Complete(12))
    # The drafts hold for all but the shortest row and the longest, which fall in different batches.
    cases = pairs(PROMPTS[:1], ["So", *rows[1:-1], "A row that is far longer than the others"])
    expected = [plain.reply(plain.text(*case), 12) for case in cases]
    with patch.object(decoding, "_decode_batch", wraps=decoding._decode_batch) as decoded:
        assert [reply.text for reply in ask(model, cases, Complete(12))] == expected
    assert [len(call.args[2]) for call in decoded.call_args_list] == [2]


def test_a_label_reply_ends_its_scores_with_its_closest_step(model, plain):
    [reply] = ask(model, [CASE], CompleteLabel(6, labels=("good", "bad")))
    context, written = plain.ids(plain.text(*CASE)), plain.generate(plain.text(*CASE), 6)
    top = plain.log_probabilities(context + written[:-1])[len(context) - 1 :].topk(2).values
    assert reply.scores[3:] == pytest.approx([(top[:, 0] - top[:, 1]).min().item()], abs=1e-3)


def test_a_reply_is_cut_before_the_first_stop_string(model, plain):
    tokens = plain.generate(plain.text(*CASE), 12)
    text = plain.tokenizer.decode(tokens)
    join = len(plain.tokenizer.decode(tokens[:4]))
    across_tokens, later = text[join - 2 : join + 1], text[join - 1 : join + 2]
    queries = [Query(chat(*CASE), Complete(12, (later, across_tokens, "")))]
    (reply,), usage = deliver(model, queries)
    assert reply == Reply(text[: join - 2], finished=True)
    assert usage.output_tokens == 5


def test_any_of_the_models_end_tokens_ends_a_reply(tiny_causal, plain, tmp_path):
    tokens = plain.generate(plain.text(*CASE), 8)
    folder = shutil.copytree(tiny_causal, tmp_path / "model")
    saved = {"eos_token_id": [50256, tokens[3]], "repetition_penalty": 0.01}
    (folder / "generation_config.json").write_text(json.dumps(saved))
    model = engine(str(folder))
    for model.network.fast_length in (np.inf, 0):
        assert ask(model, [CASE], Complete(8)) == [Reply(plain.tokenizer.decode(tokens[:3]))]


def test_a_prefill_starts_the_reply_and_is_not_searched_for_stops(tiny_chat):
    plain = Plain(tiny_chat, chat=True)
    queries = [Query(chat(*CASE), Complete(5, ("{",), prefill=start)) for start in ('{"a":', "So")]
    for query, reply in zip(queries, deliver(engine(tiny_chat), queries)[0], strict=True):
        start = query.question.prefill
        assert reply.text == start + plain.reply(plain.text(*CASE) + start, 5)


def test_a_sample_depends_on_its_seed_and_not_on_the_batch(model):
    queries = [
        Query(chat(*case), Complete(6, temperature=0.8, top_k=top_k, seed=seed))
        for case in pairs()[:2]
        for top_k in (None, 10)
        for seed in (0, -1, 2**63)
    ]
    together = deliver(model, queries)[0]
    assert len(set(together)) == len(queries)
    assert [deliver(model, [query])[0][0] for query in queries[::5]] == together[::5]


def test_samples_follow_the_tempered_top_k(tiny_causal, plain):
    best = plain.log_probabilities(plain.ids(plain.text(*CASE)))[-1].topk(4)
    queries = [Query(chat(*CASE), Complete(1, (), 0.2, 4, seed)) for seed in range(1500)]
    counts = Counter(reply.text for reply in deliver(engine(tiny_causal), queries)[0])
    shares = [counts.pop(plain.tokenizer.decode([token])) / 1500 for token in best.indices]
    assert not counts
    np.testing.assert_allclose(shares, (best.values / 0.2).softmax(0), atol=0.04)


def test_the_cost_is_distinct_prefixes_and_written_tokens(model, plain):
    read = [plain.ids(plain.text(*case)) for case in pairs()]
    nodes = len({tuple(ids[: end + 1]) for ids in read for end in range(len(ids))})
    queries = [Query(chat(*case), Complete(10, ("e",))) for case in pairs()]
    job, (_, usage) = model.prepare(queries), deliver(model, queries)
    written = [
        next(n for n in range(1, 11) if "e" in plain.tokenizer.decode(tokens[:n]))
        for tokens in (plain.generate(plain.text(*case), 10) for case in pairs())
    ]
    assert (usage.tokens, usage.output_tokens) == (nodes + sum(written), sum(written))
    assert nodes < job.expected.tokens < job.limit.tokens == nodes + 10 * len(queries)


def test_finished_replies_leave_the_batch(tiny_causal):
    model = engine(tiny_causal)
    limits = [2, 2, 3, 6]
    queries = [Query(chat(*case), Complete(n)) for case, n in zip(pairs(), limits, strict=False)]
    widths = []
    model.forget()
    with model.network.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: widths.append(inputs[0].numel())
    ):
        deliver(model, queries)
    assert widths[-6:] == [4, 4, 2, 1, 1, 1]


def test_an_earlier_reply_to_the_row_is_checked_in_few_passes_and_never_imposed(tiny_chat):
    model, plain = engine(tiny_chat, chat_template=False), Plain(tiny_chat)
    model.forget()
    passes, counts = [], []
    with model.network.model.get_input_embeddings().register_forward_pre_hook(
        lambda *_: passes.append(1)
    ):
        for prompt in (PROMPTS[0], PROMPTS[0], PROMPTS[2]):
            [reply] = ask(model, [(prompt, CASE[1])], Complete(30))
            assert reply.text == plain.reply(plain.text(prompt, CASE[1]), 30)
            counts.append(len(passes) - sum(counts))
    assert counts[0] > 30 and counts[1] == 3 and counts[2] > 3


def test_kept_keys_stay_within_the_allowance(tiny_causal, monkeypatch):
    model = engine(tiny_causal)
    cases = pairs(rows=[f"Film {number} was fine." for number in range(12)])
    expected = ask(model, cases, Complete(20))
    allowance = 300 * model.network.bytes_per_token
    capacity = replace(model.network.capacity, key_bytes=allowance)
    monkeypatch.setattr(model.network, "capacity", capacity)
    kept = []

    class Measured(KVCache):
        def begin(self, *step):
            super().begin(*step)
            kept.append(
                sum(tensor.nbytes for layer in self._own + self._shared for tensor in layer)
            )

    monkeypatch.setattr(decoding, "KVCache", Measured)
    model.forget()
    assert ask(model, cases, Complete(20)) == expected
    assert allowance / 2 < max(kept) <= allowance


def test_a_reply_that_reaches_the_end_of_the_context_is_unfinished(model, plain):
    text = " word" * 1021
    (reply,), usage = deliver(model, [Query(chat("{text}", text), Complete(50))])
    assert reply == Reply(plain.reply(text, 3), finished=False)
    assert usage.output_tokens == 3


@pytest.mark.parametrize(("text", "ending"), [("fine, thank you", '"'), ("no", "")])
def test_a_texts_score_is_the_mean_log_probability_of_its_tokens(model, plain, text, ending):
    skip, ids = len(plain.ids(plain.text(*CASE))), plain.text(*CASE) + f" {text}{ending or chr(10)}"
    ids = plain.ids(ids)
    expected = plain.log_probabilities(ids)[range(skip - 1, len(ids) - 1), ids[skip:]].mean()
    np.testing.assert_allclose(ask(model, [CASE], ScoreText(text, ending)), [[expected]], atol=1e-4)


def test_states_are_the_last_tokens_after_each_layer(model, plain):
    cases = pairs()[:4]
    inputs = [torch.tensor([plain.ids(plain.text(*case))]) for case in cases]
    first = [plain.model(ids, output_hidden_states=True).hidden_states[1][0, -1] for ids in inputs]
    chats = tuple(chat(*case) for case in cases)
    questions = [MeanState(chats, 0), MeanState(chats[1:2])]
    mean, every = deliver(model, [Query(chats[0], question) for question in questions])[0]
    np.testing.assert_allclose(mean, torch.stack(first).mean(0), atol=1e-4)
    np.testing.assert_allclose(every.reshape(2, model.info.width)[0], first[1], atol=1e-4)
