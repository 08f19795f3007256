"""A simulation: how often a whole run says "better" where no prompt is better.

python -m benchmarks.evidence FILE…

Each file has the columns `text` and `team`; the demo's distinct tickets are run too. The scripted
model is right on a random 60% of the tickets, anew for each prompt, and alike on all copies of a
ticket. It is called in this process, without HTTP.
"""

import hashlib
import re
import sys
import tempfile
from unittest.mock import patch

import promptshear
from benchmarks.table import print_table
from promptshear.data.demo import demo_rows
from promptshear.data.reading import read_table
from promptshear.models.server.connection import Connection
from tests.fake_server import FakeServer, Received

RUNS = 200
SYSTEM = "Route the ticket to one of our four teams, and say which."


def false_alarms(rows):
    teams = {row["text"]: row["team"] for row in rows}
    labels = sorted(set(teams.values()))
    better = changed = 0
    for seed in range(RUNS):

        def answer(messages, seed=seed):
            text = messages[-1]["content"]
            key = repr((seed, messages[:-1], re.sub(r"\d+", "", text)))
            wrong = hashlib.sha256(key.encode()).digest()[0] >= 0.6 * 256
            return labels[labels.index(teams.get(text, labels[0])) - wrong]

        server = FakeServer(answer, "text")

        def send(_, url, body, seconds, server=server):
            return server.respond(Received(url, {}, body)) if url.endswith("/completions") else {}

        with patch.object(Connection, "_send", send), tempfile.TemporaryDirectory() as folder:
            result = promptshear.optimize(
                rows,
                "fake",
                base_url="http://127.0.0.1:9/v1",
                system=SYSTEM,
                label="team",
                method="random",
                unit="word",
                budget="3-candidates",
                set={"rows": 40},
                concurrency=1,
                seed=seed,
                out=folder,
                report_rows=False,
            )
        changed += result.best.change.verdict != "unchanged"
        better += result.best.change.verdict == "better"
    return changed, better


if __name__ == "__main__":
    sources = {"distinct": demo_rows()} | {name: read_table(name).rows for name in sys.argv[1:]}
    lines = [[name, RUNS, *false_alarms(rows)] for name, rows in sources.items()]
    print_table(["Rows", "Runs", "Prompt changed", '"better"'], lines)
