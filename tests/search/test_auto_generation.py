import random
from collections import Counter

import numpy as np

from promptshear.prompts.template import Prompt
from promptshear.prompts.units import words
from promptshear.search.auto.edits import Anatomy, applied
from promptshear.search.auto.operators import pruning
from promptshear.search.auto.operators import templates as wording
from promptshear.search.auto.reply_statistics import ReplyStatistics
from promptshear.tasks.base import Outcomes
from tests.search.scripted import problem

ROWS = range(10)


def replies(*pairs):
    """One prompt's outcomes, from each row's reply and score."""
    texts, values = zip(*pairs, strict=True)
    return Outcomes(np.array(values, float), np.array(texts, object))


def test_rows_that_tell_prompts_apart_tend_to_come_first():
    experience, rng = ReplyStatistics(problem()), random.Random(0)
    # Row 0 varies. The others are always right or always wrong.
    experience.note(
        ROWS, [replies(("a", n % 2), *[("a", r % 2) for r in ROWS[1:]]) for n in range(20)]
    )
    orders = [experience.order(ROWS, rng) for _ in range(200)]
    assert all(sorted(order) == list(ROWS) for order in orders)
    firsts = Counter(order[0] for order in orders)
    assert firsts[0] > 140 and len(firsts) > 3


def test_a_telling_word_is_new_to_the_row_and_pays_on_several():
    experience = ReplyStatistics(problem())
    better = replies(("a superb film, truly", 1), *[("a superb film", 1)] * 9)
    experience.note(ROWS, [better, replies(*[("a dire one", 0)] * 10)])
    assert experience.telling_words() == ["superb"]


def test_better_replies_beat_the_parents_and_need_a_row_that_was_seen():
    experience = ReplyStatistics(problem())
    experience.note([0, 1], [replies(("fine", 1), ("so so", 0.5)), replies(("no", 0), ("", 0))])
    assert experience.better_replies({0: 0, 1: 0.5, 2: 0}, 4, random.Random(0)) == {0: "fine"}


def test_no_word_is_added_inside_the_quotation_that_the_reply_fills():
    prompt = Prompt.parse('Turn "{text}" into: "', ["text"])
    edits = wording.ending_changes(problem(), Anatomy.of(prompt), ["nice"], random.Random(0), 200)
    children = {applied(words(prompt), [edit]) for edit in edits}
    assert len(children) > 20 and all(child.closing_quote for child in children)


def test_worked_examples_go_whole_and_in_any_combination():
    prompt = Prompt.parse(
        "Q: One. A: 1.\n\nQ: Two. A: 2.\n\nQ: Six. A: 6.\n\nQ: {text} A:", ["text"]
    )
    edits = pruning.paragraph_drops(prompt, random.Random(0), 100)
    texts = {applied(words(prompt), [edit]).text for edit in edits}
    assert len(texts) == 7 and "Q: Two. A: 2.\n\nQ: {text} A:" in texts
