"""Logs, several answers and untidy rows, from the search to prediction, on a scripted server."""

import json

import pytest

import promptshear
from promptshear.config.settings import Settings
from promptshear.errors import UsageError
from promptshear.prepare.request import prepare
from promptshear.tasks.generation.metrics.base import Case
from promptshear.tasks.generation.metrics.label_set import LabelSet
from tests.fake_server import MODEL, fake_server
from tests.jobs import cli, critic, reviews, spelt  # noqa: F401

SYSTEM = 'Name the mood. Never say {"id": {{id}}} or {reply}.'


def say(role, content):
    return {"role": role, "content": content}


def log(system=lambda n: SYSTEM, earlier=(), reply=lambda row: row["label"]):
    return [
        {
            "id": n,
            "name": spelt(n),
            "messages": [
                *([say("system", system(n))] if system else []),
                *earlier,
                say("user", row["text"]),
                say("assistant", reply(row)),
            ],
        }
        for n, row in enumerate(reviews(8))
    ]


def job_of(rows, test=None, **options):
    own = {"model": MODEL, "base_url": "http://127.0.0.1:9/v1"}  # Preparing calls no server.
    return prepare(rows, None, test, Settings.read(own | options))


def sent(job, rows):
    return [[m.as_json() for m in job.task.query(job.start, row).chat] for row in rows]


def run(rows, server, folder, **options):
    own = {"base_url": server.url, "budget": "10k-tokens", "method": "threshold"}
    return promptshear.optimize(rows, MODEL, out=folder / "run", **own | options)


EARLIER = [say("user", "Hello"), say("assistant", "Go on.")]


@pytest.mark.parametrize("earlier", [[], EARLIER])
@pytest.mark.parametrize(
    "system", [lambda n: SYSTEM, lambda n: f"Be kind. You talk to {spelt(n)}.\nName the mood."]
)
def test_the_start_sends_what_the_log_sent(system, earlier):
    rows = log(system, earlier)
    job = job_of(rows[:12], rows[12:])
    assert job.task.classes == ("negative", "positive")
    assert sent(job, job.spec.rows.test) == [row["messages"][:-1] for row in rows[12:]]


def test_a_given_prompt_replaces_the_logs_own_and_keeps_the_turns():
    rows = log(earlier=EARLIER)
    text, name = rows[12]["messages"][-2]["content"], rows[12]["name"]
    for options, expected in [
        ({"system": "Help {name}."}, [say("system", f"Help {name}."), *EARLIER, say("user", text)]),
        ({"prompt": "Mood of {text}?"}, [*EARLIER, say("user", f"Mood of {text}?")]),
    ]:
        job = job_of(rows[:12], rows[12:], **options)
        assert sent(job, job.spec.rows.test)[0] == expected


def test_a_log_with_no_system_message_gets_a_plain_one():
    job = job_of(log(None, EARLIER))
    first = say("system", "Answer with one of: negative, positive.")
    assert sent(job, job.spec.rows.test)[0][:3] == [first, *EARLIER]


def test_earlier_turns_are_never_dropped_in_silence():
    with pytest.raises(UsageError, match="several turns"):
        job_of(log(), log(earlier=EARLIER))


def test_free_text_replies_are_references_and_the_id_is_not(tmp_path):
    rows = log(earlier=EARLIER, reply=lambda row: f"You said that {row['text']}")
    with fake_server(lambda messages: f"You said that {messages[-1]['content']}") as server:
        result = run(rows, server, tmp_path)
        assert (result.task.label, result.metric, result.best.test.score) == ("reply", "f1", 1)
        unanswered = [{"messages": row["messages"][:-1]} for row in rows[:1]]
        expected = [rows[0]["messages"][-1]["content"]]
        assert promptshear.load(result.folder).predict(unanswered) == expected
        assert promptshear.evaluate(rows, run=result.folder).score == 1
        assert promptshear.evaluate(rows, model=MODEL, base_url=server.url).score == 1


def test_any_listed_answer_is_right(tmp_path):
    rows = [{"text": r["text"], "ideal": [r["label"][:3], r["label"]]} for r in reviews(8)]
    with fake_server(critic) as server:
        result = run(rows, server, tmp_path, prompt="Say the mood. {text}")
        wrong = [{"text": "it was fun", "ideal": ["neg", "negative"]}, rows[0]]
        assert promptshear.evaluate(wrong, run=result.folder).scores == [0, 1]
    assert (result.metric, result.best.test.score) == ("exact", 1)


@pytest.mark.parametrize("write", [";".join, list])
def test_several_labels_are_scored_as_sets(tmp_path, write):
    sets = [["tax"], ["post"], ["tax", "post"], ["post", "tax"]] * 5
    rows = [{"text": f"{spelt(n)} {' '.join(s)}", "labels": write(s)} for n, s in enumerate(sets)]

    def model(messages):
        text = messages[-1]["content"].partition("\n")[0]
        return " and ".join(name.title() for name in ("tax", "post") if name in text) + "."

    with fake_server(model) as server:
        result = run(rows, server, tmp_path)
        assert promptshear.load(result.folder).predict(rows[1:4]) == ["post", *["post, tax"] * 2]
    assert "apply: post, tax?" in result.start.prompt
    assert (result.metric, result.start.test.score) == ("set", 1)
    assert "post, tax" in (result.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("output", "reference", "score"),
    [
        ("Labels:\n- B\n- a.", "a;b", 1),
        ('{"labels": ["b", "a"]}', '["a", "b"]', 1),
        ("a", "a|b", 2 / 3),
        ("a, b, pizza", "a;b", 0.8),
        ("Salt and pepper", "salt and pepper", 1),
        ("None.", "[]", 1),
        ("", "[]", 0),
    ],
)
def test_a_sets_score(output, reference, score):
    metric = LabelSet(labels=("a", "b", "salt and pepper"))
    assert metric.score(Case(output, {}, "", reference)) == pytest.approx(score)


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({}, {"text", "label"}),
        ({"metric": "json", "metric_options": {"columns": "city"}}, {"text", "label", "city"}),
        ({"metric": "metric.py:score"}, {"text", "label", "city", "email"}),
    ],
)
def test_a_generation_run_stores_only_what_is_read(tmp_path, monkeypatch, options, stored):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "metric.py").write_text("def score(output, row): return 1")
    rows = [row | {"city": "Oslo", "email": "a@example.com"} for row in reviews(8)]
    split = job_of(rows, task="generate", input="text", label="label", **options).spec.rows
    assert {name for row in split.table + split.test for name in row} == stored


def test_the_encoding_and_dotted_paths_reach_every_file(cli, tmp_path):  # noqa: F811
    def save(name, rows):
        nested = ({"a": {"text": f"ū {r['text']}", "label": r["label"]}} for r in rows)
        text = "\n".join(json.dumps(row, ensure_ascii=False) for row in nested)
        (tmp_path / name).write_text(text + '\n{"a": {"text": " "}}', "cp1257")
        return name

    (tmp_path / "prompt.txt").write_text("Ačiū. {a.text}", "cp1257")
    files = [
        "--test",
        save("t.jsonl", reviews(3, 20)),
        "--validation",
        save("v.jsonl", reviews(3, 40)),
    ]
    with fake_server(critic) as server, pytest.warns(UserWarning, match="as cp1257"):
        result = cli(
            *("optimize", save("d.jsonl", reviews(8)), *files, "--prompt", "prompt.txt", "--json"),
            *("--label", "a.label", "--encoding", "cp1257", "--out", "run", "--model", MODEL),
            *("--base-url", server.url, "--method", "threshold", "--budget", "10k-tokens"),
        ).json
        predicted = cli("predict", "run", "t.jsonl", "--encoding", "cp1257", "--json")
    assert (result["start"]["prompt"], result["best"]["test"]["score"]) == ("Ačiū. {a.text}", 1)
    texts = [request.body["messages"][-1]["content"] for request in server.requests]
    assert all("ū the" in text for text in texts if " was " in text)
    answers = [json.loads(line)["prediction"] for line in predicted.out.splitlines()]
    assert answers == ["negative", "positive"] * 3 + [None]
    assert "Left 1 row blank: there was no input." in predicted.err


def test_a_list_that_is_the_whole_answer_is_compared_whole():
    rows = [{"text": f"9 {n}", "answer": [n, 9]} for n in range(4)]
    replies = {"9 0": "[0, 9]", "9 1": "[9, 1]", "9 2": "2", "9 3": "[3, 9]"}
    with fake_server(lambda messages: replies.get(messages[-1]["content"], "ok")) as server:
        own = {"base_url": server.url, "task": "generate", "metric": "exact"}
        assert promptshear.evaluate(rows, model=MODEL, system="Sort.", **own).scores == [1, 0, 0, 1]


@pytest.mark.parametrize("options", [{"prompt": "Solve {sum}"}, {"system": "Add.", "input": "sum"}])
def test_a_spare_conversation_does_not_make_a_table_a_log(options):
    turns = [say("user", "Other text"), say("assistant", "Other reply")]
    rows = [{"sum": f"{spelt(n)}+1", "answer": f"{n}", "messages": turns} for n in range(20)]
    job = job_of(rows, task="generate", **options)
    assert (job.task.inputs, job.task.column) == (("sum",), "answer")


@pytest.mark.parametrize(("first", "words"), [("+", {}), ("up", {"-": "down"})])
def test_a_minus_sign_can_be_a_rare_class(first, words):
    labels = [first] * 20 + ["0"] * 20 + ["-"] * 8
    rows = [{"text": f"Row {spelt(n)}", "label": label} for n, label in enumerate(labels)]
    assert "-" in job_of(rows, label_words=words).task.classes


def test_evaluate_keeps_the_place_of_a_row_that_is_set_aside():
    rows = reviews(7)
    rows[1]["label"] = "N/A"
    with fake_server(critic) as server:
        found = promptshear.evaluate(rows, model=MODEL, base_url=server.url, prompt="Mood: {text}")
    assert found.predictions == [None if row is rows[1] else row["label"] for row in rows]
