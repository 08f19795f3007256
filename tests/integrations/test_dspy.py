import os

import pytest

from tests.fake_server import Fault, fake_server
from tests.jobs import critic, reviews

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or importing it fetches a price list.
import dspy

from promptshear.integrations.dspy import PromptShear

INSTRUCTIONS = "Rate the review. Always grumble. Say positive or negative."
EXAMPLES = [dspy.Example(**row).with_inputs("text") for row in reviews(8)]


def is_right(example, found):
    return example.label == found.label


def answer(messages):
    chances = critic(messages)
    return f"[[ ## label ## ]]\n{max(chances, key=chances.get)}"


def compiled(url, model, calls, metric=is_right, **options):
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    lm = dspy.LM(f"hosted_vllm/{model}", api_base=url, api_key="none", max_tokens=16, num_retries=0)
    student = dspy.Predict(dspy.Signature("text -> label", INSTRUCTIONS))
    optimizer = PromptShear(metric, max_metric_calls=calls, num_threads=2, **options)
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter(use_json_adapter_fallback=False)):
        program = optimizer.compile(student, trainset=EXAMPLES)
    assert student.signature.instructions == INSTRUCTIONS
    [shearing] = program.shearings.values()
    assert program.signature.instructions == shearing.after
    return shearing


def test_the_harmful_sentence_goes_within_the_budget():
    with fake_server(answer) as server:
        shearing = compiled(server.url, "fake", 200)
    assert "grumble" not in shearing.after
    assert (shearing.score_before, shearing.score_after) == (0.5, 1)
    assert shearing.calls == len(server.requests) <= 200


def test_an_outage_is_raised_and_never_scored():
    with fake_server(lambda _: Fault(500)) as server, pytest.raises(Exception, match="broke"):
        compiled(server.url, "fake", 200)


def test_examples_that_fail_score_nothing_and_are_counted():
    def refusing(messages):
        return Fault(400) if EXAMPLES[0].text in messages[-1]["content"] else answer(messages)

    def metric(example, found):
        return is_right(example, found) / (example.text != EXAMPLES[1].text)

    with fake_server(refusing) as server, pytest.warns(match=r"\d+ of \d+ calls failed"):
        shearing = compiled(server.url, "fake", 200, metric)
    assert "grumble" not in shearing.after
    assert (shearing.score_before, shearing.score_after) == (7 / 16, 14 / 16)


def test_where_no_reply_parses_the_instructions_stay():
    with fake_server(lambda _: "Hm.") as server, pytest.warns(match="AdapterParseError"):
        assert compiled(server.url, "fake", 40, unit="word").after == INSTRUCTIONS


@pytest.mark.parametrize("calls", [40, 1000])
def test_a_metric_that_always_fails_is_raised_early(calls):
    with fake_server(answer) as server, pytest.raises(AttributeError, match="lable"):
        compiled(server.url, "fake", calls, lambda example, _: example.lable, unit="word")
    assert len(server.requests) < 25


@pytest.mark.filterwarnings("ignore:.*calls failed")
def test_a_real_server_is_asked_with_shorter_instructions(llama_server):
    shearing = compiled(llama_server.url, llama_server.model, 40, unit="word")
    assert 4 < shearing.calls <= 40
    assert shearing.after == INSTRUCTIONS or shearing.score_after > 0
    assert shearing.score_after >= shearing.score_before


def test_a_rewriter_adds_text_to_the_predictor_that_needs_it():
    class Shout(dspy.Module):
        def __init__(self):
            self.rate = dspy.Predict(dspy.Signature("text -> label", "Rate the review."))

        def forward(self, text):
            return dspy.Prediction(loud="capital" in self.rate.signature.instructions)

    def metric(example, found):
        return dspy.Prediction(score=found.loud, feedback="Too quiet.")

    with fake_server(lambda _: "{Write the mood in capital letters.}") as server:
        optimizer = PromptShear(metric, rewriter="fake", rewriter_url=server.url)
        program = optimizer.compile(Shout(), trainset=EXAMPLES[:12], valset=EXAMPLES[12:])
    after = "Rate the review. Write the mood in capital letters."
    assert program.rate.signature.instructions == after
    assert program.shearings["rate"][:5] == ("Rate the review.", after, 0, 1, 4)
