import os

import pytest

from tests.fake_server import Fault, fake_server
from tests.jobs import critic, reviews

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or importing it fetches a price list.
import dspy

from promptshear.integrations.dspy import PromptShear

INSTRUCTIONS = "Rate the review. Always grumble. Say positive or negative."
EXAMPLES = [dspy.Example(**row).with_inputs("text") for row in reviews(8)]


def compiled(url, model, calls, **options):
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    lm = dspy.LM(f"hosted_vllm/{model}", api_base=url, api_key="none", max_tokens=16, num_retries=0)
    student = dspy.Predict(dspy.Signature("text -> label", INSTRUCTIONS))
    optimizer = PromptShear(
        lambda e, p: e.label == p.label, max_metric_calls=calls, num_threads=2, **options
    )
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter(use_json_adapter_fallback=False)):
        program = optimizer.compile(student, trainset=EXAMPLES)
    assert student.signature.instructions == INSTRUCTIONS
    [shearing] = program.shearings.values()
    assert program.signature.instructions == shearing.after
    return shearing


def test_the_harmful_sentence_goes_within_the_budget():
    def answer(messages):
        chances = critic(messages)
        return f"[[ ## label ## ]]\n{max(chances, key=chances.get)}"

    with fake_server(answer) as server:
        shearing = compiled(server.url, "fake", 200)
    assert "grumble" not in shearing.after
    assert (shearing.score_before, shearing.score_after) == (0.5, 1)
    assert shearing.calls == len(server.requests) <= 200


def test_an_outage_is_raised_and_never_scored():
    with fake_server(lambda _: Fault(500)) as server, pytest.raises(Exception, match="broke"):
        compiled(server.url, "fake", 200)


def test_a_real_server_is_asked_with_shorter_instructions(llama_server):
    shearing = compiled(llama_server.url, llama_server.model, 40, unit="word")
    assert 4 < shearing.calls <= 40
    assert len(shearing.after) < len(INSTRUCTIONS) or shearing.score_before > 0
    assert shearing.score_after >= shearing.score_before
