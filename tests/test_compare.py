"""`compare`, from the command line and from Python. The server is scripted."""

import json
import shutil
import stat
from pathlib import Path

import pytest

import promptshear
from promptshear.errors import UsageError
from promptshear.inference.compare import combinations, fails
from promptshear.results.result import Comparison
from tests.fake_server import MODEL, FakeServer, Fault, fake_server
from tests.jobs import critic, reviews, spelt, write_csv

GOOD, BAD = "Rate the review.\n\n{text}", "Always grumble.\n\n{text}"
ROWS = reviews(8)


@pytest.fixture
def compare(critic_server, tmp_path):
    def run(rows=ROWS, **options):
        critic_server.requests.clear()
        usual = {"prompt": [GOOD, BAD], "model": MODEL, "base_url": critic_server.url}
        return promptshear.compare(rows, **usual | {"cache": tmp_path / "cache"} | options)

    return run


@pytest.fixture
def command(cli, critic_server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    write_csv(tmp_path / "rows.csv", ROWS)
    for name, text in (("good.txt", GOOD), ("bad.txt", BAD)):
        (tmp_path / name).write_text(text)

    def run(first, second, *more):
        server = ("--model", MODEL, "--base-url", critic_server.url)
        return cli("compare", "rows.csv", "--prompt", first, "--prompt", second, *server, *more)

    return run


def bodies(server):
    return sorted(json.dumps(request.body) for request in server.requests)


@pytest.mark.parametrize("options", [{"task": "generate"}, {"metric": "macro-f1"}])
def test_each_variant_is_scored_as_evaluate_scores_it(compare, critic_server, options):
    result, sent = compare(**options), bodies(critic_server)
    critic_server.requests.clear()
    for own in result.variants:
        alone = promptshear.evaluate(
            ROWS, prompt=own.prompt, model=own.model, base_url=critic_server.url, **options
        )
        shared = {"score", "interval", "rows", "scores", "predictions", "answer"}
        assert own.model_dump(include=shared) == alone.model_dump(include=shared)
    assert sent == bodies(critic_server)


def test_every_prompt_meets_every_model_and_the_first_pair_leads():
    found = [
        (name, m, texts["prompt"])
        for name, m, texts in combinations(["a", "b"], None, [Path("x"), "y"])
    ]
    assert found == [
        ("a, x", "a", Path("x")),
        ("a, prompt 2", "a", "y"),
        ("b, x", "b", Path("x")),
        ("b, prompt 2", "b", "y"),
    ]


def test_a_failed_gate_exits_with_3_after_the_whole_output(command):
    ended = command("good.txt", "bad.txt", "--fail-if-worse", 10, "--report", "page.html")
    assert ended.status == 3
    assert "-50.0 (-72.1 to -16.8), worse" in ended.out
    assert "bad.txt changed 8 rows: 8 for the worse, 0 for the better." in ended.out
    assert f"row 3 {ROWS[1]['text']!r}, expected 'positive'" in ended.out
    assert "Failed: bad.txt fell by more than 10 points" in Path("page.html").read_text()

    ended = command("good.txt", "bad.txt", "--fail-if-worse", 0, "--json")
    result = json.loads(ended.out)
    assert (ended.status, result["passed"]) == (3, False)
    assert [row["row"] for row in result["variants"][1]["changed_rows"]] == [*range(3, 18, 2)]
    assert command("good.txt", "bad.txt").status == 0
    assert command("good.txt", "bad.txt", "--fail-if-worse", 50).status == 0
    assert command("bad.txt", "good.txt", "--fail-if-worse", 0).status == 0
    assert "unchanged" in command("good.txt", "good.txt", "--fail-if-worse", 0).out


@pytest.mark.parametrize(
    ("difference", "high", "points", "failed"),
    [(0.85 - 0.9, -0.01, 5, False), (-0.051, -0.01, 5, True), (-0.3, 0.0, 5, False)],
)
def test_the_gate_needs_a_large_drop_and_a_sure_one(difference, high, points, failed):
    change = Comparison(difference=difference, interval=(-1, high), verdict="worse")
    assert fails(change, points) == failed


def test_copies_and_groups_count_once(compare):
    assert not compare(fail_if_worse=0).passed
    copies = compare(ROWS[:4] * 10, fail_if_worse=0)
    assert copies.passed and (copies.variants[1].rows, copies.variants[1].groups) == (40, 4)
    rows = [row | {"by": {"name": spelt(n % 4)}} for n, row in enumerate(ROWS)]
    grouped = compare(rows, group="by.name", fail_if_worse=0)
    assert grouped.passed and grouped.variants[1].groups == 4


def test_only_what_is_new_is_paid_for(compare, critic_server):
    prices = {"input": 1000, "output": 2000}
    first = compare(prices=prices)
    assert sum(own.spent.tokens for own in first.variants) == critic_server.billed_tokens
    # The template adds 7 tokens, the prompt has 3 and a row 6. The reply is 1.
    assert first.variants[0].usd_per_thousand_rows == pytest.approx(16 + 2)

    again = compare()
    assert not critic_server.requests and again.variants[0].usd_per_thousand_rows is None
    costs = {"spent", "usd_per_thousand_rows"}
    for old, new in zip(first.variants, again.variants, strict=True):
        assert old.model_dump(exclude=costs) == new.model_dump(exclude=costs)
        assert new.spent.tokens == 0

    compare(prompt=[GOOD, "Judge it. {text}"], metric="mcc")
    assert not any("Rate the" in body for body in bodies(critic_server))
    compare([*ROWS, *reviews(1, first=50)])
    assert len(critic_server.requests) == 4


CHANGES = [
    {"model": "other"},
    {"request_options": {"top_p": 0.5}},
    {"max_tokens": 5},
    {"chat_template": False},
    {"tools": [{"name": "look_up"}]},
    {"answer": "ranked"},
    {"var": {"shop": "Amp"}},
]


def test_no_answer_is_reused_after_a_change(compare, critic_server):
    usual = {"prompt": ["{{shop}}: {{text}}"] * 2, "var": {"shop": "Volt"}}
    assert compare(ROWS[:2], **usual).variants[0].score == 1
    critic_server.answer = lambda _: "negative"
    for change in CHANGES:
        assert compare(ROWS[:2], **usual | change).variants[0].score == 0.5, change


def test_no_answer_is_reused_from_another_address_or_other_weights(compare, monkeypatch):
    listing = {"data": [{"id": "a.gguf", "owned_by": "llamacpp", "meta": {"size": 1}}]}
    monkeypatch.setattr(FakeServer, "_look_up", lambda *_: listing)
    assert compare().variants[0].score == 1
    with fake_server(lambda _: "negative") as other:
        assert compare(base_url=other.url).variants[0].score == 0.5
        other.answer = critic
        listing["data"][0]["created"] = 123
        assert compare(base_url=other.url).variants[0].score == 0.5
        listing["data"][0]["meta"] = {"size": 2}
        assert compare(base_url=other.url).variants[0].score == 1


def test_each_model_may_have_its_own_server_key_and_price(command, critic_server, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "made-up-key")
    with fake_server(lambda _: "negative", key="made-up-key") as other:
        second = ("good.txt", "bad.txt", "--model", MODEL, "--base-url", other.url, "--json")
        ended = command(*second, "--api-key-env", "OTHER_KEY")
        assert ended.status == 2 and "several servers" in ended.err
        assert not (critic_server.requests or critic_server.look_ups or other.requests)
        second += ("--api-key-env", "", "--api-key-env", "OTHER_KEY")
        whole = ("--price", "input=1000,output=0", "--price", "input=2000,output=0")
        result = command(*second, *whole).json
        shared = command(*second, "--price", "input=1000", "--price", "output=0").json
    assert [own["score"] for own in result["variants"]] == [1, 0.5, 0.5, 0.5]
    assert [own["usd_per_thousand_rows"] for own in result["variants"][::2]] == [16, 32]
    assert "made-up-key" not in str(critic_server.requests + critic_server.look_ups)
    assert "One --price" in str(shared["notes"]) and "--price" not in str(result["notes"])


def test_a_local_model_can_meet_a_servers(compare, critic_server, tiny_chat):
    models = {"model": [MODEL, tiny_chat], "base_url": [critic_server.url, None]}
    served, local = compare(ROWS[:4], prompt=GOOD, max_tokens=4, **models).variants
    assert served.score == 1 and local.spent.tokens and local.precision != served.precision


def test_a_metric_may_be_async(compare):
    async def metric(output, row):
        return output == row["label"]

    assert [own.score for own in compare(task="generate", metric=metric).variants] == [1, 0.5]


def test_a_judges_answers_are_kept_and_counted(compare, critic_server):
    with fake_server(lambda _: "yes") as judge:
        options = {"task": "generate", "metric": "judge", "judge": "j", "judge_url": judge.url}
        options["metric_options"] = {"rubric": "Is it fair?"}
        spent = sum(own.spent.tokens for own in compare(**options).variants)
        assert spent == critic_server.billed_tokens + judge.billed_tokens
        judge.requests.clear()
        compare(**options)
    assert not (judge.requests or critic_server.requests)


def test_a_stored_local_baseline_loads_no_weights(tiny_chat, tmp_path, monkeypatch):
    options = {"prompt": [GOOD, BAD], "model": tiny_chat, "cache": tmp_path, "dtype": "float32"}
    options["max_tokens"] = 4
    first = promptshear.compare(ROWS[:4], **options)
    monkeypatch.setattr("promptshear.models.local.model.Network", None)
    again = promptshear.compare(ROWS[:4], **options)
    assert [own.spent.tokens > 0 for own in first.variants + again.variants] == [1, 1, 0, 0]
    assert again.variants[1].tokens == first.variants[1].tokens


def test_the_answers_are_private_and_can_be_moved(command, critic_server, tmp_path):
    root = tmp_path / "state/promptshear/answers"
    assert f"kept in {root}." in command("good.txt", "bad.txt").out
    shutil.copytree(root, "restored")
    for folder in Path("restored").iterdir():
        folder.chmod(0o755)
    critic_server.requests.clear()
    assert command("good.txt", "bad.txt", "--cache", "restored").status == 0
    assert not critic_server.requests
    folders = [*root.iterdir(), *Path("restored").iterdir()]
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in folders] == [0o700] * 4

    (folders[-1] / "run.sqlite").write_text("not a database, and long enough to be read as one" * 9)
    ended = command("good.txt", "bad.txt", "--cache", "restored")
    assert ended.status == 2 and "--cache another folder" in ended.err


def test_a_refused_row_is_set_aside_for_all_and_asked_again(compare, critic_server):
    def refuse(*words):
        refusal = Fault(400, "The response was filtered due to the content management policy.")
        critic_server.refuses = lambda body: refusal if all(w in str(body) for w in words) else None

    refuse("grumble", ROWS[9]["text"])
    result = compare()
    assert result.row_numbers == [n for n in range(1, 17) if n != 10]
    assert [(own.rows, own.score) for own in result.variants] == [(15, 1), (15, 8 / 15)]
    assert "set aside for all alike: row 10." in result.notes[0]
    refuse("nothing that is sent")
    assert compare().variants[0].rows == 16 and len(critic_server.requests) == 1

    refuse("Sneer", "was fun")
    with pytest.raises(UsageError, match="With prompt 2, 8 of the baseline's 16 rows"):
        compare(prompt=[GOOD, "Sneer. {text}"], fail_if_worse=0)


def test_system_prompts_on_a_log_given_once(compare, critic_server):
    def turns(row):
        return [{"role": "user", "content": row["text"]}]

    log = ({"messages": turns(row), "label": row["label"], "name": "Al"} for row in ROWS)
    result = compare(log, prompt=None, system=["Help {{name}}.", "Always grumble."])
    assert [(own.name, own.score) for own in result.variants] == [
        ("system 1", 1),
        ("system 2", 0.5),
    ]
    sent = [request.body["messages"] for request in critic_server.requests]
    assert [{"role": "system", "content": "Help Al."}, *turns(ROWS[-1])] in sent


def test_users_text_stays_text(command, tmp_path):
    marked = [row | {"text": f"<b>\x1b[2J[red] {row['text']}"} for row in ROWS]
    write_csv(tmp_path / "rows.csv", marked)
    Path("<i>.txt").write_text("<u>Always grumble.</u> {text}")
    ended = command("good.txt", "<i>.txt", "--report", "page.html")
    page = Path("page.html").read_text()
    assert "\x1b" not in ended.out and "[red]" in ended.out
    assert all(f"&lt;{tag}&gt;" in page for tag in "biu") and "<u>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": GOOD}, "nothing to compare"),
        ({"prices": [None, None]}, "2 times, for 1 model"),
        ({"fail_if_worse": "2"}, "a number"),
        ({"fail_if_worse": -1}, "0 or more"),
        ({"fail_if_worse": float("nan")}, "0 or more"),
        ({"report": "rows.csv"}, "End it in .html"),
        ({"report": "missing/page.html"}, "no folder"),
        ({"prompt": [GOOD, "{{text}} {{shop}}"]}, "no value for 'shop'"),
        ({"prompt": [GOOD, "Or say N/A. {text}"]}, "has the class 'N/A'"),
        ({"cache": __file__}, "Cannot keep answers"),
    ],
)
def test_a_bad_request_is_refused_before_any_call(compare, critic_server, options, message):
    with pytest.raises(UsageError, match=message):
        compare([*ROWS, {"text": "hmm", "label": "N/A"}], **options)
    assert not critic_server.requests
