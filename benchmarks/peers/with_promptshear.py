"""This project's engine."""

from benchmarks.peers.harness import serve
from promptshear.models.base import Complete, Message, Query, ScoreLabels
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts.template import Prompt


def load(job):
    model = LocalModel(Checkpoint.find(job["model"]), job["precision"], chat_template=False)

    def answer(batch):
        if "labels" in batch:
            question = ScoreLabels(tuple(batch["labels"]))
        else:
            question = Complete(batch["max_tokens"], (batch["stop"],))
        queries = [
            Query((Message("user", prompt.fill({"text": row})),), question)
            for prompt in (Prompt.parse(text, ["text"]) for text in batch["prompts"])
            for row in batch["rows"]
        ]
        (delivery,) = model.prepare(queries).run()
        values = [delivery.values[place] for place in range(len(queries))]
        answers = [value.tolist() if "labels" in batch else value.text for value in values]
        return {"answers": answers, "tokens": delivery.usage.tokens}

    return answer


if __name__ == "__main__":
    serve(load)
