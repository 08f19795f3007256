"""Candidates a second on the CPU, beside vLLM and llama.cpp, each exact and quantized.

python -m benchmarks.engines --vllm PYTHON --llama-cpp PYTHON --gguf FOLDER

Each interpreter has its peer; llama-cpp-python is built for the machine, and needs `tokenizers`.
The folder holds files such as gpt2.Q8_0.gguf, and each of a model's files is timed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.peers import harness
from benchmarks.peers.quantized import save_int8
from benchmarks.runner import GPT2
from benchmarks.scoring import batch
from benchmarks.table import print_table

# Enough candidates to keep the fastest engine busy for some seconds.
CANDIDATES = {GPT2: 50, "HuggingFaceTB/SmolLM2-360M-Instruct": 25}
CHECKED_CANDIDATES = 5


def compare(model, arguments):
    timed = batch(model, "sst2", candidates=CANDIDATES[model])
    warm_up = batch(model, "sst2", number=1, candidates=4)
    job = {"model": model, "precision": "bfloat16", "settings": {}}
    job |= {"warm_up": warm_up, "batches": [timed]}
    few = timed | {"prompts": timed["prompts"][:CHECKED_CANDIDATES]}
    [exact] = harness.run(
        "with_promptshear", {"model": model, "precision": "float32", "batches": [few]}
    )
    results = {
        "promptshear bfloat16": harness.run("with_promptshear", job),
        "vLLM bfloat16": harness.run("with_vllm", job, arguments.vllm),
    }
    with tempfile.TemporaryDirectory() as folder:
        quantized = job | {"model": save_int8(model, folder)}
        results["vLLM int8"] = harness.run("with_vllm", quantized, arguments.vllm)
    for file in sorted(arguments.gguf.glob(f"{Path(model).name}.*.gguf")):
        name, own = f"llama.cpp {file.suffixes[-2][1:]}", job | {"file": str(file)}
        results[name] = harness.run("with_llama_cpp", own, arguments.llama_cpp)
    expected = softmax(exact["answers"], axis=1)
    seconds = {name: result["seconds"] for name, [result] in results.items()}
    for name, [result] in results.items():
        error = np.abs(softmax(result["answers"][: len(expected)], axis=1) - expected).mean()
        lead = seconds[name] / seconds["promptshear bfloat16"]
        figures = [f"{number:.2f}" for number in (CANDIDATES[model] / seconds[name], lead)]
        yield [Path(model).name, name, *figures, f"{error:.3f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", required=True)
    parser.add_argument("--llama-cpp", required=True)
    parser.add_argument("--gguf", required=True, type=Path)
    parser.add_argument("--models", nargs="+", choices=CANDIDATES, default=list(CANDIDATES))
    arguments = parser.parse_args()
    header = ["Model", "Engine", "Candidates/s", "Our lead", "Error"]
    for model in arguments.models:
        print_table(header, list(compare(model, arguments)))


if __name__ == "__main__":
    main()
