"""On a scripted local model, for which a sentence that looks like filler sways one reply."""

import random

import numpy as np
import pytest

from promptshear.models.base import Reply, ScoreText
from promptshear.prompts.template import Part, Prompt
from promptshear.search.method import MethodSettings
from promptshear.search.requests import Allowance, BudgetSpent, CheckBudget, Choose
from promptshear.search.shrink.details import Details
from promptshear.search.shrink.method import Shrink
from promptshear.search.shrink.triage import Triage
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


def shrinking(prompt=PROMPT):
    layout = Layout(Prompt((Part("text", "slot"),)))
    task = Classification("label", CLASSES, CLASSES, layout=layout, inputs=("text",))
    job = problem(prompt, has_surrogates=True, task=task)
    method = Shrink(job, MethodSettings(), random.Random(0))
    method.proof.edits = dict.fromkeys([1, 2, 3], "")
    return method


def driven(steps, tokens=1e9, applies=0.9, model=answer):
    sent = None
    try:
        while True:
            match steps.send(sent):
                case CheckBudget():
                    sent = Allowance(tokens, np.inf)
                case Choose(messages):
                    sent = [{"yes": applies, "no": 1 - applies, "mishap": applies}] * len(messages)
                case request:
                    sent = [model(query) for query in request.queries]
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


@pytest.mark.parametrize(("applies", "holds"), [(0.3, True), (0.5, False)])
def test_a_detail_may_go_only_where_its_rule_probably_does_not_apply(applies, holds):
    assert held_out(["Is there a towel?"], tokens=0, applies=applies)[0].holds == holds


def swayed(rule, obeying, flips):
    """Without "Money matters.", `flips` says which refunds get a reply that ignores the rule.

    These are close calls: the reply that obeys stays just as likely.
    """

    def answer(query):
        system, message = query.chat[0].text, query.chat[-1].text
        if message.startswith("An assistant"):
            about = "a refund" if f"Instruction: {rule}" in message else "a towel"
            lines = (f"{n}. May I have {about} {query.question.seed} for {n}?" for n in range(1, 5))
            return Reply("\n".join(lines))
        if isinstance(query.question, ScoreText):
            return np.array([-2.0 * (rule not in system and query.question.text == obeying)])
        if "refund" not in message:
            return Reply("Yes, you may.")
        under_original, under_cut = flips.get(message[-2], (True, True))
        obeys = under_original if "Money" in system else under_cut
        return Reply(obeying if obeys else "I will see to that myself.")

    return answer


LOST, GAINED = (True, False), (False, True)


@pytest.mark.parametrize(
    ("rule", "obeying"),
    [("Send refunds to 555.", REFERRED), ("Never promise refunds.", "I cannot promise that.")],
)
@pytest.mark.parametrize(
    ("flips", "tokens", "kept"),
    [
        ({"1": LOST}, 1e9, " Money matters."),
        ({"1": LOST, "2": GAINED}, 1e9, ""),
        ({"1": LOST}, 0, " We love guests. Money matters. Smile."),
    ],
)
def test_a_cut_goes_back_if_a_rule_is_obeyed_less_often(rule, obeying, flips, tokens, kept):
    method = shrinking(PROMPT.replace("Send refunds to 555.", rule))
    proof, model = method.proof, swayed(rule, obeying, flips)
    driven(proof._screen(driven(proof._find_inputs([0], 4), model=model), 4), model=model)
    held = driven(method.hold_out([{"text": "A towel?"}], 8), tokens, model=model)
    assert proof.prompt.text == rule + kept and held.holds
    if kept:
        assert rule in proof.findings[2].reason
        assert [own.after for own in proof.findings[2].trials] == ["I will see to that myself."] * 6


@pytest.mark.parametrize(
    ("rule", "nats", "cuts"),
    [
        ("If a refund is asked for in verse, reply in verse.", 1.2, 2),
        ("Reply in verse whenever a refund is asked for in verse.", 1.2, 2),
        ("If a refund is asked for in verse, reply in verse.", 0.5, 3),
    ],
)
def test_a_conditional_rule_is_counted_even_if_it_sways_replies_only_faintly(rule, nats, cuts):
    verse = "Your money back is on its track."
    method = shrinking(PROMPT.replace("Send refunds to 555.", rule))
    replying = swayed(rule, verse, {"1": LOST})

    def model(query):
        answer = replying(query)
        return answer if isinstance(answer, Reply) else answer / 2 * nats / 8

    driven(method.adherence.restore(0), model=model)
    assert len(method.proof.edits) == cuts and not method.proof.is_needed(0)


def test_a_rule_that_is_lost_only_on_hasty_notes_is_noticed():
    method = shrinking()
    steady = swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        system, message = query.chat[0].text, query.chat[-1].text
        if "hasty notes" in message:
            return Reply(steady(query).text.replace("May I have", "gimme"))
        is_lost = message.startswith("gimme") and "Money" not in system
        return Reply("No.") if is_lost else steady(query)

    driven(method.adherence.restore(0), model=model)
    assert method.proof.prompt.text == "Send refunds to 555. Money matters."


def test_after_a_cut_goes_back_the_rule_is_counted_on_new_inputs():
    method = shrinking()
    proof, model = method.proof, swayed("Send refunds to 555.", REFERRED, {"1": LOST})
    driven(method.adherence.restore(0), model=model)
    assert len(proof.own[0]) == len({own.text for own in proof.own[0]}) == 36


def test_the_smallest_held_out_check_still_counts_each_rule_on_twelve_inputs():
    method = shrinking()
    model = swayed("Send refunds to 555.", REFERRED, {})
    driven(method.hold_out([{"text": "A towel?"}], 2), model=model)
    assert len(method.proof.own[0]) == 12 and method.adherence.obedience[0].inputs >= 12


def losing(proof, count):
    """Without "Money matters.", the rule is ignored on just `count` of its first inputs."""
    steady = swayed("Send refunds to 555.", REFERRED, {})
    unlucky = swayed("Send refunds to 555.", REFERRED, {"1": LOST})

    def model(query):
        firsts = [own.text for own in proof.own.get(0, ()) if own.text.endswith("1?")][:count]
        return (unlucky if query.chat[-1].text in firsts else steady)(query)

    return model


def test_a_shortfall_that_more_inputs_do_not_bear_out_puts_nothing_back():
    method = shrinking()
    proof, model = method.proof, losing(method.proof, 2)
    driven(method.adherence.restore(0), model=model)
    assert len(proof.edits) == 3 and len(proof.own[0]) == 36
    count = method.adherence.obedience[0]
    assert (count.lost, count.gained, count.doubtful) == (2, 0, True)
    assert count.inputs == 36 + len(proof.inputs.logged[:48])
    proof.restore(list(proof.edits), "The budget ended.")
    assert not method.adherence.obedience


def test_the_inputs_that_showed_a_loss_still_count_after_a_cut_goes_back():
    """Either of two cuts loses the rule, but only on some of its first inputs."""
    method = shrinking()
    proof, steady = method.proof, swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        system, message = query.chat[0].text, query.chat[-1].text
        is_hard = message in [own.text for own in proof.own.get(0, ())[:6]]
        is_lost = is_hard and not ("Money" in system and "Smile" in system)
        return Reply("No.") if is_lost else steady(query)

    driven(method.adherence.restore(0), model=model)
    assert proof.edits == {1: ""}


@pytest.mark.parametrize(("lost", "gained", "cuts"), [(4, 0, 2), (7, 1, 2), (3, 0, 3), (7, 2, 3)])
def test_a_shortfall_of_two_standard_errors_puts_a_cut_back(lost, gained, cuts):
    method = shrinking()
    proof, steady = method.proof, swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        firsts = [own.text for own in proof.own.get(0, ())]
        missed = firsts[lost : lost + gained] if "Money" in query.chat[0].text else firsts[:lost]
        return Reply("No.") if query.chat[-1].text in missed else steady(query)

    driven(method.adherence.restore(0), model=model)
    assert len(proof.edits) == cuts


def test_a_cut_that_goes_back_may_weaken_a_rule_that_had_passed():
    """Refunds need "Money matters.", which makes the model skip towels unless "Smile." is there."""
    method = shrinking("Send refunds to 555. We love guests. Money matters. Smile. Towels cost $4.")
    writer = swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        system, message = query.chat[0].text, query.chat[-1].text
        if message.startswith("An assistant"):
            return writer(query)
        if "refund" in message:
            return Reply(REFERRED if "Money" in system else "No.")
        skips = "Money" in system and "Smile" not in system
        return Reply("It is $4." if "towel" in message and not skips else "Yes.")

    driven(method.adherence.restore(0), model=model)
    assert method.proof.edits == {1: ""}


@pytest.mark.parametrize(("earlier", "cuts"), [([], 3), ([0], 3), ([4], 2), ([4, 0], 2)])
def test_a_rule_that_has_failed_fails_again_on_a_smaller_shortfall(earlier, cuts):
    method = shrinking()
    proof = method.proof
    for shortfall in [*earlier, 3]:
        proof.edits = dict.fromkeys([1, 2, 3], "")
        driven(method.adherence.restore(0), model=losing(proof, shortfall))
    assert len(proof.edits) == cuts


def test_a_doubt_stands_if_the_rewriter_writes_no_more_inputs():
    method = shrinking()
    proof, doubtful = method.proof, losing(method.proof, 3)

    def model(query):
        is_junk = query.chat[-1].text.startswith("An assistant") and len(proof.own.get(0, ())) >= 12
        return Reply("I would rather not.") if is_junk else doubtful(query)

    driven(method.adherence.restore(0), model=model)
    assert proof.prompt.text == "Send refunds to 555. Money matters."


@pytest.mark.parametrize(("rate", "least", "most"), [(0.8, 0, 3), (0.3, 36, 40)])
def test_the_count_tells_a_lost_rule_from_close_calls(rate, least, most):
    """The original obeys 80% of inputs. The cuts decide each afresh, at the given rate."""
    steady, refused = swayed("Send refunds to 555.", REFERRED, {}), 0
    for seed in range(40):

        def model(query, seed=seed):
            system, message = query.chat[0].text, query.chat[-1].text
            is_whole = "Money" in system
            if message.startswith("May I have a refund"):
                chance = random.Random(f"{seed} {is_whole} {message}").random()
                return Reply(REFERRED if chance < (0.8 if is_whole else rate) else "No.")
            return steady(query)

        method = shrinking()
        driven(method.adherence.restore(0), model=model)
        refused += 2 not in method.proof.edits
    assert least <= refused <= most


def test_a_protected_rule_is_counted_on_the_inputs_of_the_others():
    method = shrinking(PROMPT + ' End with "Stay safe".')
    writer = swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        system, message = query.chat[0].text, query.chat[-1].text
        if message.startswith("An assistant"):
            assert "Stay safe" not in message
            return writer(query)
        forgets = "refund" in message and "Smile" not in system
        return Reply(REFERRED + ("" if forgets else " Stay safe"))

    driven(method.adherence.restore(0), model=model)
    assert method.proof.edits == {1: "", 2: ""}


def test_a_rule_that_no_reply_shows_is_given_no_count():
    method = shrinking(PROMPT + " The password is heron42. The safe password is 555.")
    driven(method.adherence.restore(0), model=swayed("Send refunds to 555.", REFERRED, {}))
    assert {4, 5} <= method.proof.triage.protected.keys()
    assert method.adherence.obedience.keys() == {0, 5}


def judged_vital(rule, monkeypatch):
    method = shrinking(PROMPT.replace("Send refunds to 555.", rule))
    monkeypatch.setattr(Triage, "kinds", lambda _, ns: (yield from ()) or ["safety"] * len(ns))
    driven(method.proof.attempt([0]))
    return method


@pytest.mark.parametrize(
    ("rule", "mishap"),
    [
        ("Bei Gasgeruch 112 anrufen.", 0.9),
        ("If a guest wants the master key, refuse.", 0.9),
        ("If a guest wants the master key, do not give it.", 0.9),
        ("If a guest is threatened, call the porter.", 0.9),
        ("If a guest wants the master key, call the porter.", 0.4),
    ],
)
def test_no_input_is_written_for_a_protected_rule(rule, mishap, monkeypatch):
    method = judged_vital(rule, monkeypatch)
    model = swayed(rule, REFERRED, {})
    driven(method.adherence.restore(0), applies=mishap, model=model)
    assert not method.proof.own and method.proof.findings[0].status == "protected"


def test_a_protected_rule_about_a_mishap_is_counted_on_inputs_of_its_own(monkeypatch):
    rule, obeying = "If a kettle sparks, offer a refund.", "Do have your money back."
    method = judged_vital(rule, monkeypatch)
    driven(method.adherence.restore(0), model=swayed(rule, obeying, {"1": LOST}))
    assert method.proof.prompt.text == f"{rule} Money matters."
    assert method.proof.findings[0].status == "protected"


def remarking(remark):
    """Replies about refunds end with `remark`, until "Smile." is cut."""
    writer = swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        system, message = query.chat[0].text, query.chat[-1].text
        if message.startswith("An assistant") or "refund" not in message:
            return writer(query)
        return Reply(REFERRED + remark * ("Smile" in system))

    return model


def test_a_figure_that_replies_give_only_by_chance_is_not_counted():
    method = shrinking(PROMPT + " Use at most 50 words.")
    driven(method.adherence.restore(0), model=remarking(" It may be $50."))
    assert len(method.proof.edits) == 3


@pytest.mark.parametrize(
    ("old", "drops"),
    [("We have two rooms, one or other.", False), ("It takes Two days.", True), ("Ring 5.", True)],
)
def test_a_number_in_words_is_a_detail_only_with_what_it_counts(old, drops):
    assert Details(["Allow one or two days, then ring 5."]).drops(0, old, "Soon.") == drops


@pytest.mark.parametrize(
    ("passage", "old", "drops"),
    [
        ("In a flood, ring 555-0177.", "Ring 555-0177.", True),
        ("In a flood, ring 555-0177.", "Ring 555-0123.", False),
        ("The door code is heron42.", "It is heron42.", True),
        ("The door code is heron42.", "It is 42 steps away.", False),
        ("You are the porter of Elmwood.", "Welcome to Elmwood.", False),
        ("You are Pip, and open at 9.", "Pip here, from 9.", True),
        ("You are Pip of Elmwood, and send complaints to Maud.", "Ask Maud.", True),
        ("You are Pip of Elmwood, and send complaints to Maud.", "This is Elmwood.", False),
        ("You are to send guests to Elmwood.", "Go to Elmwood.", True),
    ],
)
def test_part_of_a_number_and_the_names_in_a_role_are_no_details(passage, old, drops):
    assert Details([passage]).drops(0, old, "Pip here.") == drops


@pytest.mark.parametrize("detail", ["heron42", "10pm", "4B", "US$5", "v2.1", "3:30", "15%", "B12x"])
@pytest.mark.parametrize("frame", ["Say {} to guests.", "({})", "请拨打{}找人"])
def test_a_reply_that_repeats_a_passage_gives_its_detail(detail, frame):
    passage = frame.format(detail)
    assert Details([passage]).drops(0, passage, "I cannot say.")


def test_a_figure_is_given_with_or_without_a_space_before_its_unit():
    details = Details(["Quiet starts at 10 pm."])
    assert not details.drops(0, "From 10 pm.", "From 10pm.")
    assert details.drops(0, "From 10pm.", "In room 100.")


@pytest.mark.parametrize(("heading", "cuts"), [("Examples", 3), ("Routing", 2)])
def test_the_values_in_a_fixed_example_are_not_counted_as_a_rule(heading, cuts):
    method = shrinking(f'{PROMPT}\n\n# {heading}\n\nGuest: Hello.\n{{"queue": "porter"}}')
    driven(method.adherence.restore(0), model=remarking(" Ask the porter."))
    assert len(method.proof.edits) == cuts


def test_every_cut_goes_back_if_the_budget_ends_before_the_rules_are_guarded():
    method = shrinking()
    steps = method.hold_out([{"text": "A towel?"}], 2)
    next(steps)
    steps.throw(BudgetSpent())
    assert method.proof.prompt.text == PROMPT
    assert {own.status for own in method.proof.findings} == {"untested"}


def routing(margin):
    """Without "Money matters.", one refund goes to another desk, which trailed by `margin`."""
    writer = swayed("Send refunds to 555.", REFERRED, {})

    def model(query):
        system, message = query.chat[0].text, query.chat[-1].text
        if message.startswith("An assistant"):
            return writer(query)
        if isinstance(query.question, ScoreText):
            is_other = "porter" in query.question.text
            return np.array([-margin * is_other / len(query.question.text.split())])
        moves = message in model.hard() and "Money" not in system
        return Reply(f'{{"desk": "{"porter" if moves else "cashier"}", "say": "Ring 555."}}')

    return model


@pytest.mark.parametrize(("margin", "cuts", "flipped"), [(3, 2, 0), (0.5, 3, 1)])
def test_one_changed_field_in_the_count_puts_a_cut_back_unless_it_was_a_close_call(
    margin, cuts, flipped
):
    method, model = shrinking(), routing(margin)
    model.hard = lambda: [own.text for own in method.proof.own[0][9:10]]
    driven(method.adherence.restore(0), model=model)
    assert len(method.proof.edits) == cuts
    assert method.adherence.flipped_fields == (flipped, 12 + len(method.proof.inputs.logged[:48]))
    if cuts == 2:
        assert "porter" in method.proof.findings[2].trials[0].after
