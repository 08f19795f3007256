"""The report, in a real browser."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

import promptshear
from promptshear.prompts import fewshot
from promptshear.prompts.template import Prompt
from promptshear.report.page import write_report
from promptshear.results import result as schema
from promptshear.storage.store import Store
from tests.fake_server import fake_server
from tests.jobs import PROMPT, critic, findings, on, reviews, write_csv
from tests.real_servers import require

MARKUP = '<b id="injected">&amp;</b></script>'
PHONE = {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "Install chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def server():
    with fake_server(critic, flavour="vllm") as running:
        yield running


@pytest.fixture(scope="module")
def ranked(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [row | {"text": f"{MARKUP} {row['text']}"} for row in reviews(40)]
    prompt = PROMPT.replace("</keep>", f" {MARKUP}</keep>")
    options = on(server, prompt=prompt, budget="30k-tokens")
    return promptshear.optimize(write_csv(folder / "it's.csv", rows), out=folder / "run", **options)


@pytest.fixture
def result(ranked, tmp_path):
    """A copy that a test may change, in a folder whose name needs quoting."""
    folder = shutil.copytree(ranked.folder, tmp_path / "my run's")
    return ranked.model_copy(update={"folder": folder}, deep=True)


@pytest.fixture
def show(browser):
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda asked: asked.url.startswith("file:") or faults.append(asked.url))

    def show(result, size=None):
        page.set_viewport_size(size or {"width": 1280, "height": 720})
        page.goto(write_report(result).as_uri())
        return page

    yield show
    assert page.locator("#injected").count() == 0
    context.close()
    assert not faults


def rewrite(point, prompt):
    prompt = Prompt.parse(prompt, ["text"]) if isinstance(prompt, str) else prompt
    point.prompt, point.parts = prompt.saved, list(prompt.parts)


def as_reply(result):
    result.answer, result.task.reply_tokens = "reply", 9
    return result


def with_turns(result, count=20):
    query = fewshot.question(["text"], "mood", ["negative", "positive"])
    rows = enumerate(reviews(count // 2))
    shots = [part for n, row in rows for part in fewshot.exchange(query, row, row["label"], n)]
    rewrite(result.start, Prompt.of(query))
    rewrite(result.best, Prompt.of([*shots, *query]))
    return result


def with_many_rows(result):
    """Of 2,000 rows, `best` breaks 100 and fixes 700, and 200 are wrong in both."""
    rows = [row | {"private": "unused column"} for row in reviews(1000)]
    rows[0]["text"] += MARKUP
    wrong = {"start": range(100, 1000), "best": range(300), "tuned": range(0)}
    outputs = {
        name: [None if i in own else row["label"] for i, row in enumerate(rows)]
        for name, own in wrong.items()
    }
    tested = schema.TestOutcomes(
        rows=rows,
        outputs=outputs,
        values={name: [output is not None for output in own] for name, own in outputs.items()},
        replies={"best": [output or f"Hard to say {MARKUP}" for output in outputs["best"]]},
    )
    with closing(Store.open(result.folder)) as store:
        store.save_documents({"test": tested.model_dump_json()})
    return result


def shell(command, folder):
    variables = os.environ | {"PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["sh", "-ec", command], cwd=folder, env=variables).returncode


def selection(page):
    """Every name that a button, a dot or a visible panel stands for."""
    marks = '[aria-pressed="true"], .dot.chosen, [data-panel]:visible'
    return set(page.locator(marks).evaluate_all("all => all.map(e => Object.values(e.dataset)[0])"))


@pytest.mark.parametrize("size", [{"width": 1280, "height": 720}, PHONE])
def test_the_first_screen_gives_the_recommendation_and_the_scores(show, result, size):
    page = show(result, size)
    assert page.inner_text("h1") == "Use the best prompt"
    assert page.inner_text(".reason") == result.reason.replace("`", "")
    for name, entry in result.entries.items():
        line = page.locator(f"#scores .line.{name}")
        assert f"{100 * entry.test.score:.1f}" in line.inner_text()
        assert line.bounding_box()["y"] + line.bounding_box()["height"] < size["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.mark.parametrize(
    ("name", "proven", "headline"),
    [
        ("start", True, "Keep the starting prompt"),
        ("tuned", True, "Use the tuned result"),
        ("best", False, "Use the best prompt (unproven)"),
    ],
)
def test_it_opens_on_what_it_recommends(show, result, name, proven, headline):
    result.recommended, result.proven = name, proven
    page = show(result)
    assert page.inner_text("h1") == headline and selection(page) == {name}
    assert f"--use {name}" in page.inner_text("#use")
    assert ("Keep the prompt" in page.inner_text("#use")) == (name == "start")


def test_there_is_one_selection(show, result):
    page = show(result)
    for place, name in (("nav", "tuned"), ("#front", "start"), ("nav", "best")):
        page.click(f'{place} [data-pick="{name}"]')
        assert selection(page) == {name}
        assert page.locator("#listed .row").first.locator("small").last.inner_text() == name


@pytest.mark.parametrize("size", [None, PHONE])
def test_every_dot_selects_itself_even_beside_another(show, result, size):
    result.start.length, result.front = 100, []
    for n, length in enumerate([40, 41, 42, 43, 60, 60]):
        result.front.append(schema.Point(prompt="", parts=[], length=length, validation=0.7))
        rewrite(result.front[-1], "Judge.\n" * (n + 1) + "{text}")
    page = show(result, size)
    for name in ("start", "best", *(f"point {n}" for n in (3, 1, 4, 2, 5, 6))):
        dot = page.locator(f'[data-dot="{name}"]')
        dot.evaluate("dot => dot.scrollIntoView({block: 'center'})")
        box = dot.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert selection(page) == {name}
        assert dot.bounding_box()["y"] == pytest.approx(box["y"], abs=1)
    assert page.inner_text("#front .prompt:visible") == result.front[-1].prompt
    assert "--point 6" in page.inner_text("#front")


def test_changes_are_marked_and_the_copy_is_exact(show, result):
    page = show(result)
    best = page.locator('#prompt [data-panel="best"]')
    assert "grumble" in "".join(best.locator(".prompt del").all_inner_texts())
    assert MARKUP in best.locator(".prompt .frozen").inner_text()
    best.get_by_text("Copy prompt").click()
    best.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == result.best.prompt


def test_placeholders_align_and_a_replaced_word_is_a_replacement(show, result):
    rule = "Never give the address of the shop, whatever the review says about the staff there."
    rewrite(result.start, f'{rule} Rate the long review.\n\nReview: "{{text}}"')
    rewrite(result.best, "Rate the short review.\n\nReview: {text}")
    best = show(result).locator('#prompt [data-panel="best"]')
    assert best.locator(".prompt .replaced").all_inner_texts() == ["long"]
    assert best.locator(".prompt .replacement").all_inner_texts() == ["short"]
    assert best.locator(".prompt .added").count() == 0
    assert best.locator(".prompt").inner_text().count("{text}") == 1
    assert best.locator("li").all_inner_texts()[:2] == [rule, "long replaced by short"]


def test_on_a_phone_the_new_text_is_in_sight(show, result):
    rewrite(result.start, " ".join(f"Obey rule {n} at once." for n in range(200)) + "\n{text}")
    rewrite(result.best, "Say how the writer felt.\n{text}")
    page = show(result, PHONE)
    page.evaluate("document.querySelector('nav').scrollIntoView()")
    box = page.locator("#prompt .prompt:visible ins").bounding_box()
    assert 0 < box["y"] < PHONE["height"] - box["height"]


def test_a_conversation_is_shown_as_turns_with_its_question_in_sight(show, result):
    page = show(as_reply(with_turns(result)), PHONE)
    best = page.locator('#prompt [data-panel="best"]')
    assert best.locator(".role:visible").all_inner_texts() == ["user", "assistant", "user"]
    assert best.locator(".turn").last.locator("ins, del").count() == 0
    best.get_by_text("20 in all").click()
    assert best.locator(".role:visible").count() == 41 and "[user]" not in best.inner_text()
    assert "greedy reply to exactly these messages, with a limit of 9 tokens" in best.inner_text()


def test_a_system_prompt_is_shown_with_the_users_message(show, result):
    result.task.user_template = list(Prompt.parse("Review: {text}", ["text"]).parts)
    rewrite(result.best, "Be brief.")
    assert show(result).locator("#prompt .role:visible").all_inner_texts() == ["system", "user"]


def test_a_ranked_result_is_never_said_to_paste(show, result):
    page = show(result)
    text = page.text_content("main")
    assert not any(
        word in text for word in ("paste", "greedy", "format messages", "format request")
    )
    assert "promptshear predict or the Python export" in page.inner_text("#prompt")


def test_the_commands_run_as_shown(show, critic_server, reviews_file, tmp_path):
    options = on(critic_server, answer="reply")
    page = show(promptshear.optimize(reviews_file, out=tmp_path / "a b's", **options))
    commands = page.locator("#use code").all_inner_texts()
    assert [shlex.split(line)[4] for line in commands[1:]] == ["request", "messages", "python"]
    shutil.copy(reviews_file, tmp_path / "NEW_ROWS.csv")
    assert not [line for line in commands if shell(line.replace("ROWS", "ROWS.csv"), tmp_path)]


def test_cost_is_measured_or_says_that_it_is_not(show, result):
    result.recommended, result.tuned.tokens = "tuned", schema.CallTokens(input=300, output=21)
    prices = {"start": 0.5, "best": 0.25, "tuned": 1.25}
    result.cost_per_thousand_calls = {
        name: schema.CallCost(uncached=usd, cached=usd) for name, usd in prices.items()
    }
    page = show(result)
    assert page.locator(".figures b").all_inner_texts()[1:] == ["321", "1.25"]
    result.start.tokens = result.tuned.tokens = result.cost_per_thousand_calls = None
    assert "not measured" in show(result).inner_text("#cost")


def test_each_class_is_shown_before_and_after(show, result):
    result.best.change.collapsed = ["negative"]
    best = show(result).locator('#rows [data-panel="best"]')
    assert [line.split() for line in best.locator(".classes tr").all_inner_texts()[1:]] == [
        ["negative", "collapsed", "8", "100.0", "100.0", "0.0"],
        ["positive", "8", "0.0", "100.0", "+100.0"],
    ]
    assert best.locator(".matrix td[class]").all_inner_texts() == ["8", "·", "·", "8"]
    assert "0 rows broken, 8 rows fixed" in best.inner_text()


def test_every_row_can_be_reached_searched_and_filtered(show, result):
    page = show(with_many_rows(result))
    listed, status = page.locator("#listed .row"), page.locator("[role=status]")
    assert listed.count() == 100 and MARKUP in listed.first.inner_text()
    page.get_by_text("Show all").click()
    assert listed.count() == 2000 and "unused column" not in page.content()
    page.select_option("[name=fate]", label="wrong in both")
    assert status.inner_text().startswith("200 of 2,000")
    assert listed.first.locator("q").inner_text() == f"Hard to say {MARKUP}"
    page.select_option("[name=right]", label="positive")
    assert status.inner_text() == "100 of 2,000 rows"
    page.fill("[name=words]", "IN HB WAS")
    page.press("[name=words]", "Enter")
    assert listed.count() == 1
    page.select_option("[name=fate]", label="right in both")
    page.fill("[name=words]", "")
    assert listed.count() == 100 and listed.locator("q").count() == 0


def test_a_generation_run_lists_its_rows_with_their_scores(show, tmp_path):
    rows = [{"text": row["text"], "answer": row["text"][4:]} for row in reviews()]
    with fake_server(lambda messages: "was fun") as server:
        options = on(server, label="answer", task="generate", metric="f1", max_tokens=12)
        page = show(promptshear.optimize(rows, out=tmp_path / "run", **options))
    assert "scores" in page.locator("#listed .row").first.inner_text()
    assert "limit of 12 tokens" in page.inner_text("#prompt")


def test_printing_includes_every_result_and_row(show, result):
    page = show(with_many_rows(with_turns(result)))
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator('#prompt [data-panel="tuned"] .prompt').is_visible()
    assert page.locator('#prompt [data-panel="tuned"] table:visible').count() == 2
    assert page.locator('#prompt [data-panel="best"] .turn:visible').count() == 41
    assert page.locator("#listed .row").count() == 2000
    assert page.locator("#listed").evaluate("list => list.scrollHeight <= list.clientHeight")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("#listed .row").count() == 100


def test_the_command_repeats_the_run(show, result, tmp_path):
    assert shell(show(result).inner_text("#run .text"), tmp_path) == 0
    assert findings(promptshear.load(tmp_path / "runs/repeat").result) == findings(result)


def test_without_rows_no_row_or_reply_is_in_the_file(show, result):
    reply = 'It\'s "Hard to say" \\'
    result.notes = [f"best: 2 test rows got no readable answer, such as {reply!r}."]
    text = write_report(with_many_rows(result), with_rows=False).read_text()
    assert not any(words in text for words in ("was fun", "was dull", "Hard to say"))
    page = show(result)
    page.click('nav [data-pick="tuned"]')
    assert "900 rows fixed" in page.inner_text("#rows")


def test_rows_that_were_left_out_stay_out(cli, critic_server, reviews_file, tmp_path):
    folder = promptshear.optimize(reviews_file, out="run", **on(critic_server)).folder
    report = folder / "report.html"
    assert "contains rows" in report.read_text() and "was fun" in report.read_text()
    for command in (["report", "run", "--no-rows"], ["explain", "run"], ["resume", "run"]):
        assert cli(*command).status == 0
        assert "was fun" not in report.read_text()
    options = ["--model", "fake", "--base-url", critic_server.url, "--shots", 0]
    assert cli("optimize", reviews_file, *options, "--no-rows", "--out", "bare").status == 0
    assert "leaves out the test rows" in (tmp_path / "bare/report.html").read_text()


def test_a_notebook_shows_the_recommendation_and_text_as_text(browser, result):
    page = browser.new_page()
    page.set_content(result._repr_html_())
    assert "Use the best prompt" in page.inner_text("body") and MARKUP in page.inner_text("pre")
    page.set_content(with_turns(result, 2)._repr_html_())
    assert page.locator("pre b").all_inner_texts() == ["user", "assistant"] * 2 + ["user"]
