"""Small jobs for whole runs: model-written rows, a server that reads them, and the command line."""

import csv
import json
import random
import sys
import zlib
from contextlib import closing
from typing import NamedTuple

import pytest

from promptshear.cli.app import main
from promptshear.config.callback import Callback
from promptshear.models.server import connection
from promptshear.storage.store import Store
from tests.fake_server import MODEL, fake_server

COMMAND = [sys.executable, "-m", "promptshear"]
PROMPT = "Rate the review. Always grumble. <keep>Use one word.</keep>\n\nReview: {text}\nMood:"
MOODS = {"negative": "dull", "positive": "fun"}
_THINGS = ["film", "plot", "cast", "score", "ending", "script", "pace", "sequel"]


def spelt(number):
    """In letters, since rows that differ only in their numbers count as copies."""
    return str(number).translate(str.maketrans("0123456789", "bcdfghjklm"))


def reviews(per_class=15, first=0):
    rng = random.Random(first)
    return [
        {"text": f"the {rng.choice(_THINGS)} in {spelt(number)} was {mood}", "label": label}
        for number in range(first, first + per_class)
        for label, mood in MOODS.items()
    ]


def critic(messages):
    """Reads the row correctly, unless told to grumble."""
    text = "\n".join(message["content"] for message in messages)
    pleased = text.rfind("was fun") > text.rfind("was dull") and "grumble" not in text
    return {"positive": 0.7, "negative": 0.2} if pleased else {"negative": 0.7, "positive": 0.2}


def rewriter(messages):
    rng = random.Random(zlib.crc32(messages[-1]["content"].encode()))
    return "{Say how the writer felt about the " + " and ".join(rng.sample(_THINGS, 2)) + ".}"


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def on(server, **options):
    """The options of a short run against a fake server."""
    usual = {"prompt": PROMPT, "method": "threshold", "budget": "12k-tokens", "concurrency": 4}
    return {"model": MODEL, "base_url": server.url, **usual, **options}


def flags(options, folder):
    """The same options for the command line."""
    arguments = []
    for name, value in options.items():
        if name in ("prompt", "system") and value:
            (folder / f"{name}.txt").write_text(value + "\n", encoding="utf-8")
            value = folder / f"{name}.txt"
        if value is not None:
            arguments += [f"--{name.replace('_', '-')}", str(value)]
    return arguments


def findings(result):
    """All of a result but its clock times."""
    return result.model_dump(
        exclude={"spent": {"seconds"}, "history": {"__all__": {"seconds"}}, "sources": True}
    )


def journal(folder):
    with closing(Store.open(folder)) as store:
        return store.steps()


class Stopper(Callback):
    """Presses Ctrl-C at the given update, and counts them."""

    def __init__(self, at=None):
        self.at, self.updates = at, 0

    def update(self, status):
        self.updates += 1
        if self.updates == self.at:
            raise KeyboardInterrupt


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command in this process, from an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["promptshear", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return Ended(end.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def critic_server(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_WAIT", 0.001)
    with fake_server(critic) as server:
        yield server


@pytest.fixture
def reviews_file(tmp_path):
    return write_csv(tmp_path / "reviews.csv", reviews())
