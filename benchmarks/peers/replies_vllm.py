"""Chat replies from vLLM's CPU build, run by the interpreter of an environment that has it."""

from benchmarks.peers.harness import serve
from benchmarks.peers.replies import player
from benchmarks.peers.with_vllm import engine


def load(job):
    llm = engine(job)
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    tokenizer = llm.get_tokenizer()

    def reply(request):
        chats = [
            [{"role": role, "content": "".join(text for text, _ in spans)} for role, spans in chat]
            for chat in request["chats"]
        ]
        ids = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
        options = {"temperature": 0, "max_tokens": request["max_tokens"]}
        if job["choice"] and "labels" in request:
            options["structured_outputs"] = StructuredOutputsParams(choice=request["labels"])
        prompts = [{"prompt_token_ids": own} for own in ids]
        results = llm.generate(prompts, SamplingParams(**options), use_tqdm=False)
        return [result.outputs[0].text for result in results]

    return player(reply)


if __name__ == "__main__":
    serve(load)
