"""Generation through the public API, against a server whose replies are scripted."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import promptshear
from promptshear.errors import RunStoppedError, UsageError
from tests.fake_server import MODEL, fake_server

EXAMPLE = Path(__file__).parents[2] / "examples/extraction"
SUMS = [{"question": f"What is {n} plus {n}?", "answer": str(2 * n)} for n in range(1, 31)]
PROMPT = "Kindly guess.\n\nQ: {question}\nA:"
RUN = {"task": "generate", "unit": "word", "budget": "300k-tokens"}


def adds(messages):
    """Right unless told to guess. It then runs on into another question."""
    text = messages[-1]["content"]
    number = int((re.findall(r"(\d+) plus", text) or [0])[-1])
    return f"The answer is {0 if 'guess' in text else 2 * number}.\nQ: The answer is 1."


def evaluate(rows, answer=adds, **options):
    with fake_server(answer) as server:
        defaults = {"model": MODEL, "base_url": server.url, "task": "generate", "prompt": PROMPT}
        return promptshear.evaluate(rows, **defaults | options), server


@pytest.mark.parametrize("method", ["quine", "quine-steady", "threshold", "steepest", "random"])
def test_every_pruner_improves_a_generation_prompt(method, tmp_path):
    settings = {"max_candidates": 8} if method[0] in "qr" else {}
    with fake_server(adds) as server:
        result = promptshear.optimize(
            SUMS[:15],
            MODEL,
            base_url=server.url,
            out=tmp_path / "run",
            prompt="Kindly guess.\n\n<keep>Q: </keep>{question}",
            method=method,
            set=settings,
            **RUN,
        )
        assert promptshear.load(tmp_path / "run").predict([{"question": "50 plus 50"}]) == [
            "The answer is 100."
        ]
    assert (result.metric, result.tuned) == ("number", None)
    assert (result.start.test.score, result.best.test.score) == (0, 1)


def test_spell_rewrites_a_generation_prompt_through_its_own_server(tmp_path):
    with fake_server(adds) as server, fake_server(lambda _: "Sure: {Add up.} Bye") as rewriter:
        result = promptshear.optimize(
            SUMS,
            MODEL,
            base_url=server.url,
            rewriter=MODEL,
            rewriter_url=rewriter.url,
            out=tmp_path / "run",
            prompt=PROMPT,
            method="spell",
            set={"rounds": 1},
            **RUN,
        )
    assert result.best.prompt == "Add up.\n\nQ: {question}\nA:"
    assert "Of the rewriter's 10 replies, 1 were new, 9 repeated and 0 skipped." in result.notes


@pytest.mark.parametrize(
    ("answer", "metric", "max_tokens"),
    [
        ("-1,200.5", "number", 256),
        ("007", "exact", 16),
        ('{"city": "Oslo"}', "json", 32),
        ("A sentence of several words. " * 3, "f1", 80),
    ],
)
def test_the_metric_and_token_limit_suit_the_references(answer, metric, max_tokens):
    evaluation, server = evaluate([{"question": "Well?", "wanted": answer}], lambda _: answer)
    assert (evaluation.metric, evaluation.score) == (metric, 1)
    assert server.requests[-1].body["max_tokens"] == max_tokens


@pytest.mark.parametrize(
    ("answer", "options", "stop"),
    [
        ("one line", {}, ["\nQ:"]),
        ("one line", {"chat_template": False}, ["\nQ:", "\n"]),
        ("two\nlines", {"chat_template": False}, ["\nQ:"]),
        ("12", {"chat_template": False}, ["\nQ:"]),
        ("one line", {"prompt": '{question} becomes "'}, ['"']),
        ('a "quote"', {"prompt": '{question} becomes "'}, None),
        ("12", {"prompt": "{question} Think.", "chat_template": False}, ["\n\n"]),
        ("one line", {"stop": "END"}, ["END"]),
        ("one line", {"stop": ""}, None),
    ],
)
def test_stop_strings_never_cut_a_reference(answer, options, stop):
    _, server = evaluate([{"question": "Well?", "answer": answer}], **options)
    assert server.requests[-1].body.get("stop") == stop


def test_a_demonstration_closes_the_quote_that_the_prompt_opens():
    estimate = promptshear.estimate(
        SUMS,
        MODEL,
        base_url="http://127.0.0.1:1/v1",  # Never called.
        prompt='{question} "',
        shots=1,
        method="quine",
        **RUN,
    )
    assert re.fullmatch(r'What is \d+ plus \d+\? "\d+"\n\n\{question\} "', estimate.start)


def sampled(replies, **options):
    """Each seed gets the next of the replies."""
    with fake_server(lambda _: "") as server:
        by_seed = {}

        def answer(messages):
            body = server.requests[-1].body
            if (body.get("temperature"), body.get("top_k")) != (1, 10):
                return "ok"
            return by_seed.setdefault(body["seed"], replies[len(by_seed)])

        server.answer = answer
        evaluation = promptshear.evaluate(
            [{"question": "Well?", "answer": "7"}],
            model=MODEL,
            base_url=server.url,
            concurrency=1,
            task="generate",
            prompt=PROMPT,
            best_of=len(replies),
            **options,
        )
    return evaluation.predictions, list(by_seed)


def test_best_of_n_votes_where_the_metric_knows_the_answer():
    replies = ["Hmm", "So 7", "It is 5", "Hmm", "5.0 then", "Hmm"]
    predictions, seeds = sampled(replies)
    assert predictions == ["It is 5"]
    assert sampled(replies)[1] == seeds != sampled(replies, seed=1)[1]


def test_best_of_n_asks_a_metric_that_does_not():
    options = {"metric": "contains", "metric_options": {"strings": "please"}}
    assert sampled(["No", "No", "Yes please"], **options)[0] == ["Yes please"]


def test_a_judge_has_its_own_key_and_is_paid_from_the_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "for-the-judge")

    def verdict(messages):
        return "no" if "answer is 0" in messages[-1]["content"] else "yes"

    with fake_server(adds) as server, fake_server(verdict, key="for-the-judge") as judge:
        result = promptshear.optimize(
            [{"question": row["question"]} for row in SUMS],
            MODEL,
            base_url=server.url,
            prices={"input": 1, "output": 1},
            out=tmp_path / "run",
            prompt=PROMPT,
            method="threshold",
            metric="judge",
            metric_options={"rubric": "The sum is right."},
            judge=MODEL,
            judge_url=judge.url,
            judge_key_env="JUDGE_KEY",
            judge_prices={"input": 10, "output": 10},
            **RUN | {"budget": "0.2usd"},
        )
    assert (result.start.test.score, result.best.test.score) == (0, 1)
    assert result.spent.usd == pytest.approx(
        (server.billed_tokens + 10 * judge.billed_tokens) / 1e6
    )
    assert result.spent.usd <= 0.2
    assert not any("for-the-judge" in str(request.headers) for request in server.requests)


def test_a_metric_that_raises_stops_the_run_and_a_fixed_one_resumes_it(tmp_path):
    metric, run = tmp_path / "mine.py", tmp_path / "run"
    metric.write_text("def score(output, row):\n    raise KeyError('total')")
    options = {"prompt": PROMPT, "method": "steepest", "metric": f"{metric}:score", **RUN}
    with fake_server(adds) as server:
        with pytest.raises(RunStoppedError, match=r"KeyError \('total'\)"):
            promptshear.optimize(SUMS, MODEL, base_url=server.url, out=run, **options)
        metric.write_text("def score(output, row):\n    return f\"is {row['answer']}.\" in output")
        assert promptshear.resume(run).best.test.score == 1
        bodies = [json.dumps(request.body) for request in server.requests]
        assert len(bodies) == len(set(bodies))

        ran = tmp_path / "ran"
        metric.write_text(f"open({str(ran)!r}, 'w').close()\ndef score(output, row): return 1")
        received = shutil.copytree(run, tmp_path / "received")
        with pytest.raises(UsageError, match=r"run the code.*--trust"):
            promptshear.evaluate(SUMS, run=received)
        with pytest.raises(UsageError, match="--trust"):
            promptshear.resume(received, budget="100k-tokens")
        assert not ran.exists()
        assert promptshear.evaluate(SUMS, run=received, trust=True).score == 1
        assert ran.exists()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"question": "Well?"}], {}, "Say how to score"),
        ([{"question": "Well?"}], {"metric": "f1"}, "needs the right answers"),
        ([*SUMS, {"question": "?", "answer": "n/a"}], {"metric": "number"}, "Row 31.*no number"),
        (SUMS, {"metric": "json"}, "Row 1.*not a JSON object"),
        (SUMS, {"metric": "missing.py:score"}, "no file"),
        (SUMS, {"metric": "judge", "metric_options": {"rubric": "Kind."}}, "--judge MODEL"),
        (SUMS, {"judge": MODEL}, "--metric judge"),
        (SUMS, {"best_of": 4, "temperature": 0}, "samples that differ"),
        (SUMS, {"task": "classify", "best_of": 5}, "--task generate"),
        (SUMS, {"label_words": {"a": "b"}}, "--task classify"),
    ],
)
def test_mistakes_are_refused_before_any_request(rows, options, message):
    with pytest.raises(UsageError, match=message):
        evaluate(rows, lambda _: pytest.fail("The server was asked."), **options)


def test_the_extraction_example_runs_as_documented(tmp_path):
    with (EXAMPLE / "orders.csv").open() as file:
        orders = {row.pop("message"): row for row in csv.DictReader(file)}

    def extracts(messages):
        """Chatty, and so cut off, until the prompt stops calling it friendly."""
        text = messages[-1]["content"]
        order = next((order for message, order in orders.items() if message in text), {})
        return "Gladly! " * 60 * ("friendly" in text) + json.dumps(order)

    docs = (EXAMPLE.parents[1] / "docs/generation.md").read_text()
    assert (EXAMPLE / "metric.py").read_text().partition("\n\n")[2] in docs
    command = re.search(r"promptshear (optimize examples/extraction.*?)\n```", docs, re.DOTALL)[1]
    command = re.sub(r"--model \S+", f"--model {MODEL}", command)
    with fake_server(extracts) as server:
        more = ["--base-url", server.url, "--out", tmp_path / "run", "--json"]
        more += ["--method", "threshold", "--set", "rows=10", "--budget", "4-candidates"]
        printed = subprocess.run(
            [sys.executable, "-m", "promptshear", *command.replace("\\\n", "").split(), *more],
            cwd=EXAMPLE.parents[1],
            capture_output=True,
        )
    assert printed.returncode == 0, printed.stderr
    result = json.loads(printed.stdout)
    assert (result["start"]["test"]["score"], result["best"]["test"]["score"]) == (0, 1)
    assert '{"item": "pens", "quantity": 3, "city": "Rome"}' in result["best"]["prompt"]
    assert "start: --max-tokens cut off the reply to 30 test rows." in result["notes"]
