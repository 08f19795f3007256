"""GEPA on one of this project's tasks, so that both get the same scores and feedback."""

from types import SimpleNamespace

import gepa

from promptshear.models.base import Complete, Message, Query
from promptshear.prompts.template import Part, Prompt, Span

_FIRST_ROOM = 2048


class Adapter:
    propose_new_texts = None

    def __init__(self, task, ask):
        self.task, self.ask = task, ask

    def evaluate(self, batch, candidate, capture_traces=False):
        [own] = self.task.measure([Prompt((Part(candidate["system"]),))], batch, self.ask)
        replies = (own.outputs if own.replies is None else own.replies).tolist()
        traces = [
            {
                "Inputs": row["text"],
                "Generated Outputs": reply,
                "Right answer": self.task.answer(row),
                "Feedback": feedback or "Correct.",
            }
            for row, reply, feedback in zip(batch, replies, own.feedback, strict=True)
        ]
        return gepa.EvaluationBatch(replies, own.values.tolist(), traces)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"system": eval_batch.trajectories}


def optimize(task, ask, start, rows, ranking_rows, seed, is_over):
    """`is_over` is given the best prompt so far, before each of GEPA's iterations."""
    seeds = iter(range(10**9))

    def reflect(request):
        """A rewrite that is cut off gets more room. One that never ends changes nothing."""
        chat, seed = (Message("user", (Span(request, "row"),)),), next(seeds)
        for room in (_FIRST_ROOM, 4 * _FIRST_ROOM):
            [reply] = ask("rewriter", [Query(chat, Complete(room, (), 0.7, seed=seed))])
            if reply.finished:
                return reply.text
        return f"```{request.split('```')[1]}```"

    def stops(state):
        scores = state.program_full_scores_val_set
        return is_over(state.program_candidates[scores.index(max(scores))]["system"])

    result = gepa.optimize(
        {"system": start},
        rows[ranking_rows:],
        rows[:ranking_rows],
        Adapter(task, ask),
        reflection_lm=reflect,
        stop_callbacks=stops,
        logger=SimpleNamespace(log=lambda _: None),
        seed=seed,
    )
    return result.best_candidate["system"]
