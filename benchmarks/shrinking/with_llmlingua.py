"""LLMLingua-2 cuts a system prompt to a given length. This runs in the peers' environment."""

import tiktoken
from llmlingua import PromptCompressor
from transformers import AutoTokenizer

from benchmarks.peers.harness import serve

MODEL = "microsoft/llmlingua-2-xlm-roberta-large-meetingbank"


def load(job):
    tokenizer = AutoTokenizer.from_pretrained(job["target"])
    tiktoken.encoding_for_model = lambda _name: tokenizer  # Lengths are in the target's tokens.
    compressor = PromptCompressor(MODEL, device_map="cpu", use_llmlingua2=True)

    def compress(task):
        # It misses the length that it is asked for, so the request is corrected a few times.
        asked, by_miss = task["length"], {}
        for _ in range(6):
            kept = compressor.compress_prompt(
                task["prompt"], target_token=asked, force_tokens=["\n"], force_reserve_digit=True
            )["compressed_prompt"]
            miss = len(tokenizer.encode(kept, add_special_tokens=False)) - task["length"]
            by_miss[abs(miss)] = kept
            asked = max(1, asked - miss)
        return {"prompt": by_miss[min(by_miss)]}

    return compress


if __name__ == "__main__":
    serve(load)
