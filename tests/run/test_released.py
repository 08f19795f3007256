"""What version 0.2.0 wrote and promised still holds. Its own code, taken from git, writes the runs.

Each run is used where it was made, and by one test, so that its trust markers apply.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import pytest

import promptshear
from promptshear.api import export
from promptshear.config.budget import Budget
from promptshear.config.callback import Callback
from promptshear.loop.driver import Driver
from promptshear.models.base import Usage
from promptshear.models.local.loading import Checkpoint
from promptshear.prepare.planning import Planner
from promptshear.prompts.template import Part, Prompt
from promptshear.search import registry
from promptshear.storage.answer_keys import answer_key
from promptshear.storage.documents import read_explanation, read_spec
from promptshear.storage.store import Store
from tests.fake_server import FakeServer, fake_server
from tests.jobs import PROMPT, Stopper, critic, findings, journal, on, reviews, write_csv
from tests.run import write_format_1

RELEASE = "93dba43"
ROWS = reviews(3, first=500)
CHECK = "promptshear evaluate DATA --run RUN --use best --answer reply"
FINISHED = ["base", "chat", "int8", "top-logprobs", "named-tokens", "text", "generation"]
MIDWAY = ["Searching", 0.3, 1]


def pupil(messages):
    """Reads the row correctly only after a demonstration."""
    shown = len(re.findall("was (?:fun|dull)", messages[-1]["content"])) > 1
    return critic(messages) if shown else {"negative": 0.7, "positive": 0.2}


def plans(serve, causal, chat):
    def local(model, **options):
        usual = {"data": reviews(10), "prompt": PROMPT, "budget": "3k-tokens"}
        return {"options": {"model": model, **usual, **options}}

    def served(name, flavour="plain", answer=critic, **options):
        server = serve(name, answer, flavour)
        return {"options": on(server, **{"data": reviews(8), "budget": "6k-tokens", **options})}

    int8 = local(causal, screening="int8", dtype="bfloat16")
    auto = {"method": "auto", "data": reviews(), "budget": "20k-tokens"}
    return {
        "base": local(causal, set={"gradients": False}) | {"explain": "2k-tokens"},
        "chat": local(chat),
        "int8": int8,
        "top-logprobs": served("top-logprobs", method="auto") | {"extend": "3k-tokens"},
        "named-tokens": served("named-tokens", "vllm") | {"explain": "2k-tokens"},
        "text": served("text", "text", prompt=None, system="Always grumble. Rate the review."),
        "generation": served("generation", task="generate", max_tokens=4),
        "local-midway": local(chat, budget="6k-tokens") | {"stop": MIDWAY},
        "local-test": local(causal, test=reviews(51, 100)) | {"stop": ["Testing", 0, 3]},
        "int8-midway": int8 | {"stop": MIDWAY},
        "auto-midway": served("auto-midway", **auto) | {"stop": ["Searching", 0.5, 1]},
        "paper-midway": served("paper-midway") | {"stop": MIDWAY},
        "text-midway": served("text-midway", "text", **auto) | {"stop": MIDWAY},
        "extension": served("extension", **auto) | {"extend": "8k-tokens", "stop": MIDWAY},
        "test": served("test", **auto | {"test": reviews(51, 100)}) | {"stop": ["Testing", 0, 3]},
        "spent": served("spent", **auto) | {"stop": ["Searching", 0.5, 1]},
        "quoting": served("quoting", answer=pupil, **auto) | {"stop": ["Testing", 0, 1]},
        "quoting-unbroken": served("quoting-unbroken", answer=pupil, **auto),
    }


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=Path(__file__).parents[2], capture_output=True)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The released source and manual."""
    if not shutil.which("git"):
        pytest.skip("git is not installed, so the released code cannot be extracted.")
    archive = git("archive", RELEASE, "src", "docs", "README.md")
    if archive.returncode:
        reason = f"Commit {RELEASE}, which is version 0.2.0, is not in this checkout."
        is_whole = git("rev-parse", "--is-shallow-repository").stdout.strip() == b"false"
        (pytest.fail if is_whole and os.environ.get("CI") == "true" else pytest.skip)(reason)
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


class Written(NamedTuple):
    folder: Path
    plans: dict
    servers: dict[str, FakeServer]
    keys: dict
    runs: dict

    def run(self, name):
        if self.runs[name] is None:
            pytest.skip("Version 0.2.0 cannot screen in int8 on this CPU.")
        return self.folder / name, self.runs[name]


@pytest.fixture(scope="session")
def written(release, tmp_path_factory, tiny_causal, tiny_chat):
    folder, servers = tmp_path_factory.mktemp("written"), {}
    with ExitStack() as stack:

        def serve(name, answer, flavour):
            return servers.setdefault(name, stack.enter_context(fake_server(answer, flavour)))

        runs = plans(serve, tiny_causal, tiny_chat)
        (folder / "plan.json").write_text(json.dumps({"rows": ROWS, "runs": runs}))
        state = tmp_path_factory.getbasetemp() / "state"
        ended = subprocess.run(
            [sys.executable, write_format_1.__file__, folder / "plan.json"],
            env=os.environ | {"PYTHONPATH": str(release / "src"), "XDG_STATE_HOME": str(state)},
            capture_output=True,
            text=True,
        )
        assert ended.returncode == 0, ended.stderr
        yield Written(folder, runs, servers, **json.loads((folder / "recorded.json").read_text()))


@pytest.mark.parametrize("question", write_format_1.queries())
def test_answers_keep_their_keys(written, question):
    keys = [answer_key("a model", query).hex() for query in write_format_1.queries()[question]]
    assert keys == written.keys[question]


def assert_predicts(folder, recorded):
    found = list(promptshear.load(folder).stream(ROWS))
    for own, (output, probabilities) in zip(found, recorded["predictions"], strict=True):
        assert own.output == output
        assert own.probabilities == (probabilities and pytest.approx(probabilities, abs=1e-5))


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_opens_whole(written, name):
    folder, recorded = written.run(name)
    plan, server = written.plans[name], written.servers.get(name)
    files = {path: path.read_bytes() for path in folder.iterdir()}
    folder.chmod(0o555)
    assert_predicts(folder, recorded)
    folder.chmod(0o755)
    assert {path: path.read_bytes() for path in folder.iterdir()} == files  # Root may write.

    result, saved = promptshear.load(folder).result, json.loads(files[folder / "result.json"])
    assert (saved["format"], result.version) == (1, "0.2.0")
    assert result.recommended == ("tuned" if saved["tuned"] else "best")
    assert result.answer == ("reply" if name in ("text", "generation") else "ranked")
    assert not server or name == "generation" or result.model.dialect.route == name
    assert len(result.earlier) == ("extend" in plan)
    assert ("in int8" in " ".join(result.notes)) == (name == "int8")
    assert promptshear.evaluate(ROWS, run=folder).score == recorded["score"]
    ranks_replies = name in ("chat", "top-logprobs", "named-tokens")
    assert (CHECK in " ".join(result.notes)) == ranks_replies
    if ranks_replies:
        assert promptshear.evaluate(ROWS, run=folder, use="best", answer="reply").answer == "reply"

    calls = server and len(server.requests)
    for format, text in recorded["exports"].items():
        assert export(folder, format) == text
    compile(export(folder, "python"), "export", "exec")
    assert export(folder, "promptfoo")
    assert promptshear.write_report(folder).is_file()
    assert bool(read_explanation(result)) == ("explain" in plan)
    assert read_spec(folder).rows.counts == result.split
    assert promptshear.resume(folder) == result
    assert calls == (server and len(server.requests))
    assert_predicts(folder, recorded)

    assert promptshear.explain(folder, budget="2k-tokens").rows
    further = promptshear.resume(folder, budget="3k-tokens")
    assert further.answer == result.answer and further.earlier[-1].best == result.best
    assert (further.settings.unit == "word") == (result.settings.method == "auto")
    assert not any("began this search" in note for note in further.notes)


def test_another_model_still_ranks(tiny_chat, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")
    assert promptshear.evaluate(ROWS, run=folder, model=tiny_chat).answer == "ranked"


class Listener(Callback):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


def bodies(requests):
    return {json.dumps(request.body, sort_keys=True) for request in requests}


@pytest.fixture
def scored(monkeypatch):
    """Every request for scores."""
    requests, score = [], Driver._score
    monkeypatch.setattr(Driver, "_score", lambda self, r: requests.append(r) or score(self, r))
    return requests


@pytest.mark.parametrize(
    "name",
    [
        *("local-midway", "local-test", "int8-midway"),
        *("auto-midway", "paper-midway", "text-midway", "extension", "test", "quoting"),
    ],
)
def test_an_interrupted_run_goes_on(written, name, scored):
    folder, _ = written.run(name)
    plan, server, listener = written.plans[name], written.servers.get(name), Listener()
    saved, calls = (folder / "prompt.txt").read_text(), server and len(server.requests)
    spec, before = read_spec(folder), journal(folder)
    warm = Prompt(tuple(spec.warm_start.parts))
    assert warm.text + "\n" == saved and Part("Use one word.", "frozen") in warm.parts
    assert name == "int8-midway" or warm != Prompt(tuple(spec.start))
    if name == "quoting":
        # The same run, left unbroken, kept the marks that prompt.txt does not.
        winner = promptshear.load(written.run("quoting-unbroken")[0]).result.best.template
        assert warm == winner and warm.demonstrations == winner.demonstrations != []

    result = promptshear.resume(folder, callback=listener)
    assert "goes on from its best prompt so far" in listener.notes[0]
    assert listener.notes[0] in result.notes
    assert any(warm in request.prompts for request in scored)
    assert not any({*r.rows} & {*p.demonstrations} for r in scored for p in r.prompts)
    assert Part("Use one word.", "frozen") in result.best.parts
    assert result.answer == ("reply" if name == "text-midway" else "ranked")
    budget = sum(
        Budget.parse(b).amount for b in (plan["options"]["budget"], plan.get("extend")) if b
    )
    assert sum(s.usage.tokens for s in before if s.phase >= 0) <= result.spent.tokens <= budget
    assert name != "local-test" or result.tuned
    if server:
        assert result.spent.tokens == server.billed_tokens and result.best.test.score == 1
        stored = server.requests[spec.probing.calls : calls]  # A probe's answers are not kept.
        assert not bodies(stored) & bodies(server.requests[calls:])


def test_a_search_that_spent_its_budget_keeps_its_best_prompt_through_another_stop(written):
    folder, _ = written.run("spent")
    saved = (folder / "prompt.txt").read_text()
    with closing(Store.open(folder)) as store:
        # Only the test can still be paid for, and no stored answer compares the prompts.
        steps = store.steps()
        left = 17_500 - sum(step.usage.tokens for step in steps)
        store.record(steps[0]._replace(request=b"", usage=steps[0].usage + Usage(left)), {})
        with store._database:
            store._database.execute("DELETE FROM answers")
    unbroken = promptshear.resume(shutil.copytree(folder, folder.with_name("copy")), trust=True)
    with pytest.raises(KeyboardInterrupt):
        promptshear.resume(folder, callback=Stopper(at=3))
    assert (folder / "prompt.txt").read_text() == saved == unbroken.best.prompt + "\n"
    assert findings(promptshear.resume(folder)) == findings(unbroken)
    assert 17_500 < unbroken.spent.tokens <= 20_000


def test_the_released_manuals_search_examples_run(release, tiny_causal, tmp_path, monkeypatch):
    find = Checkpoint.find
    monkeypatch.setattr(Checkpoint, "find", lambda _: find(tiny_causal))
    monkeypatch.setattr(Planner, "_chosen", lambda *_: Budget.parse("3-candidates"))
    monkeypatch.setitem(registry.METHODS, "truncate", None)  # So that the example's is undone.
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "reviews.csv", reviews(5))
    manual = "\n".join(page.read_text("utf-8") for page in release.rglob("*.md"))
    examples = re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.M)
    examples = [code for code in examples if "promptshear.search" in code]
    assert examples
    for code in examples:
        exec(code, {})
    assert promptshear.load(tmp_path / "runs/reviews-1").result.spent.candidates
