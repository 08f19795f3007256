"""Copies and groups stay on one side and count once, and finalists meet rows that are new."""

import numpy as np
import pytest

import promptshear
from promptshear.config.callback import Callback
from promptshear.config.settings import Settings
from promptshear.errors import UsageError
from promptshear.prepare.request import prepare
from promptshear.results import statistics
from promptshear.storage.documents import read_spec
from tests.jobs import on, reviews

SERVER = {"model": "fake", "base_url": "http://127.0.0.1:9/v1", "prompt": "{text}"}  # Never called.


def job(rows, test=None, **options):
    return prepare(rows, None, test, Settings.read(SERVER | options))


def copies(texts, each, numbered):
    return [
        row | {"text": row["text"] + f" (order #{1000 + 137 * n})" * numbered}
        for row in reviews(texts // 2)
        for n in range(each)
    ]


def base(row):
    return row["text"].partition(" (order")[0]


@pytest.mark.parametrize(
    "rows", [copies(400, 1, False), copies(100, 8, False), copies(50, 8, True)]
)
def test_where_no_prompt_is_better_the_test_seldom_says_so(rows):
    """A simulation: each prompt is right on a random 60% of the texts, and on all their copies."""
    prepared, better = job(rows), 0
    split, task = prepared.spec.rows, prepared.task
    texts = {text: n for n, text in enumerate(sorted(set(map(base, rows))))}
    searched, tested = ([texts[base(row)] for row in own] for own in (split.table, split.test))
    assert not set(searched) & set(tested)
    truth = task.truth(split.test)
    for seed in range(200):
        right = np.random.default_rng(seed).random((20, len(texts))) < 0.6
        winner = right[:, searched].mean(axis=1).argmax()
        pair = [
            task.from_choices(np.where(right[p, tested], truth, 1 - truth), truth)
            for p in (0, winner)
        ]
        better += statistics.compare(task, *pair, split.test_groups).verdict == "better"
    assert better <= 10


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1"])
def test_copies_do_not_narrow_an_interval(metric):
    task, truth = job(reviews(5), metric=metric).task, np.arange(40) % 2
    once = task.from_choices(np.where(np.arange(40) < 28, truth, 1 - truth), truth)
    many = statistics.measure(task, once[list(range(40)) * 8], list(range(40)) * 8)
    assert (many.rows, many.groups) == (320, 40)
    assert many.interval == pytest.approx(statistics.measure(task, once).interval, abs=0.02)


def test_a_group_stays_on_one_side_and_its_column_reaches_no_model():
    rows = [row | {"Customer": f"c{n // 4}"} for n, row in enumerate(reviews(40))]
    prepared = job(rows, group="customer", prompt=None)
    split, by_text = prepared.spec.rows, {row["text"]: row["Customer"] for row in rows}
    searched, tested = ({by_text[row["text"]] for row in own} for own in (split.table, split.test))
    assert not searched & tested and len(set(split.test_groups)) == len(tested) == 4
    assert prepared.start.slots == ("text",)


def test_too_few_groups_are_named():
    with pytest.raises(UsageError, match="1 group, which are too few"):
        job([row | {"user": "ann"} for row in reviews(10)], group="user")
    with pytest.raises(UsageError, match="no column 'usr'"):
        job(reviews(10), group="usr")
    notes = job(copies(2, 30, True)).spec.notes
    assert any("2 groups, which are too few to split" in note for note in notes)


def test_near_copies_of_data_leave_a_test_file():
    rows = copies(20, 1, True)
    test = [*reviews(5, first=100), rows[0] | {"text": base(rows[0]).upper() + " (order #7)"}]
    counts = job(rows, test).spec.rows.counts
    assert (counts.test, counts.test_duplicates) == (10, 1)


def test_with_enough_rows_the_search_never_sees_those_that_choose_the_winner(
    critic_server, tmp_path
):
    class Listener(Callback):
        searched = None

        def update(self, status):
            if status.stage == "Selecting" and self.searched is None:
                self.searched = repr(critic_server.requests)

    options = on(critic_server, budget="60k-tokens", callback=(listener := Listener()))
    result = promptshear.optimize(reviews(160), out=tmp_path / "run", **options)
    split = read_spec(result.folder).rows
    assert (result.split.search, result.split.validation, result.split.test) == (179, 77, 64)
    assert not [row for row in split.validation if split.table[row]["text"] in listener.searched]
    assert result.best.validation == 1


def test_cost_comes_from_measured_tokens_so_a_wordy_reply_is_no_saving(critic_server, tmp_path):
    def answer(messages):
        label = "positive" if "was fun" in messages[-1]["content"] else "negative"
        return label + " because" * 14 * ("Briefly" not in messages[-1]["content"])

    critic_server.answer = answer
    prices = {"input": 1, "output": 8}
    options = on(critic_server, prompt="Briefly now {text}", prices=prices, task="generate")
    options |= {"metric": "contains", "max_tokens": 32, "budget": "30k-tokens", "label": "label"}
    result = promptshear.optimize(reviews(20), out=tmp_path / "run", **options)
    costs = {name: cost.uncached for name, cost in result.cost_per_thousand_calls.items()}
    assert result.best.length < result.start.length
    assert (result.start.tokens.output, result.best.tokens.output) == (1, 15)
    assert costs == pytest.approx({"start": (15 + 8) / 1000, "best": (13 + 8 * 15) / 1000})
    assert result.recommended == "start"
