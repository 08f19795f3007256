"""Tiny random models with real tokenizers, saved as a user's model would be."""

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


def build_tiny_model(folder, model_type="gpt2", seed=0, **settings):
    """Save a two-layer model of any `transformers` architecture, and return its path."""
    import torch
    import transformers

    source, own = _KINDS.get(model_type, (SMOLLM, _GROUPED))
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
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
