"""Tiny random models with real tokenizers, saved as a user's model would be."""

from functools import cache, cached_property
from pathlib import Path

import pytest

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROBERTA = "FacebookAI/roberta-base"

_GROUPED = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
# Each architecture's tokenizer and settings. Others get SmolLM2's, with its chat template.
_KINDS = {
    "gpt2": (GPT2, {}),
    "roberta": (ROBERTA, {"intermediate_size": 64, "max_position_embeddings": 514}),
}


@cache
def _tokenizer(source):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source)


@cache
def _remember_whole_words():
    """Listing a real tokenizer's words takes longer than a tiny model's whole run."""
    from promptshear.models.local.encoding import Encoder

    list_words, words = Encoder.whole_words.func, {}

    def whole_words(encoder):
        if (key := (encoder.chat, encoder.tokenizer.backend_tokenizer.to_str())) not in words:
            words[key] = list_words(encoder)
        return words[key]

    Encoder.whole_words = cached_property(whole_words)
    Encoder.whole_words.__set_name__(Encoder, "whole_words")


def build_tiny_model(folder, model_type="gpt2", seed=0, **settings):
    """Save a two-layer model of any `transformers` architecture, and return its path."""
    import torch
    import transformers

    _remember_whole_words()
    source, own = _KINDS.get(model_type, (SMOLLM, _GROUPED))
    tokenizer = _tokenizer(source)
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 1024,
        # Ten times the usual, so that the answers depend on every word.
        "initializer_range": 0.2,
        "tie_word_embeddings": False,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    }
    config = transformers.AutoConfig.for_model(model_type, **defaults | own | settings)
    masked = source == ROBERTA
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        kind.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(Path(folder))


@pytest.fixture(scope="session")
def tiny_causal(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("tiny_causal"), "gpt2")


@pytest.fixture(scope="session")
def tiny_chat(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("tiny_chat"), "llama")


@pytest.fixture(scope="session")
def tiny_masked(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("tiny_masked"), "roberta")
