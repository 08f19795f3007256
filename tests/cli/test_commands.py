import csv
import io
import json
import re
from pathlib import Path

import pytest

from promptshear.cli.terminal import printable
from tests.jobs import PROMPT, flags, on, reviews, write_csv

SURFACE = {
    "optimize": "model out json prompt system shots no-chat-template input label label-words task "
    "metric validation test method set unit readable max-length tolerance base-url api-key-env "
    "rewriter rewriter-url budget dtype workers seed dry-run answer group",
    "evaluate": "prompt model run json system no-chat-template input label label-words task metric "
    "base-url api-key-env dtype answer group",
    "resume": "budget",
    "export": "format",
    **dict.fromkeys(["demo", "predict", "report", "explain"], "help"),
}


@pytest.fixture
def served(cli, critic_server, reviews_file, tmp_path):
    def optimize(*more, **options):
        return cli("optimize", reviews_file, *flags(on(critic_server, **options), tmp_path), *more)

    return optimize


@pytest.mark.parametrize("command", SURFACE)
def test_the_names_that_scripts_rely_on(cli, command):
    assert set(re.findall(r"--([a-z-]+)", cli(command, "--help").out)) >= {
        *SURFACE[command].split()
    }


def test_json_from_optimize_resume_and_evaluate(cli, tiny_causal, reviews_file):
    task = [
        "--model",
        tiny_causal,
        "--label",
        "label",
        "--label-words",
        "negative=bad,positive=good",
    ]
    search = ["--budget", "4k-tokens", "--workers", 1, "--seed", 3, "--out", "run", "--json"]
    ended = cli("optimize", reviews_file, *task, *search)
    result = ended.json
    assert "6 held out to test" in ended.err and "of the budget left" in ended.err
    assert (
        result
        == json.loads(Path("run/result.json").read_text())
        == cli("resume", "run", "--json").json
    )
    files = {path.name for path in Path("run").iterdir()}
    assert files == {"prompt.txt", "result.json", "report.html", "run.sqlite"}
    assert (result["format"], result["metric"]) == (2, "accuracy")
    assert result["spent"].keys() >= {"tokens", "candidates", "seconds", "workers"}
    for entry in (result["start"], result["best"], result["tuned"]):
        low, high = entry["test"]["interval"]
        assert "{text}" in entry["prompt"] and isinstance(entry["length"], int)
        assert low <= entry["test"]["score"] <= high and entry["test"]["rows"] == 6

    scored = cli("evaluate", reviews_file, "--prompt", "run/prompt.txt", *task, "--json").json
    again = cli("evaluate", reviews_file, "--run", "run", "--use", "best", *task, "--json").json
    assert scored["probabilities"] == again["probabilities"]
    assert scored["predictions"] == [max(p, key=p.get) for p in scored["probabilities"]]
    right = [p == row["label"] for p, row in zip(scored["predictions"], reviews(), strict=True)]
    assert (scored["metric"], scored["rows"], scored["score"]) == ("accuracy", 30, sum(right) / 30)
    assert scored["interval"][0] < scored["score"] <= scored["interval"][1]


def test_the_demo(cli, tiny_chat):
    result = cli("demo", "--model", tiny_chat, "--budget", "1-tokens", "--json").json
    assert (len(result["task"]["classes"]), result["best"]["test"]["rows"]) == (4, 80)


def test_the_summary_and_default_folders(served):
    said = served().out
    assert re.search(r"start +50\.0 \(18\.8 to 81\.2\)", said) and re.search(r"best +100\.0", said)
    assert re.search(r"untested beyond these rows:\n(  .*\n)*.*grumble", said)
    assert "runs/reviews-1" in said and "runs/reviews-2" in served(budget="1-candidates").out


def test_predictions_keep_their_rows_in_order_and_are_safe_in_a_spreadsheet(cli, served, tmp_path):
    served(out="run")
    rows = [{"id": "007", "Text": "=1+1 was fun"}, {"id": "NA", "Text": "it {text} was dull"}]
    new = write_csv(tmp_path / "new.csv", rows)
    assert list(csv.reader(io.StringIO(cli("predict", "run", new).out))) == [
        ["id", "Text", "prediction", "confidence"],
        ["007", "'=1+1 was fun", "positive", "0.7778"],
        ["NA", "it {text} was dull", "negative", "0.7778"],
    ]
    first = json.loads(cli("predict", "run", new, "--json").out.splitlines()[0])
    assert first["Text"] == "=1+1 was fun"
    assert first["probabilities"] == pytest.approx({"negative": 2 / 9, "positive": 7 / 9})


def test_a_class_may_hold_an_equals_sign(cli, critic_server, tmp_path):
    names = {"negative": "<=2", "positive": ">=3"}
    stars = write_csv(tmp_path / "s.csv", [r | {"label": names[r["label"]]} for r in reviews(2)])
    options = {"model": "fake", "base_url": critic_server.url, "prompt": "{text}"}
    words = ["--label-words", "<=2=negative,>=3=positive"]
    assert "accuracy: 100.0" in cli("evaluate", stars, *flags(options, tmp_path), *words).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "quin"}, "Choose from 'auto', 'quine'"),
        ({"set": "treshold=1"}, "Choose from: threshold"),
        ({"set": "threshold=2"}, "less than or equal to 1"),
        ({"set": "threshold"}, "NAME=VALUE"),
        ({"budget": "100"}, "300k-tokens"),
        ({"metric": "f2"}, "macro-f1"),
        ({"label": "mood"}, "no column 'mood'"),
        ({"label_words": "negative=x,positive=x"}, "a word of its own"),
        ({"label_words": "negtive=bad"}, "not a class"),
        ({"prompt": "{txet}"}, "Write {text}"),
        ({"prompt": "{text} {label}"}, "would see the answer"),
        ({"prompt": "No place."}, "Add {text}"),
        ({"prompt": "<keep>{text}"}, "never closed"),
        ({"prompt": " "}, "is empty"),
        ({"prompt": "{text} {mask}"}, "needs a masked model"),
        ({"test": "absent.csv"}, "no file absent.csv"),
        ({"test": "reviews.csv"}, "No row is left to test on"),
        ({"method": "attribution"}, "needs gradients"),
        ({"method": "spell"}, "--rewriter"),
        ({"unit": "letter"}, "'word' or 'token'"),
        ({"answer": "guess"}, "'reply' or 'ranked'"),
        ({"group": "customer"}, "no column 'customer'"),
        ({"shots": -1}, "shots"),
        ({"seed": "x"}, "--seed"),
        ({"workers": 2}, "--workers"),
        ({"concurrency": 9999}, "concurrency"),
        ({"price": "input=1"}, "output"),
        ({"base_url": "not an address"}, "must look like"),
        ({"api_key_env": "UNSET_TEST_KEY"}, "UNSET_TEST_KEY is empty"),
    ],
)
def test_a_mistake_exits_with_2_and_spends_nothing(served, critic_server, options, message):
    ended = served("--json", **options)
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err
    assert not (critic_server.requests or Path("runs").exists())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("resume nowhere", "not a run folder"),
        ("predict . reviews.csv", "not a run folder"),
        ("evaluate reviews.csv", "--run DIR"),
        ("evaluate reviews.csv --model x", "--prompt"),
        ("evaluate reviews.csv --run run --label text", "fixes its own label"),
        ("evaluate reviews.csv --run run --use tuned", "no 'tuned' result"),
        ("predict run other.csv", "no column 'text'"),
        ("resume run --budget lots", "300k-tokens"),
    ],
)
def test_mistakes_with_a_run(cli, served, command, message):
    served(out="run", budget="1-candidates")
    write_csv(Path("other.csv"), [{"body": "it was fun"}])
    ended = cli(*command.split())
    assert ended.status == 2 and message in ended.err


def test_a_prompt_saved_on_windows_is_the_same_prompt(cli, critic_server, reviews_file):
    Path("windows.txt").write_text(PROMPT + "\n", encoding="utf-16", newline="\r\n")
    server = ["--model", "fake", "--base-url", critic_server.url, "--dry-run", "--json"]
    estimate = cli("optimize", reviews_file, "--prompt", "windows.txt", *server).json
    assert estimate["start"] == re.sub("</?keep>", "", PROMPT)


def test_a_terminal_is_not_sent_a_rows_escape_codes():
    assert printable("a\x1b[2J\tb\n") == "a\\x1b[2J\tb\n"
