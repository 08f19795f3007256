"""Short ways to put questions to a server."""

from promptshear.models.base import Message, Query, ScoreLabels, Usage
from promptshear.models.server.model import ServerModel
from promptshear.models.server.probe import probe
from promptshear.models.server.settings import ServerSettings
from promptshear.prompts.template import Span
from tests.fake_server import MODEL

LABELS = ("negative", "positive")
SCORE = ScoreLabels(LABELS)


def cheerful(messages):
    return {"positive": 0.7, "negative": 0.2, "Well": 0.05}


def chat(text, system=None):
    user = Message("user", (Span(text, "row"),))
    return (Message("system", (Span(system),)), user) if system else (user,)


def probed(server, labels=LABELS, chats=None, **fields):
    name = getattr(server, "model", MODEL)
    settings = ServerSettings(base_url=server.url, **fields)
    dialect, _ = probe(name, settings, chats or [chat("Is this film any good?")], labels)
    return ServerModel(name, settings, dialect)


def numbered(count, question=SCORE):
    return [Query(chat(f"row {number:03}"), question) for number in range(count)]


def answered(model, queries):
    """The values in order, and their cost."""
    values, usage = {}, Usage()
    while waiting := [index for index in range(len(queries)) if index not in values]:
        for delivery in model.prepare([queries[index] for index in waiting]).run():
            values |= {waiting[place]: value for place, value in delivery.values.items()}
            usage += delivery.usage
    return [values[index] for index in range(len(queries))], usage
