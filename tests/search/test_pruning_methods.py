"""PromptQuine's methods against the paper's description, on targets that are plain functions."""

import random
from collections import Counter

import numpy as np
import pytest

from promptshear.errors import UsageError
from promptshear.search.registry import METHODS
from promptshear.search.requests import RankEdits, Score
from tests.search.scripted import TABLE, drive, problem


def words(count):
    return [f"w{number}" for number in range(count)]


def kept(prompt):
    return prompt.bare.split()


def method_for(name, length, **settings):
    given = problem(" ".join([*words(length), "{text}"]), unit="word")
    kind = METHODS[name]
    return kind(given, kind.Settings(**settings), random.Random(0))


def search(name, length, accuracy, **settings):
    """The method and its scoring requests, where `accuracy(words kept)` is a share of the rows."""

    def target(query):
        prompt, _, row = query.chat[-1].text.partition("review ")
        is_fun, share = "fun" in row, accuracy(prompt.split())
        right = 2 * int(row.split()[0]) + is_fun < round(share * len(TABLE))
        return np.array([0.0, 1.0] if is_fun == right else [1.0, 0.0])

    method = method_for(name, length, **settings)
    _, requests = drive(method.search(), method.problem, None, target)
    return method, [request for request in requests if isinstance(request, Score)]


def tried(requests):
    return [kept(prompt) for request in requests for prompt in request.prompts]


def test_the_defaults_are_the_papers():
    quine = METHODS["quine"].Settings()
    assert (quine.population, quine.children, quine.tournament) == (30, 50, 0.2)
    assert (quine.max_candidates, quine.min_length, quine.rows_per_class) == (10_000, 15, 8)
    threshold = METHODS["threshold"].Settings()
    assert (threshold.threshold, threshold.rows) == (0.96, 200)


def test_the_reward_weighs_a_right_gap_by_200_and_a_wrong_one_by_180():
    method = method_for("quine", 3)
    scores = np.log([[0.8, 0.2], [0.6, 0.4]]) - 3  # Normalised over the labels first.
    outcomes = method.problem.task.from_scores(scores, np.array([0, 1]))
    assert method.reward(outcomes) == pytest.approx((200 * 0.6 - 180 * 0.2) / 2)


@pytest.mark.parametrize(("name", "batch"), [("quine", 50), ("quine-steady", 1)])
def test_a_child_drops_one_to_four_units_of_its_parent(name, batch):
    _, requests = search(name, 200, lambda _: 0.5, max_candidates=150)
    assert max(len(request.prompts) for request in requests) == batch
    assert Counter(TABLE[row]["label"] for row in requests[1].rows) == {
        "negative": 8,
        "positive": 8,
    }
    children = [prompt for request in requests[1:] for prompt in request.prompts]
    assert 140 < len(children) <= 150
    assert all(set(kept(child)) < set(kept(child.parent)) for child in children)
    assert {len(kept(child.parent)) - len(kept(child)) for child in children} == {1, 2, 3, 4}


@pytest.mark.parametrize(("name", "within"), [("quine", False), ("quine-steady", True)])
def test_only_in_the_steady_state_is_a_child_a_parent_in_its_own_generation(name, within):
    _, requests = search(name, 40, lambda left: (40 - len(left)) / 40, max_candidates=50)
    depth = max(len(prompt.lineage()) for request in requests for prompt in request.prompts)
    assert (depth > 2) == within


def test_parents_never_survive_so_the_search_runs_down_to_the_least_length():
    method, requests = search("quine", 30, lambda left: 1.0 if len(left) == 30 else 0.0)
    assert all(prompt.parent != method.problem.start for prompt in requests[2].prompts)
    lengths = [np.mean([len(kept(p)) for p in request.prompts]) for request in requests]
    assert lengths[-1] < 16 < lengths[-3]


@pytest.mark.parametrize("name", ["quine", "quine-steady"])
def test_evolution_drops_what_harms_keeps_what_helps_and_reranks_a_tenth(name):
    def accuracy(left):
        return 0.2 + 0.05 * (len({*left} & {"w1", "w2", "w3", "w4"}) - len({*left} & {"w8", "w9"}))

    method, _ = search(name, 30, accuracy)
    finalists = method.finalists()
    assert accuracy(kept(finalists[0])) == pytest.approx(0.4)
    assert len(finalists) == -(-len(method.archive.fitness) // 10)


def test_threshold_sweeps_left_to_right_against_the_best_and_returns_the_best_seen():
    scores = {"w0 w1 w2": 0.9, "w1 w2": 1.0, "w2": 0.975, "": 0.95}
    method, requests = search("threshold", 3, lambda left: scores[" ".join(left)])
    assert [" ".join(left) for left in tried(requests)] == list(scores)
    assert kept(method.finalists()[0]) == ["w1", "w2"]


def test_threshold_measures_from_the_best_not_the_last_and_sweeps_again():
    scores = {"w0 w1 w2 w3": 1.0, "w0 w2 w3": 0.975, "w0 w3": 0.95, "w2 w3": 0.975}
    _, requests = search("threshold", 4, lambda left: scores.get(" ".join(left), 0))
    assert [" ".join(left) for left in tried(requests)[1:]] == [
        *("w1 w2 w3", "w0 w2 w3", "w0 w3", "w0 w2"),
        *("w2 w3", "w3", "w2"),
    ]


def test_steepest_takes_the_best_drop_and_stops_at_a_tie():
    scores = {"w0 w1 w2": 0.5, "w1 w2": 0.6, "w0 w2": 0.7, "w0 w1": 0.1, "w2": 0.7, "w0": 0.2}
    _, requests = search("steepest", 3, lambda left: scores[" ".join(left)])
    assert [" ".join(left) for left in tried(requests)] == list(scores)


def test_random_masks_are_independent_halves_of_the_start():
    _, requests = search("random", 40, lambda _: 0.5, max_candidates=95)
    masks = np.array([[word in left for word in words(40)] for left in tried(requests)])
    assert len(masks) == 95
    assert masks[:45].mean() == pytest.approx(0.5, abs=0.05) == masks[45:].mean()


def test_attribution_ranks_once_and_drops_growing_shares_least_useful_first():
    method = method_for("attribution", 4, steps=4)
    with pytest.raises(UsageError, match="gradients"):
        method.check()
    task, steps = method.problem.task, method.search()
    rows = [TABLE[row] for row in next(steps).rows]
    outcomes = task.from_scores(np.zeros((len(rows), 2)), task.truth(rows))
    ranking = steps.send([outcomes])
    assert isinstance(ranking, RankEdits)
    assert ranking.weights[0] == pytest.approx([0.5, -0.5])
    request = steps.send(np.repeat([5.0, -1.0, 9.0, 2.0], len("w0 ")).tolist())
    assert tried([request]) == [words(4), ["w0", "w2", "w3"], ["w0", "w2"], ["w2"]]
