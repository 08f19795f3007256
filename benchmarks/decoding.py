"""Time the decoding of one generation of style-transfer prompts, beside vLLM and `generate`.

python -m benchmarks.decoding --vllm path/to/vllm-environment/bin/python
"""

import argparse
import json

import numpy as np

from benchmarks.data import rows, starting_prompt
from benchmarks.peers import harness
from benchmarks.peers.mutants import generation

MODEL = "openai-community/gpt2"
CANDIDATES, ROWS, MAX_TOKENS, GENERATE_CANDIDATES = 50, 100, 32, 3


def batch(number=0, candidates=CANDIDATES, count=ROWS):
    pool = rows("yelp-style", "validation")
    return {
        "prompts": generation(MODEL, starting_prompt("yelp-style", number), candidates),
        "rows": [row["text"] for row in pool if row["source_sentiment"] == "negative"][:count],
        "max_tokens": MAX_TOKENS,
        "stop": '"',
    }


def same(result, other):
    pairs = zip(result["answers"], other["answers"], strict=False)
    return f"{np.mean([first == second for first, second in pairs]):.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", required=True, help="a Python interpreter that has vLLM")
    parser.add_argument("--vllm-settings", type=json.loads, default={}, help="JSON for vllm.LLM")
    arguments = parser.parse_args()
    warm_up, timed = batch(1, candidates=1, count=20), batch()
    job = {"model": MODEL, "precision": "bfloat16", "warm_up": warm_up, "batches": [timed]}
    (own,) = harness.run("with_promptshear", job)
    (vllm,) = harness.run("with_vllm", job | {"settings": arguments.vllm_settings}, arguments.vllm)
    few = job | {"batches": [timed | {"prompts": timed["prompts"][:GENERATE_CANDIDATES]}]}
    (plain,) = harness.run("with_transformers", few)
    (exact,) = harness.run("with_promptshear", few | {"precision": "float32"})
    seconds, scaled = own["seconds"], plain["seconds"] * CANDIDATES / GENERATE_CANDIDATES
    print(
        f"{len(own['answers']):,} replies in bfloat16, {own['tokens']:,} tokens\n"
        f"  promptshear  {seconds:6.1f} s, peak {own['peak_gb']:.2f} GB\n"
        f"  vLLM         {vllm['seconds']:6.1f} s, {vllm['seconds'] / seconds:.2f}x\n"
        f"  generate     {scaled:6.1f} s, {scaled / seconds:.1f}x "
        f"(from {GENERATE_CANDIDATES} candidates)\n"
        f"Replies that equal those in float32: promptshear {same(own, exact)}, "
        f"vLLM {same(vllm, exact)}, generate {same(plain, exact)}"
    )


if __name__ == "__main__":
    main()
