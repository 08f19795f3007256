"""Have the rewriter change the instruction, after seeing rows that the prompt got wrong."""

from functools import partial

from promptshear.prompts.rules import rules
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import shorten
from promptshear.search.auto.edits import Edit, becoming
from promptshear.search.auto.operators.base import Context, Operator
from promptshear.search.auto.operators.sentences import with_sentence
from promptshear.search.requests import Steps


class Rewrites(Operator):
    def propose(self, context: Context) -> Steps[list[Edit]]:
        if context.rewriter is None:
            return []
        rows, outcomes = context.leaderboard.rows, context.outcomes
        order = context.rng.sample(range(len(rows)), len(rows))
        worst = sorted(order, key=outcomes.values.item)[: 3 * context.rewrites]
        top = max(1.0, outcomes.values.max())
        mistakes = [(rows[i], outcomes.outputs[i]) for i in worst if outcomes.values[i] < top]
        children = yield from context.rewriter.improve(context.parent, mistakes, context.rewrites)
        guard, parent = context.leaderboard.guard, context.parent
        # A gain would not show that the sentences which a rewrite leaves out are harmful.
        return [
            _as_addition(context, child) if guard.lost(parent, child) else becoming(child)
            for child in children
        ]


def _as_addition(context: Context, child: Prompt) -> Edit:
    old, new = (
        [s.text for s in rules(own, context.problem.task.labels)] for own in (context.parent, child)
    )
    text = " ".join(sentence for sentence in new if sentence not in old)
    return Edit(
        f"Added {shorten(text, 80)!r}",
        change=partial(with_sentence, sentence=text) if text else None,
    )
