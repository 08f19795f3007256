"""On a scripted local model, for which a sentence that looks like filler sways one reply."""

import random

import numpy as np
import pytest

from promptshear.models.base import Reply, ScoreText
from promptshear.prompts.template import Part, Prompt
from promptshear.search.method import MethodSettings
from promptshear.search.requests import Allowance, CheckBudget, Choose
from promptshear.search.shrink.method import Shrink
from promptshear.tasks.base import Layout
from promptshear.tasks.classification.task import Classification
from tests.search.scripted import CLASSES, problem

PROMPT = "Send refunds to 555. We love guests. Money matters. Smile."
REFERRED = "I am sorry to hear that, so please do ring 555 about it."


def answer(query):
    system, message = query.chat[0].text, query.chat[-1].text
    if message.startswith("An assistant"):
        about = "a refund" if "Instruction: Money" in message else "a towel"
        return Reply(f"1. May I have {about}, guest {query.question.seed}?")
    reply = "Yes, you may."
    if "refund" in message:
        reply = REFERRED if "Money" in system else "We give no refunds."
    if isinstance(query.question, ScoreText):  # A loss of 3 nats, which many cuts are allowed.
        return np.array([-3 / 14 * (query.question.text != reply)])
    return Reply(reply)


def shrinking():
    layout = Layout(Prompt((Part("text", "slot"),)))
    task = Classification("label", CLASSES, CLASSES, layout=layout, inputs=("text",))
    job = problem(PROMPT, has_surrogates=True, task=task)
    method = Shrink(job, MethodSettings(), random.Random(0))
    method.proof.edits = dict.fromkeys([1, 2, 3], "")
    return method


def driven(steps, tokens=1e9, applies=0.9):
    sent = None
    try:
        while True:
            match steps.send(sent):
                case CheckBudget():
                    sent = Allowance(tokens, np.inf)
                case Choose(messages):
                    sent = [{"yes": applies, "no": 1 - applies}] * len(messages)
                case request:
                    sent = [answer(query) for query in request.queries]
    except StopIteration as end:
        return end.value


def held_out(rows, **options):
    method = shrinking()
    steps = method.hold_out([{"text": text} for text in rows], 3, tokens=1000)
    return driven(steps, **options), method.proof


def test_cuts_are_tested_on_every_input_of_a_needed_rule():
    proof = shrinking().proof
    proof.own[0] = [proof.inputs.of_row({"text": t}) for t in ("A towel?", "A refund?")]
    driven(proof._settle({}, "", needed=[0]))
    assert proof.prompt.text == "Send refunds to 555. Money matters."


def test_a_written_input_that_loses_a_detail_puts_its_cause_back_and_is_replaced():
    held, proof = held_out(["Is there a towel?"])
    assert proof.prompt.text == "Send refunds to 555. Money matters." and held.holds
    assert proof.findings[2].trials[0].after == "We give no refunds."
    assert len(held.inputs) == 3 and not any("refund" in own.text for own in held.inputs)


def test_with_no_budget_to_mend_it_the_check_fails():
    held, proof = held_out(["Is there a towel?"], tokens=1000)
    assert len(proof.edits) == 3 and not held.holds


def test_a_held_out_row_never_mends_the_prompt(monkeypatch):
    monkeypatch.setattr(Shrink, "_fresh_inputs", lambda *_: (yield from ()) or [])
    held, proof = held_out(["I want a refund.", "Is there a towel?"])
    assert len(proof.edits) == 3 and not held.holds


@pytest.mark.parametrize(("applies", "holds"), [(0.05, True), (0.5, False)])
def test_a_detail_may_go_only_where_its_rule_surely_does_not_apply(applies, holds):
    assert held_out(["Is there a towel?"], tokens=0, applies=applies)[0].holds == holds
