"""Have the rewriter change the instruction, after seeing rows that the prompt got wrong."""

from promptshear.search.auto.edits import Edit, becoming
from promptshear.search.auto.operators.base import Context, Operator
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
        return [becoming(child) for child in children]
