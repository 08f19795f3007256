"""Every `sh` and `python` example in the docs runs, on tiny models and a fake server."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from promptshear.config.budget import Budget
from promptshear.data.demo import demo_rows
from promptshear.models.local.loading import Checkpoint
from promptshear.prepare.planning import Planner
from promptshear.search.registry import METHODS
from tests.fake_server import fake_server
from tests.jobs import reviews, write_csv
from tests.tiny_models import build_tiny_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TICKETS = sorted(demo_rows(), key=lambda row: row["team"])[::16]
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("deep"), "roberta", num_hidden_layers=17)


@pytest.fixture
def small(monkeypatch, tiny_chat, deep):
    def find(name, find=Checkpoint.find):
        if "sentiment" in name or "cola" in name:
            return find(CLASSIFIER)
        return find(deep if "roberta" in name else tiny_chat)

    def chosen(_planner, given):
        assert given is None or Budget.parse(given)
        return Budget.parse("1-candidates")

    monkeypatch.setattr(Checkpoint, "find", find)
    monkeypatch.setattr(Planner, "_chosen", chosen)
    monkeypatch.setattr("promptshear.api.demo_rows", lambda: TICKETS)
    monkeypatch.setitem(sys.modules, "mlflow", MagicMock())  # It is no dependency.
    monkeypatch.setitem(METHODS, "truncate", None)  # So that the example's entry is undone.


@pytest.fixture
def files(tmp_path):
    for name in ("tickets.csv", "new.csv"):
        write_csv(tmp_path / name, TICKETS)
    write_csv(tmp_path / "reviews.csv", reviews(5))
    sums = [json.dumps({"question": f"Say {word}.", "answer": word}) for word in "abcdefgh"]
    (tmp_path / "questions.jsonl").write_text("\n".join(sums))
    (tmp_path / "prompt.txt").write_text("Read this with care.\n\nText: {text}\nAnswer:")
    (tmp_path / "new-prompt.txt").write_text("Text: {text}\nAnswer:")
    (tmp_path / "system.txt").write_text("Answer the ticket. Be kind.")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")


def answer(messages):
    return "[[ ## team ## ]]\nbilling" if "[[ ## team" in messages[0]["content"] else "yes billing"


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_run(page, cli, small, files):
    with fake_server(answer) as server:
        for language, code in examples(page):
            code = re.sub(r"https?://[^\s\"]+/v1", server.url, code)
            if language == "python":
                exec(code, {})
                continue
            for line in filter(None, code.replace("\\\n", "").splitlines()):
                program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
                if program == "promptshear":
                    ended = cli(*arguments)
                    assert ended.status == 0, f"{line}\n{ended.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
