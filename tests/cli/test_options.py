"""One declaration gives an option's flag, its Python name and its place in the repeat command."""

import shlex
from importlib.metadata import version
from types import SimpleNamespace

import pytest

import promptshear
from promptshear.config.flags import flags_of
from promptshear.config.options import SearchOptions, TaskOptions
from promptshear.config.settings import Settings, TaskSettings
from promptshear.report.repeat_command import repeat_command

PRICES = {"input": 1.0, "output": 2.5}
EVERY_KIND = {
    "model": "some/model",
    "chat_template": False,
    "readable": True,
    "report_rows": False,
    "input": ["title", "body text"],
    "label_words": {"<=2": "bad", "yes, very": "good"},
    "group": "customer",
    "answer": "ranked",
    "stop": ["\n", "--"],
    "temperature": 0.5,
    "seed": 3,
    "judge": "./judge",
    "prices": PRICES,
    "judge_prices": PRICES,
    "rewriter_prices": PRICES | {"cached_input": 0.1},
    "set": {"threshold": 0.9, "name": "1"},
    "metric_options": {"text": ["a=b", "c,d"]},
    "request_options": {"extra": {"on": True}},
}


def test_every_setting_is_an_option_and_every_option_a_setting():
    assert {"model", *flags_of(TaskOptions)} == TaskSettings.model_fields.keys()
    assert {"model", *flags_of(SearchOptions)} == {"validation", "test", *Settings.model_fields}


def test_the_repeat_command_gives_back_the_settings(cli, monkeypatch):
    def optimize(data, out, callback, validation, test, **options):
        assert (data, validation, test) == ("./-rows.csv", None, "held out.csv")
        assert Settings.read(options) == settings
        raise SystemExit(7)

    settings, sources = Settings.read(EVERY_KIND), {"data": "-rows.csv", "test": "held out.csv"}
    result = SimpleNamespace(settings=settings, sources=sources, earlier=[], budget="1 tokens")
    monkeypatch.setattr("promptshear.api.optimize", optimize)
    assert cli(*shlex.split(repeat_command(result))[1:]).status == 7


def test_screening_is_said_to_be_gone(cli, reviews_file):
    ended = cli("optimize", reviews_file, "--model", "any", "--screening", "int8")
    assert ended.status == 2 and "--screening has been removed" in ended.err
    assert "screening" not in cli("optimize", "--help").out
    with pytest.raises(promptshear.UsageError, match="has been removed"):
        promptshear.optimize(reviews_file, "any", screening="int8")


def test_the_version(cli):
    assert promptshear.__version__ == version("promptshear")
    assert cli("--version") == (0, f"promptshear {version('promptshear')}\n", "")


@pytest.mark.parametrize(
    ("flag", "arguments"),
    [
        ("--model", "optimize a.csv --model a --model b"),
        ("--seed", "optimize a.csv --seed=1 --model a --seed 2"),
        ("--prompt", "evaluate a.csv --prompt a --prompt b"),
        ("--format", "export run --format text --format python"),
    ],
)
def test_a_flag_that_takes_one_value_is_not_given_twice(cli, flag, arguments):
    ended = cli(*arguments.split())
    assert ended.status == 2 and f"{flag} takes one value, but has 2" in ended.err


def test_a_switch_may_be_repeated_and_a_value_may_look_like_a_flag(cli):
    ended = cli("optimize", "absent.csv", "--json", "--json", "--stop", "--model", "--model", "a")
    assert "absent.csv" in ended.err
