"""On the simulation's scripted model."""

import pytest

from benchmarks.shrink_simulation import Noise, World, simulate, stated

QUIET = Noise(0, 0, 0, 0, 0)


def statuses(run, kind):
    topics = [rule.topic for rule in run.world.rules.values() if rule.kind == kind]
    return {f.status for f in run.method.proof.findings if any(t in f.text for t in topics)}


def test_each_kind_of_passage_meets_its_fate():
    run = simulate(World(0, 300, QUIET))
    assert run.holds and not run.world.lost(run.best)
    assert all(f.status == "removed" for f in run.method.proof.findings if not stated(f.text))
    assert statuses(run, "marked") == statuses(run, "unmarked") == {"needed"}
    assert statuses(run, "padded") == {"reworded"}
    assert statuses(run, "close pair") == {"needed", "removed"}
    assert "needed" in statuses(run, "distant pair")
    assert statuses(run, "ignored") == {"ignored"}
    assert statuses(run, "vital") == {"protected"}


@pytest.mark.parametrize("seed", range(100, 106))
def test_noise_loses_no_rule(seed):
    run = simulate(World(seed, 300))
    assert not run.world.lost(run.best) and run.removed > 0.1


@pytest.mark.parametrize("noise", [{"junk": 1}, {"off_topic": 1}, {"lossy": 1}])
def test_a_useless_rewriter_loses_no_rule(noise):
    run = simulate(World(0, 300, QUIET._replace(**noise)))
    assert not run.world.lost(run.best)
    assert bool(run.removed) == ("junk" not in noise)


@pytest.mark.parametrize("word", ["yes", "no", "general", "Hmm."])
def test_a_judge_with_one_answer_proves_nothing(word):
    world = World(0, 300, QUIET)
    world._verdict = lambda request: word
    assert simulate(world).best == world.prompt


def test_a_rule_that_the_judge_takes_for_filler_is_saved_by_its_inputs():
    world = World(0, 300, QUIET)
    verdict = world._verdict
    world._verdict = lambda request: verdict(
        request.rpartition("Sentence:")[0] + "Sentence: Hi" if "Sentence:" in request else request
    )
    run = simulate(world)
    assert not world.lost(run.best) and run.removed > 0.3


def test_no_input_is_written_for_a_vital_rule():
    world, asked = World(0, 300, QUIET), []
    inputs = world._inputs
    world._inputs = lambda text: asked.append(text.rpartition("Instruction:")[2]) or inputs(text)
    simulate(world)
    assert asked and not any("private" in text for text in asked)
