"""Time the scoring of one generation, beside vLLM and plain `transformers`.

python -m benchmarks.scoring --vllm path/to/vllm-environment/bin/python
"""

import argparse
import json

import numpy as np
import torch
from scipy.special import softmax

from benchmarks.arithmetic import flop_per_token, matrix_rate
from benchmarks.data import LABEL_WORDS, rows, starting_prompt
from benchmarks.peers import harness
from benchmarks.peers.mutants import generation

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TASKS = ["sst2", "agnews"]
CANDIDATES, ROWS_PER_CLASS, REFERENCE_CANDIDATES = 50, 8, 3


def batch(model, task, number=0, candidates=CANDIDATES):
    pool = rows(task, "validation")
    labels = sorted({row["label"] for row in pool})
    by_label = [[row["text"] for row in pool if row["label"] == label] for label in labels]
    return {
        "prompts": generation(model, starting_prompt(task, number), candidates),
        "rows": [text for texts in by_label for text in texts[:ROWS_PER_CLASS]],
        "labels": [LABEL_WORDS.get(task, {}).get(label, label) for label in labels],
    }


def agreement(answers, others):
    first, second = (softmax(np.array(a[: len(others)]), axis=1) for a in (answers, others))
    same = np.mean(first.argmax(1) == second.argmax(1))
    gaps = np.abs(first - second).max(1)
    return f"{same:.1%} same label, probabilities off by {gaps.mean():.4f} (most {gaps.max():.3f})"


def compare(model, arguments, rate):
    warm_up = batch(model, TASKS[0], number=1, candidates=8)
    batches = [batch(model, task) for task in TASKS]
    job = {"model": model, "precision": "bfloat16", "warm_up": warm_up, "batches": batches}
    ours = harness.run("with_promptshear", job)
    vllm = harness.run("with_vllm", job | {"settings": arguments.vllm_settings}, arguments.vllm)
    few = {
        "warm_up": warm_up | {"prompts": warm_up["prompts"][:1]},
        "batches": [b | {"prompts": b["prompts"][:REFERENCE_CANDIDATES]} for b in batches],
    }
    plain = harness.run("with_transformers", job | few | {"precision": "float32"})
    flop = flop_per_token(model)
    for task, own, peer, reference in zip(TASKS, ours, vllm, plain, strict=True):
        seconds, speed = own["seconds"], own["tokens"] / own["seconds"]
        scaled = reference["seconds"] * CANDIDATES / REFERENCE_CANDIDATES
        print(
            f"{model}, {task}: {own['tokens']:,} tokens\n"
            f"  promptshear   {seconds:6.1f} s, {speed:,.0f} tokens/s, "
            f"{speed * flop / rate:.0%} of the matmul rate, peak {own['peak_gb']:.2f} GB\n"
            f"  vLLM          {peer['seconds']:6.1f} s, {peer['seconds'] / seconds:.2f}x\n"
            f"  transformers  {scaled:6.1f} s, {scaled / seconds:.1f}x "
            f"(from {REFERENCE_CANDIDATES} candidates)\n"
            f"  promptshear against vLLM: {agreement(own['answers'], peer['answers'])}\n"
            f"  promptshear against float32: {agreement(own['answers'], reference['answers'])}\n"
            f"  vLLM against float32: {agreement(peer['answers'], reference['answers'])}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", required=True, help="a Python interpreter that has vLLM")
    parser.add_argument("--vllm-settings", type=json.loads, default={}, help="JSON for vllm.LLM")
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    rate = matrix_rate(torch.device("cpu"))
    print(f"bfloat16 matmul: {rate / 1e9:.0f} GFLOP/s on {torch.get_num_threads()} threads")
    for model in arguments.models:
        compare(model, arguments, rate)


if __name__ == "__main__":
    main()
