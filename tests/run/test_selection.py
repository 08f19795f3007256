import pytest

from promptshear.loop.selection import choose, front, on_more_rows
from promptshear.prompts.template import Prompt
from tests.search.scripted import problem


def of_length(words):
    return Prompt.parse("w " * words + "{text}", ["text"])


@pytest.mark.parametrize(
    ("scores", "tolerance", "max_length", "chosen"),
    [
        pytest.param({}, 0, None, 10, id="nothing scored"),
        pytest.param({10: 0.7, 8: 0.8, 3: 0.79}, 0, None, 8, id="the top"),
        pytest.param({10: 0.8, 8: 0.8, 3: 0.8}, 0, None, 3, id="a tie goes to the shortest"),
        pytest.param({10: 0.7, 8: 0.8, 3: 0.79, 2: 0.78}, 1, None, 3, id="within tolerance"),
        pytest.param({10: 0.8, 8: 0.8, 3: 0.79}, 5, None, 8, id="never worse than the start"),
        pytest.param({10: 0.8, 8: 0.9, 3: 0.6, 2: 0.5}, 0, 5, 3, id="a limit may force a loss"),
        pytest.param({10: 0.8, 8: 0.9}, 0, 5, 8, id="a limit that nothing meets"),
    ],
)
def test_choice(scores, tolerance, max_length, chosen):
    given = problem(of_length(10).source, max_length=max_length)
    scores = {of_length(words): score for words, score in scores.items()}
    assert choose(given, scores, tolerance) == of_length(chosen)


def test_the_front_drops_what_is_longer_and_no_better():
    scores = {of_length(n): s for n, s in {10: 0.7, 8: 0.9, 5: 0.6, 3: 0.6}.items()}
    assert front(problem(), scores) == [of_length(3), of_length(8)]


def test_wider_scores_rank_only_those_that_match_the_start():
    job = problem("one two three {text}")
    start, lucky, sound, worse = job.start, *(Prompt.parse(w + "{text}", ["text"]) for w in "abc")
    scores = {start: 0.6, lucky: 0.9, sound: 0.6, worse: 0.5}
    wider = {lucky: 0.7, sound: 0.8, worse: 0.9}
    assert choose(job, on_more_rows(job, scores, wider), tolerance=1) == sound
    assert choose(job, on_more_rows(job, scores, {worse: 0.9}), tolerance=1) == lucky
