"""LLMLingua-2 cuts the instruction and two demonstrations a class down to a given length."""

import tiktoken
from llmlingua import PromptCompressor
from transformers import AutoTokenizer

from benchmarks.peers.harness import serve
from benchmarks.peers.shared_models import QUERY, template

MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"


def load(job):
    tokenizer = AutoTokenizer.from_pretrained(job["target"])
    tiktoken.encoding_for_model = lambda _name: tokenizer  # Lengths are in the target's tokens.
    compressor = PromptCompressor(MODEL, device_map="cpu", use_llmlingua2=True)

    def compress(task):
        by_label = [[r for r in task["rows"] if r["label"] == label] for label in task["labels"]]
        shown = [rows[place] for place in range(2) for rows in by_label]
        text = template(task["instruction"], shown).removesuffix(QUERY)
        room = task["length"] - len(tokenizer.encode("\n\n" + QUERY.format(text="")))
        if room < 1:
            return {"prompt": QUERY}
        kept = compressor.compress_prompt(text, target_token=room)["compressed_prompt"]
        return {"prompt": template(kept)}

    return compress


if __name__ == "__main__":
    serve(load)
