"""A user's own function as the target. The functions here are scripted, and call no model."""

import asyncio
import contextvars
import itertools
import json
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest

import promptshear
from promptshear import RunStoppedError, UsageError
from promptshear.report.repeat_command import repeat_command
from tests.fake_server import MODEL, fake_server
from tests.jobs import Stopper, findings, reviews, spelt

START = "Rate the review. Always grumble. Be polite to minors.\n\nReview: {text}\nMood:"
BEST = START.replace(" Always grumble.", "")
ROWS = reviews(20)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer(prompt, row):
    text = prompt.format(text=row["text"])
    return "positive" if "was fun" in text and "grumble" not in text else "negative"


def score(output, row):
    return output == row["label"]


class Recorded:
    def __init__(self, function=answer):
        self.function, self.calls = function, []

    def __call__(self, prompt, row):
        self.calls.append((prompt, row))
        return self.function(prompt, row)


def run(program=answer, rows=ROWS, **options):
    usual = {"prompt": START, "metric": score, "budget": "300-calls", "concurrency": 1}
    return promptshear.optimize(rows, program=program, **usual | {"out": "run"} | options)


def test_a_run_gives_a_verdict_a_report_and_an_export(cli):
    program = Recorded()
    result = run(program, concurrency=None, budget=None)
    assert (result.recommended, result.best.prompt, result.best.test.score) == ("best", BEST, 1)
    assert "shorter" in result.reason and result.best.tokens is None
    assert program.calls[0][0] == START
    assert result.spent.calls == len(program.calls) == len({str(c) for c in program.calls})
    assert result.spent.tokens == 0
    tested = [row["text"] for _, row in program.calls[-2 * result.split.test :]]
    assert not set(tested) & {row["text"] for _, row in program.calls[: -len(tested)]}

    assert cli("export", "run").out == Path("run/prompt.txt").read_text() == BEST + "\n"
    summary = cli("resume", "run").out
    assert f"Spent {result.spent.calls} calls" in summary and "tokens a call" not in summary
    page = Path("run/report.html").read_text()
    assert "Calls spent" in page and not re.search("promptshear (predict|explain|evaluate)", page)
    for command, message in {
        "export run --format python": "export its prompt as text",
        "explain run": "has no model to ask",
        "predict run rows.json": "has no model to ask",
        "evaluate rows.json --run run --model other": "has no model to ask",
        "resume run --budget 50-calls": "pass it again as program=",
    }.items():
        Path("rows.json").write_text(json.dumps(ROWS))
        ended = cli(*command.split())
        assert ended.status == 2 and message in ended.err, command


@pytest.mark.parametrize("calls", [65, 130])
@pytest.mark.parametrize("method", ["auto", "threshold", "random", "quine"])
def test_a_budget_in_calls_is_never_exceeded(method, calls):
    program = Recorded()
    result = run(program, budget=f"{calls}-calls", method=method)
    assert 15 < result.spent.calls == len(program.calls) <= calls


@pytest.mark.parametrize("budget", ["1s", "5-candidates"])
def test_other_budgets_and_the_built_in_metric(budget):
    result = run(budget=budget, metric=None)
    assert (result.metric, result.best.prompt) == ("exact", BEST)


def test_named_texts_come_back_by_name_and_are_guarded_apart():
    start = {"plan": "Be brief. Read {text}.\r\n", "assistant": "Be brief. Always grumble. Go on. "}

    def chain(prompt, row):
        return answer(prompt["plan"] + prompt["assistant"], row)

    program = Recorded(chain)
    result = run(program, prompt=start)
    best = start | {"assistant": "Be brief. Go on. "}
    assert program.calls[0][0] == result.start.prompt == start
    assert result.best.prompt == promptshear.load("run").result.best.prompt == best
    assert json.loads(promptshear.export("run")) == best
    assert json.loads(Path("run/prompt.json").read_text()) == best
    assert result.removed == ["Always grumble."]


def test_the_report_says_how_to_repeat_it():
    first = run(prompt=START.replace("Rate the review.", "<keep>Rate the review.</keep>"))
    exec(repeat_command(first), {"promptshear": promptshear, "rows": ROWS, **globals()})
    assert findings(promptshear.load("runs/repeat").result) == findings(first)


def test_a_report_without_rows_leaves_out_the_feedback():
    run(metric=lambda output, row: (score(output, row) / 2, "Maria is owed more."))
    assert "Maria" in Path("run/report.html").read_text()
    page = promptshear.write_report("run", rows=False).read_text()
    assert "The largest group is" in page and "Maria" not in page


def test_a_rewriter_adds_text_before_the_row():
    def shouting(prompt, row):
        return row["label"].upper() if "capital" in prompt.format(text="") else row["label"]

    with fake_server(lambda _: "{Write the mood in capital letters.}") as server:
        result = run(
            shouting,
            prompt=BEST,
            metric=lambda output, row: (output.isupper(), ["Too quiet."]),
            rewriter=MODEL,
            rewriter_url=server.url,
        )
    assert result.best.prompt == BEST.replace("\n\n", " Write the mood in capital letters.\n\n")
    assert result.recommended == "best" and result.spent.tokens == server.billed_tokens


def test_async_functions_run_side_by_side_under_a_running_loop():
    user, loops, busy = contextvars.ContextVar("user"), set(), Counter()

    async def slow(prompt, row):
        loops.add((asyncio.get_running_loop(), user.get()))
        busy["now"] += 1
        busy["most"] = max(busy["most"], busy["now"])
        await asyncio.sleep(0.005)
        busy["now"] -= 1
        return answer(prompt, row)

    async def judge(output, row):
        return score(output, row), "Fine."

    async def notebook():
        user.set("me")
        return run(slow, metric=judge, concurrency=4)

    assert asyncio.run(notebook()).best.prompt == BEST
    assert len(loops) == 1 and 1 < busy["most"] <= 4


@dataclass
class Review:
    text: str
    label: str


def test_rows_and_outputs_arrive_as_they_are():
    extra = {"n": 1, "x": 1.0, "none": None, "tags": ["a", {"b": True}], " Note ": "a\r\nb"}
    rows = [row | extra | {"messages": [{"role": "user", "content": "Hi"}]} for row in ROWS]

    def taking(prompt, row):
        assert threading.current_thread() is threading.main_thread()
        assert repr(row) in map(repr, rows)
        row["tags"].clear()
        return Review(row.pop("label"), answer(prompt, row))

    def metric(output, row):
        return isinstance(output, Review) and score(output.label, row)

    assert run(taking, rows, metric=metric).best.prompt == BEST
    rows = [{name: cell for name, cell in row.items() if name != "x"} for row in rows]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)), "utf-8-sig", newline="\r\n")
    assert run(taking, "rows.jsonl", metric=metric, out="file").best.prompt == BEST


@pytest.mark.parametrize(
    "make",
    [
        lambda row: row | {"day": date(2024, 1, 2), "raw": b"\xff", "pair": (1, 2), "o": object()},
        lambda row: Review(**row),
    ],
)
def test_rows_that_json_cannot_hold_are_given_again(make):
    def fields(row):
        assert row in rows
        return row if isinstance(row, dict) else vars(row)

    functions = {
        "program": lambda prompt, row: answer(prompt, fields(row)),
        "metric": lambda output, row: score(output, fields(row)),
    }
    rows = list(map(make, ROWS))
    with pytest.raises(KeyboardInterrupt):
        run(rows=rows, callback=Stopper(4), **functions)
    rows = list(map(make, ROWS))
    for wrong in (None, rows[1:]):
        with pytest.raises(UsageError, match="again as rows="):
            promptshear.resume("run", rows=wrong, **functions)
    assert promptshear.resume("run", rows=rows, **functions).best.prompt == BEST


def test_structured_outputs_meet_the_json_metric():
    rows = [{"text": row["text"], "expected": {"label": row["label"]}} for row in ROWS]
    result = run(lambda prompt, row: {"label": answer(prompt, row)}, rows, metric=None)
    assert (result.metric, result.best.test.score) == ("json", 1)


def test_rows_may_be_bare_values_or_differ_only_by_id():
    texts = [row["text"] for row in ROWS]
    for out, rows in {"a": texts, "b": [{"id": spelt(n), "ask": "Go"} for n in range(40)]}.items():
        result = run(lambda _, row: row, rows, metric=lambda output, row: output == row, out=out)
        assert (result.split.test, result.best.prompt) == (8, START)


def test_a_resumed_run_repeats_no_call_and_ends_the_same():
    whole, broken = Recorded(), Recorded()
    unbroken = run(whole, out="whole")
    with pytest.raises(KeyboardInterrupt) as stop:
        run(broken, callback=Stopper(6))
    assert "promptshear.resume('run', program=…, metric=…)" in stop.value.__notes__[0]
    with pytest.raises(UsageError, match="program was Recorded, not answer"):
        promptshear.resume("run", program=answer, metric=score)
    assert findings(promptshear.resume("run", program=broken, metric=score)) == findings(unbroken)
    assert broken.calls == whole.calls
    more = promptshear.resume("run", program=broken, metric=score, budget="90-calls")
    assert len(more.earlier) == 1 and more.spent.calls == len(broken.calls)


def test_passing_failures_are_tried_again_and_counted():
    count = itertools.count()

    def flaky(prompt, row):
        if next(count) % 9 == 0:
            raise TimeoutError("slow down")
        return answer(prompt, row)

    with pytest.warns(match=r"flaky raised in \d+ calls.*slow down"):
        result = run(flaky)
    assert (result.best.prompt, result.best.test.score, result.split.refused) == (BEST, 1, 0)
    assert result.spent.calls == next(count) <= 300


@pytest.mark.parametrize("concurrency", [1, 8])
def test_rows_that_always_raise_are_set_aside_and_named(concurrency):
    rows = reviews(40)
    bad = random.Random(0).sample(rows, 16)

    def picky(prompt, row):
        return {}["missing"] if row in bad else answer(prompt, row)

    program = Recorded(picky)
    with pytest.warns(match="KeyError"):
        result = run(program, rows, concurrency=concurrency)
    assert (result.best.prompt, result.best.test.score) == (BEST, 1)
    assert result.split.refused == len({row["text"] for _, row in program.calls if row in bad})
    assert any("The program raised on" in n and "KeyError" in n for n in result.notes)
    assert result.spent.calls == len(program.calls) <= 300


@pytest.mark.parametrize(
    "message",
    [
        "400 for url 'http://127.0.0.1/v1?key=%s&alt=json'",
        "Bad header {'Authorization': 'Bearer %s'}",
        "Refused {'x-api-key': '%s'}",
        "Cannot reach postgres://me:%s@127.0.0.1/docs",
        "Incorrect: sk-%s.",
    ],
)
def test_a_key_in_an_error_is_never_stored(message):
    def remote(prompt, row):
        if row == ROWS[0]:
            raise RuntimeError(f"No key: 'customer_name'. {message % 'madeup0123456789'}")
        return answer(prompt, row)

    with pytest.warns(match=r"customer_name.*\[key\]"):
        assert run(remote).split.refused == 1
    assert not any(b"madeup" in path.read_bytes() for path in Path("run").iterdir())


def test_a_prompt_that_makes_it_raise_cannot_win():
    def fragile(prompt, row):
        if "grumble" not in prompt and row["label"] == "negative":
            raise ValueError("unparsed")
        return answer(prompt, row)

    with pytest.warns(match="unparsed"):
        result = run(fragile)
    assert result.best.prompt == START
    assert any("raised with 1 candidate" in note for note in result.notes)


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("after", [0, 10, 45])
def test_an_outage_stops_the_run_and_leaves_no_trace(after, concurrency):
    def remote(prompt, row):
        if is_down and len(program.calls) > after:
            raise ConnectionError("no route")
        return answer(prompt, row)

    program, is_down = Recorded(remote), True
    with pytest.raises(RunStoppedError, match=r"calls in a row.*no route") as stop:
        run(program, concurrency=concurrency)
    assert isinstance(stop.value.__cause__, ConnectionError) and len(program.calls) < after + 25
    with pytest.raises(RunStoppedError):
        promptshear.resume("run", program=program, metric=score)
    is_down = False
    result = promptshear.resume("run", program=program, metric=score)
    assert (result.best.prompt, result.split.refused, result.notes) == (BEST, 0, [])
    assert result.spent.calls == len(program.calls)


def test_too_many_failing_rows_stop_the_run():
    def half(prompt, row):
        return answer(prompt, row) if is_mended or row["label"] == "negative" else 1 / 0

    is_mended = False
    with pytest.raises(RunStoppedError, match=r"too many to set aside.*ZeroDivisionError"):
        run(half)
    is_mended = True
    assert promptshear.resume("run", program=half, metric=score).split.refused == 0


async def exiting(output, row):
    raise SystemExit(1)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda output, row: row["lable"], "raised KeyError"),
        (exiting, "raised SystemExit"),
        *(
            (lambda output, row, value=value: value, "Make it return a finite number")
            for value in (None, "1", float("nan"), (None, "Bad."), (1, 2, 3), {"score": 1})
        ),
    ],
)
def test_a_broken_metric_is_never_a_score(metric, message):
    with pytest.raises(RunStoppedError, match=message):
        run(metric=metric)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gpt2"}, "not both"),
        ({"program": None}, "Give a model"),
        ({"program": "answer"}, "takes a function"),
        ({"prompt": None}, "needs a prompt"),
        ({"prompt": {"a": 1}}, "needs a prompt"),
        ({"prompt": {"": "Go."}}, "needs a prompt"),
        ({"prompt": {}}, "is empty"),
        ({"program": None, "model": "gpt2", "prompt": {"a": "Go."}}, "are for a program"),
        ({"budget": 500}, "with its unit"),
        ({"budget": "2usd"}, "cannot be in usd"),
        ({"budget": "20-calls"}, "at least 38 calls"),
        ({"program": None, "model": "gpt2"}, "cannot be in calls"),
        ({"temperature": 0}, "temperature is for a model"),
        ({"shots": 2}, "shots is for a model"),
        ({"label": "mood"}, "no column 'mood'"),
        ({"method": "attribution"}, "attribution"),
        ({"rows": [{"a": "b", "c": "d"}], "metric": None}, "Say how to score"),
    ],
)
def test_mistakes_are_refused_before_any_call(options, message):
    program = Recorded()
    with pytest.raises(UsageError, match=message):
        run(**{"program": program} | options)
    assert not program.calls and not Path("run").exists()


def test_the_estimate_gives_the_default_budget():
    rows, program = reviews(1500), Recorded()
    assert promptshear.estimate(rows, program=program, prompt=START).calls == 1430
    assert not program.calls
