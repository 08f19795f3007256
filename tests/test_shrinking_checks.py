"""The checks of the `shrink` benchmark can pass and fail, and its logs are as it says."""

import json
import re

import pytest

from benchmarks.shrinking.rules import CASES, CLOSED, OPEN, rules_of, with_more_inputs

NAMES = (*OPEN, CLOSED)
# Numbered, so that a list of the tests gives away no rule of the closed case.
every_rule = pytest.mark.parametrize(
    ("case", "rule"),
    [pytest.param(c, r, id=f"{c}-{n}") for c in NAMES for n, r in enumerate(rules_of(c))],
)


def conversations(case):
    lines = (CASES / case / "log.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["messages"] for line in lines]


@every_rule
def test_a_check_passes_a_right_reply_and_fails_a_wrong_one(case, rule):
    assert rule.check(rule.right)
    assert not rule.check(rule.wrong)
    assert not rule.check("")
    assert rule.followed([rule.right, rule.wrong, rule.right])
    assert not rule.followed([rule.wrong, rule.right, rule.wrong])


@every_rule
def test_inputs_are_new_and_the_log_exercises_only_the_rules_that_say_so(case, rule):
    log = conversations(case)
    turns = [message["content"].casefold() for messages in log for message in messages]
    assert len(set(rule.inputs)) == len(rule.inputs) == (3 if rule.topic is None else 10)
    assert not {text.casefold() for text in rule.inputs} & set(turns)
    if rule.topic is None:
        assert rule.logged
        return
    concerns = re.compile(rule.topic, re.I).search
    assert all(map(concerns, rule.inputs))
    assert not any(map(rule.check, rule.inputs)), "repeating the input must not pass"
    if rule.logged:
        assert any(concerns(messages[-1]["content"]) for messages in log)
    else:
        assert not any(map(concerns, turns))


@pytest.mark.parametrize("path", sorted(CASES.glob("*/more_inputs.json")))
def test_further_inputs_are_new_and_reach_their_rules(path):
    case, names = path.parent.name, json.loads(path.read_text(encoding="utf-8"))
    rules = [rule for rule in with_more_inputs(case) if rule.name in names]
    turns = {message["content"] for messages in conversations(case) for message in messages}
    assert [len(set(rule.inputs) - turns) for rule in rules] == [40] * len(names)
    assert not any(rule.check(text) for rule in rules for text in rule.inputs)


@pytest.mark.parametrize("case", NAMES)
def test_a_case_has_the_stated_size_and_shape(case):
    rules, log = rules_of(case), conversations(case)
    assert 400 <= len((CASES / case / "system.md").read_text(encoding="utf-8").split()) <= 1000
    assert len(rules) >= 10
    assert 3 * sum(not rule.logged for rule in rules) == len(rules)
    assert len({json.dumps(messages) for messages in log}) == len(log) == 60
    assert any(len(messages) > 1 for messages in log)
    for messages in log:
        roles = [message["role"] for message in messages]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
