import pytest

from promptshear.models.base import Reply
from promptshear.prompts.template import Prompt
from promptshear.tasks.classification.task import Classification

TASK = Classification("label", ("a", "b"), ("good", "bad"), reply_tokens=8, scores_replies=True)


@pytest.mark.parametrize(
    ("reply", "margin"),
    [
        (Reply("good", scores=(0, -3, -2, 0.1)), 2),  # A tie with "Good" changes no class.
        (Reply("It is good", scores=(0, -3, -2, 0.7)), 0.7),
        (Reply("Who knows", scores=(-5, -6, 0, 0.9)), 0.9),
        (Reply("It is good", scores=(0, -3, -2)), 0),
        (Reply("It is good"), 0),
    ],
)
def test_a_reply_that_is_no_bare_label_is_as_doubtful_as_its_closest_token(reply, margin):
    prompt = Prompt.parse("{text}", ["text"])
    [outcomes] = TASK.measure([prompt], [{"text": "Fine."}], lambda *_: [reply])
    assert TASK.margins(outcomes) == pytest.approx([margin])
