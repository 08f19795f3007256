"""llama.cpp through llama-cpp-python's C bindings, with no server in the way.

Each candidate is one batch, in which the rows share the prompt's tokens.
"""

import os

import llama_cpp as llama
from tokenizers import Tokenizer

from benchmarks.peers.harness import serve, texts

CONTEXT = 4096
# The fastest of those tried.
SETTINGS = {"n_ubatch": 256, "flash_attn_type": 1, "kv_unified": True, "n_seq_max": 32}


def load(job):
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(
        job["file"].encode(), llama.llama_model_default_params()
    )
    settings, cores = llama.llama_context_default_params(), len(os.sched_getaffinity(0))
    sizes = {"n_ctx": CONTEXT, "n_batch": CONTEXT, "n_threads": cores, "n_threads_batch": cores}
    for name, value in (sizes | SETTINGS | job["settings"]).items():
        setattr(settings, name, value)
    context = llama.llama_init_from_model(model, settings)
    tokens = llama.llama_batch_init(CONTEXT, 0, settings.n_seq_max)
    tokenizer = Tokenizer.from_pretrained(job["model"])

    def add(token, position, sequences, is_read=False):
        place = tokens.n_tokens
        tokens.token[place], tokens.pos[place], tokens.logits[place] = token, position, is_read
        tokens.n_seq_id[place] = len(sequences)
        for index, sequence in enumerate(sequences):
            tokens.seq_id[place][index] = sequence
        tokens.n_tokens += 1

    def score(sequences, labels):
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        variety = [len(set(column)) for column in zip(*sequences, strict=False)]
        shared = next(place for place, kinds in enumerate(variety) if kinds > 1)
        tokens.n_tokens, reads = 0, []
        for position in range(shared):
            add(sequences[0][position], position, range(len(sequences)))
        for number, ids in enumerate(sequences):
            for position in range(shared, len(ids)):
                add(ids[position], position, [number], position == len(ids) - 1)
            reads.append(tokens.n_tokens - 1)
        if status := llama.llama_decode(context, tokens):
            raise RuntimeError(f"llama_decode returned {status}")
        return [[llama.llama_get_logits_ith(context, read)[i] for i in labels] for read in reads]

    def answer(batch):
        labels = [tokenizer.encode(f" {word}").ids[0] for word in batch["labels"]]
        ids, rows = [e.ids for e in tokenizer.encode_batch(texts(batch))], len(batch["rows"])
        candidates = [ids[first : first + rows] for first in range(0, len(ids), rows)]
        return {"answers": [own for each in candidates for own in score(each, labels)]}

    return answer


if __name__ == "__main__":
    serve(load)
