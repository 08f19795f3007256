"""Plain `transformers`, as PromptQuine's reference uses it: one padded batch for each candidate."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.peers.harness import label_ids, serve, texts


def load(job):
    model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=job["precision"]).eval()
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    tokenizer.pad_token = tokenizer.eos_token

    def score(batch):
        inputs = tokenizer(texts(batch), padding=True, padding_side="right", return_tensors="pt")
        last = inputs.attention_mask.sum(1) - 1
        logits = model(**inputs).logits[torch.arange(len(last)), last]
        return logits[:, label_ids(tokenizer, batch)].tolist()

    def complete(batch):
        inputs = tokenizer(texts(batch), padding=True, padding_side="left", return_tensors="pt")
        outputs = model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=batch["max_tokens"],
            eos_token_id=stopping_tokens(batch["stop"]),
            pad_token_id=tokenizer.eos_token_id,
        )
        new = outputs[:, inputs.input_ids.shape[1] :]
        replies = tokenizer.batch_decode(new, skip_special_tokens=True)
        return [reply.split(batch["stop"])[0] for reply in replies]

    vocabulary = tokenizer.batch_decode([[i] for i in range(len(tokenizer))])

    def stopping_tokens(character):
        return [tokenizer.eos_token_id, *(i for i, t in enumerate(vocabulary) if character in t)]

    @torch.inference_mode()
    def answer(batch):
        step = score if "labels" in batch else complete
        return {"answers": [a for p in batch["prompts"] for a in step(batch | {"prompts": [p]})]}

    return answer


if __name__ == "__main__":
    serve(load)
