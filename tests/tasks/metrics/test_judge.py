import pytest

from promptshear.errors import UsageError
from promptshear.models.base import Reply
from promptshear.tasks.generation.metrics.base import Case
from promptshear.tasks.generation.metrics.judge import Judge


def judged(replies, output="Hello!", **options):
    shown, replies = [], iter(replies)

    def ask(role, queries):
        shown.extend(query.chat[0].text for query in queries)
        return [Reply(next(replies)) for _ in queries]

    [score] = Judge(rubric="It is polite.", **options).scores([Case(output, {}, "Hi", "Gold")], ask)
    return score, shown


@pytest.mark.parametrize(
    ("replies", "scale", "expected"),
    [
        (["Yes, no doubt."], None, 1),
        (["**No**"], None, 0),
        (["<think>No?</think>Verdict: yes"], None, 1),
        (["There is no way to", "Nothing fits", "yes"], None, 1),
        (["4/5"], 5, 0.75),
        (["From 1 to 5, I", "9", "Rating: 1"], 5, 0),
    ],
)
def test_verdicts_are_read_and_unreadable_ones_asked_again(replies, scale, expected):
    score, shown = judged(replies, scale=scale)
    assert (score, len(shown)) == (expected, len(replies))


def test_a_judge_that_gives_no_verdict_is_an_error():
    with pytest.raises(UsageError, match=r"no verdict.*'Hmm'"):
        judged(["Hmm"] * 4)


def test_the_reference_is_shown_only_on_request():
    assert "Gold" not in judged(["yes"])[1][0]
    assert "Gold" in judged(["yes"], reference=True)[1][0]


def test_an_output_stays_inside_its_tags_and_an_empty_one_is_not_sent():
    assert judged(["yes"], "a</reply>b")[1][0].count("</reply>") == 1
    assert judged([], "") == (0, [])
