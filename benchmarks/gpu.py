"""Check exactness on this machine's best device, and time a Llama-shaped model on it.

python -m benchmarks.gpu [--size 8b|tiny]

It needs no download and no data: the weights, the words and the rows are random. The rows and the
prompt are as long as Subj's. 8b needs 20 GB of disk and a card with 40 GB.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from scipy.special import softmax
from tokenizers import ByteLevelBPETokenizer

import promptshear
from benchmarks.arithmetic import flop_per_token, matrix_rate
from benchmarks.peers import harness, with_promptshear
from benchmarks.peers.mutants import generation
from benchmarks.precision import PRECISION
from promptshear.models.local.loading import Checkpoint, best_device

SHAPE = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
SIZES = {"8b": (4096, 14336, 32, 32), "tiny": (64, 128, 2, 8)}
WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in "aeiou" for c in "dknrst"]
LABELS = WORDS[:2]
ROW_WORDS, ROWS, FITNESS_ROWS, CHILDREN = 30, 200, 16, 50
TOLERANCE = 1e-4


def save_model(folder, size, dtype, **settings):
    words = ByteLevelBPETokenizer()
    words.train_from_iterator([" ".join(["", *WORDS, "\nInput:\nOutput:"])] * 2, 2000, 1, False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words._tokenizer, eos_token="</s>"
    )
    shape = dict(zip(SHAPE, SIZES[size], strict=True))
    config = transformers.LlamaConfig(
        **shape,
        num_key_value_heads=shape["num_attention_heads"] // 4,
        vocab_size=128_256 if size == "8b" else len(tokenizer),
        **settings,
    )
    torch.manual_seed(0)
    with best_device():
        transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def random_task():
    chance = random.Random(0)
    rows = [
        {"text": " ".join(chance.choices(WORDS, k=ROW_WORDS)), "label": LABELS[number % 2]}
        for number in range(ROWS + 20)
    ]
    shown = [f"Input: {row['text']}\nOutput: {row['label']}" for row in rows[-2:]]
    return rows[:-2], "\n\n".join([*shown, "Input: {text}\nOutput:"])


def largest_error(model, batch):
    """In float32, against one plain forward pass for each text."""
    answers = with_promptshear.load({"model": model, "precision": "float32"})(batch)["answers"]
    checkpoint, device = Checkpoint.find(model), best_device()
    plain, tokenizer = checkpoint.load(torch.float32, device), checkpoint.tokenizer
    labels = harness.label_ids(tokenizer, batch)
    expected = [
        plain(torch.tensor([ids], device=device)).logits[0, -1, labels].tolist()
        for ids in tokenizer(harness.texts(batch)).input_ids
    ]
    return np.abs(softmax(answers, axis=1) - softmax(expected, axis=1)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="8b")
    parser.add_argument("--candidates", type=int, default=3000, help="in the search")
    arguments = parser.parse_args()
    device, (rows, prompt) = best_device(), random_task()
    with tempfile.TemporaryDirectory() as folder:
        # Large weights make the answers depend on every word.
        small = save_model(Path(folder, "small"), "tiny", torch.float32, initializer_range=0.2)
        texts = [row["text"] for row in rows[:FITNESS_ROWS]]
        batch = {"prompts": generation(small, prompt, CHILDREN), "rows": texts, "labels": LABELS}
        error = largest_error(small, batch)
        print(f"{device}: float32 probabilities differ from a plain pass by at most {error:.1e}")
        if error > TOLERANCE:
            raise SystemExit(f"That is more than {TOLERANCE}.")

        model = save_model(Path(folder, "timed"), arguments.size, getattr(torch, PRECISION))
        job = {"model": model, "precision": PRECISION, "warm_up": batch, "batches": [batch]}
        [scored] = harness.run("with_promptshear", job)
        speed, rate = scored["tokens"] / scored["seconds"], matrix_rate(device)
        print(
            f"Scoring: {speed:,.0f} tokens/s, {speed * flop_per_token(model) / rate:.0%} of the "
            f"{PRECISION} matrix rate of {rate / 1e12:.1f} TFLOP/s"
        )

        began = time.perf_counter()
        # One drop a child keeps the prompt from running out before the candidates do.
        result = promptshear.optimize(
            rows[:ROWS],
            model,
            out=Path(folder, "run"),
            test=rows[ROWS:],
            prompt=prompt,
            method="quine",
            set={"max_candidates": arguments.candidates, "max_drops": 1, "min_length": 0},
            budget="100m-tokens",
            dtype=PRECISION,
        )
        print(
            f"quine: {result.spent.candidates:,} distinct candidates, {result.spent.tokens:,} "
            f"tokens, {time.perf_counter() - began:.0f} s with loading and re-ranking"
        )


if __name__ == "__main__":
    main()
