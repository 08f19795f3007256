"""Chat replies from this project's engine."""

from benchmarks.peers.harness import serve
from benchmarks.peers.replies import player
from promptshear.models.base import Complete, CompleteLabel, Message, Query
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts.template import Span


def load(job):
    model = LocalModel(Checkpoint.find(job["model"]), job["precision"])

    def reply(request):
        question = Complete(request["max_tokens"])
        if "labels" in request:
            question = CompleteLabel(request["max_tokens"], labels=tuple(request["labels"]))
        chats = [
            tuple(Message(role, tuple(Span(*span) for span in spans)) for role, spans in chat)
            for chat in request["chats"]
        ]
        [delivery] = model.prepare([Query(chat, question) for chat in chats]).run()
        return [delivery.values[place].text for place in range(len(chats))]

    return player(reply)


if __name__ == "__main__":
    serve(load)
