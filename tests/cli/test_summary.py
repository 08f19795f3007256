"""What a finished run prints, and what `predict` says beside its rows."""

import csv
import io
import json
import re
import shlex

import pytest

import promptshear
from promptshear.cli.summary import show_result
from promptshear.inference.pipeline import Pipeline
from promptshear.prompts.template import Part
from tests.fake_server import fake_server
from tests.jobs import flags, on, reviews, write_csv


@pytest.fixture
def result(cli, critic_server, reviews_file):
    return promptshear.optimize(reviews_file, **on(critic_server, answer="reply", out="my run"))


@pytest.fixture
def shown(result, capsys):
    def shown(**changes):
        show_result(result.model_copy(update=changes), False, [])
        return capsys.readouterr().out

    return shown


def commands(said):
    return [shlex.split(line)[1:] for line in re.findall("^  (promptshear .*)", said, re.M)]


def test_it_leads_with_the_recommendation_and_reports_tokens(result, shown):
    said = shown(recommended="best", proven=True)
    assert said.startswith(f"\nRecommended: best\n{result.reason}\n")
    assert "(whole in my run/prompt.txt)" in said and "grumble" not in said.split("held-out")[0]
    for name, entry in result.entries.items():
        assert re.search(rf"{name} .* {entry.tokens.input:.0f} \+ {entry.tokens.output:.1f}", said)
    assert f"a limit of {result.task.reply_tokens} tokens" in said
    assert shown(recommended="best", proven=False).startswith("\nRecommended: best (unproven)\n")
    assert "│ Rate the review. Always grumble." in shown(recommended="start")
    assert "100.0" in shown(best=result.best.model_copy(update={"tokens": None}))


def test_a_reply_ends_with_its_request(shown, reviews_file):
    assert commands(shown(recommended="start")) == [
        ["predict", "my run", str(reviews_file)],
        ["export", "my run", "--format", "request", "--use", "start"],
        ["export", "my run", "--format", "messages", "--use", "start"],
        ["export", "my run", "--format", "python", "--use", "start"],
    ]


def test_a_ranked_result_ends_with_commands_that_rank(cli, critic_server, reviews_file, tmp_path):
    said = cli("optimize", reviews_file, *flags(on(critic_server), tmp_path), "--out=-a b").out
    assert "ranking the label words" in said and "paste" not in said
    predict, export = commands(said)
    assert "prediction" in cli(*predict).out and "def predict" in cli(*export).out
    assert said.splitlines()[-1].startswith("  promptshear export")


def test_what_was_removed_is_listed_whole(shown):
    removed = [f"Rule {number}: " + "never " * 30 + "guess." for number in range(20)]
    said = shown(removed=removed)
    assert all(f"  - {text}\n" in said for text in removed)


def test_a_long_conversation_shows_its_ends_and_counts_its_demonstrations(result, shown):
    parts = [Part("system", "turn"), Part("Zounds.")]
    for row in range(6):
        parts += [Part("user", "turn", row), Part(f"example {row}", "text", row)]
        parts += [Part("assistant", "turn", row), Part("positive", "text", row)]
    parts += [Part("user", "turn"), Part("text", "slot")]
    best = result.best.model_copy(update={"parts": parts})
    said = shown(recommended="best", best=best, added=["Zounds."])
    assert re.findall("  │ (.*)", said) == [
        *("system: Zounds.", "user: example 0", "assistant: positive", "… 8 more turns …"),
        *("user: example 5", "assistant: positive", "user: {text}"),
    ]
    assert "Added in best:\n  - 6 demonstrations\n  - Zounds.\n" in said


def test_predict_names_its_result_and_leaves_unreadable_replies_blank(cli, tmp_path):
    def reply(messages):
        text = messages[-1]["content"]
        if "puzzling" in text:
            return {"Hmm": 0.6, "positive": 0.3, "negative": 0.1}
        return {"positive": 0.9} if "was fun" in text else {"negative": 0.9}

    new = write_csv(tmp_path / "new.csv", [{"text": "it was fun"}, {"text": "it was puzzling"}])
    with fake_server(reply) as server:
        options = on(server, method=None, budget="1-candidates", out="run")
        result = promptshear.optimize(reviews(), **options)
        ended, as_json = cli("predict", "run", new), cli("predict", "run", new, "--json")
        assert "Using best." in cli("predict", "run", new, "--use", "best").err
    assert (ended.status, as_json.status, result.answer) == (0, 0, "reply")
    assert f"Using {result.recommended}, the recommended result." in ended.err
    assert "Left 1 row blank" in ended.err
    _, read, unread = csv.reader(io.StringIO(ended.out))
    assert read[1] == "positive" and unread == ["it was puzzling", "", ""]
    assert json.loads(as_json.out.splitlines()[1])["prediction"] is None


def test_only_json_pays_for_exact_probabilities(cli, result, reviews_file, monkeypatch):
    asked = []
    monkeypatch.setattr(Pipeline, "probabilities", lambda *_: asked.append(True))
    for command in (["predict", "my run"], ["evaluate", "--run", "my run"]):
        assert cli(*command, reviews_file).status == 0 and not asked
        assert cli(*command, reviews_file, "--json").status == 0 and asked.pop()
