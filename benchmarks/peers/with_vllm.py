"""vLLM's CPU build, run by the interpreter of an environment that has it."""

import os

from benchmarks.peers.harness import label_ids, serve, texts

CORES = sorted(os.sched_getaffinity(0))
ENVIRONMENT = {
    "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, CORES)),
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
    "VLLM_CPU_KVCACHE_SPACE": "4",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    # The allocator settings that promptshear gives itself.
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_TOP_PAD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}
# The fastest of those tried. Compiling, the default, beats eager mode.
SETTINGS = {"enable_prefix_caching": True, "block_size": 32, "max_num_batched_tokens": 1024}


def engine(job):
    os.environ.update(ENVIRONMENT | os.environ)
    from vllm import LLM

    settings = SETTINGS | {"max_model_len": 1024} | job["settings"]
    return LLM(job["model"], dtype=job["precision"], **settings)


def load(job):
    llm = engine(job)
    from vllm import SamplingParams

    tokenizer = llm.get_tokenizer()

    def generate(batch, **options):
        # One call to the tokenizer is faster than vLLM's own call for each text.
        prompts = [{"prompt_token_ids": ids} for ids in tokenizer(texts(batch)).input_ids]
        results = llm.generate(prompts, SamplingParams(temperature=0, **options), use_tqdm=False)
        return [result.outputs[0] for result in results]

    def answer(batch):
        if "labels" not in batch:
            outputs = generate(batch, max_tokens=batch["max_tokens"], stop=[batch["stop"]])
            return {"answers": [output.text for output in outputs]}
        ids = label_ids(tokenizer, batch)
        outputs = generate(
            batch, max_tokens=1, logprobs=len(ids), logprob_token_ids=ids, detokenize=False
        )
        return {"answers": [[output.logprobs[0][i].logprob for i in ids] for output in outputs]}

    return answer


if __name__ == "__main__":
    serve(load)
