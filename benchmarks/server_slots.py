"""The share of a server's slots that a batch keeps busy.

Run from the repository's root: python -m benchmarks.server_slots
"""

import time

from promptshear.models.base import Message, Query, ScoreLabels
from promptshear.models.server.model import ServerModel
from promptshear.models.server.probe import probe
from promptshear.models.server.settings import ServerSettings
from promptshear.prompts.template import Span
from tests.fake_server import MODEL, fake_server

LATENCY = 0.2
SLOTS = 32
REQUESTS = 1600
LABELS = ("negative", "positive")


def main() -> None:
    prompt = Span("Is this review negative or positive? " * 20)
    chats = [(Message("user", (prompt, Span(f"Row {row}", "row"))),) for row in range(REQUESTS)]
    with fake_server(lambda messages: {"positive": 0.7, "negative": 0.3}, slots=SLOTS) as server:
        settings = ServerSettings(base_url=server.url, concurrency=SLOTS)
        model = ServerModel(MODEL, settings, probe(MODEL, settings, chats, LABELS)[0])
        server.latency = LATENCY
        started = time.perf_counter()
        job = model.prepare([Query(chat, ScoreLabels(LABELS)) for chat in chats])
        answers = sum(len(delivery.values) for delivery in job.run())
        seconds = time.perf_counter() - started
    busy = answers * LATENCY / (SLOTS * seconds)
    print(f"{answers} requests in {seconds:.2f} s: {busy:.1%} of {SLOTS} slots busy")


if __name__ == "__main__":
    main()
