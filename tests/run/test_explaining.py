import pytest

import promptshear
from tests.fake_server import fake_server
from tests.jobs import critic, on, reviews

FEW_SHOT = "Review: slow\nMood: negative\n\nReview: tidy\nMood: positive\n\nReview: {text}\nMood:"


def test_only_the_word_that_matters_is_worth_anything(cli, critic_server):
    result = promptshear.optimize(reviews(), out="run", **on(critic_server))
    ended = cli("explain", "run", "--use", "start")
    assert ended.status == 0 and "grumble" in ended.out
    assert "most valuable first" in (result.folder / "report.html").read_text()
    calls = len(critic_server.requests)
    explanation = promptshear.explain("run", use="start")
    assert len(critic_server.requests) == calls
    assert "".join(piece.text for piece in explanation.pieces) == result.start.prompt
    assert {text: worth.score for text, worth in explanation.ranked if worth.score} == {
        "grumble.": -0.5
    }


def test_label_words_and_output_lines_are_weighed_apart(tmp_path):
    def imitator(messages):
        """Needs to have seen the field, but not the labels."""
        return critic(messages if messages[-1]["content"].count("Mood:") > 1 else [])

    with fake_server(imitator) as server:
        options = on(server, prompt=FEW_SHOT, budget="1-candidates")
        result = promptshear.optimize(reviews(), out=tmp_path / "run", **options)
        labels = promptshear.explain(result.folder, use="start").labels
    assert labels.mentions == {"negative": (1, 1), "positive": (1, 1)}
    assert (labels.without_words.score, labels.without_output_lines.score) == (0, 0.5)


def test_a_small_budget_holds_and_measures_larger_pieces(critic_server, tmp_path):
    result = promptshear.optimize(
        reviews(), out=tmp_path / "run", **on(critic_server, budget="1-candidates")
    )
    before = critic_server.billed_tokens
    explanation = promptshear.explain(result.folder, use="start", budget="2k-tokens")
    assert critic_server.billed_tokens - before == explanation.tokens <= 2000
    assert explanation.unit != "word"
    with pytest.raises(promptshear.UsageError, match="too small"):
        promptshear.explain(result.folder, budget="10-tokens")
