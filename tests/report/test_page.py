"""The report, in a real browser."""

import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

import promptshear
from tests.fake_server import fake_server
from tests.jobs import PROMPT, critic, findings, on, reviews, write_csv
from tests.real_servers import require

MARKUP = '<b id="injected">&amp;</b></script>'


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
def result(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [row | {"text": f"{MARKUP} {row['text']}"} for row in reviews(40)]
    prompt = PROMPT.replace("</keep>", f" {MARKUP}</keep>")
    options = on(server, prompt=prompt, budget="30k-tokens")
    return promptshear.optimize(write_csv(folder / "it's.csv", rows), out=folder / "run", **options)


@pytest.fixture
def page(browser, result):
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda asked: asked.url.startswith("file:") or faults.append(asked.url))
    page.goto((result.folder / "report.html").as_uri())
    yield page
    context.close()
    assert not faults


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (375, 740)])
def test_the_first_screen_says_whether_to_ship(page, result, width, height):
    page.set_viewport_size({"width": width, "height": height})
    assert page.inner_text("h1") == "Ship it"
    for name in ("start", "best", "tuned"):
        line = page.locator(f"#scores .line.{name}")
        assert f"{100 * getattr(result, name).test.score:.1f}" in line.inner_text()
        assert line.bounding_box()["y"] + line.bounding_box()["height"] < height
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_changes_are_marked_and_the_copy_is_exact(page, result):
    best = page.locator('#prompt [data-panel="best"]')
    assert "grumble" in "".join(best.locator(".prompt del").all_inner_texts())
    assert MARKUP in best.locator(".prompt .frozen").inner_text()
    best.get_by_text("Copy prompt").click()
    best.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == result.best.prompt
    assert page.locator("#injected").count() == 0


def test_picking_a_point_shows_its_prompt(page, result):
    page.click('#front [data-pick="start"]')
    assert page.inner_text("#front [data-panel]:visible .prompt") == result.start.prompt


def test_the_matrix_and_the_changed_rows_are_the_tests(page):
    best = page.locator('#rows [data-panel="best"]')
    assert best.locator(".matrix td[class]").all_inner_texts() == ["8", "·", "·", "8"]
    assert "8 rows fixed" in best.inner_text() and "0 rows broken" in best.inner_text()


def test_the_command_repeats_the_run(page, result, tmp_path):
    variables = os.environ | {"PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}"}
    command = page.inner_text("#run .prompt")
    subprocess.run(["sh", "-ec", command], cwd=tmp_path, env=variables, check=True)
    assert findings(promptshear.load(tmp_path / "runs/repeat").result) == findings(result)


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


def test_a_notebook_shows_the_verdict_and_text_as_text(browser, result):
    page = browser.new_page()
    page.set_content(result._repr_html_())
    assert "Ship it" in page.inner_text("body") and MARKUP in page.inner_text("pre")
