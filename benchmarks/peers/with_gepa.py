"""GEPA with its default settings. Half of the rows give feedback, and half rank the candidates."""

import gepa

from benchmarks.peers.harness import serve
from benchmarks.peers.shared_models import Models, deadline, template


class Adapter:
    propose_new_texts = None

    def __init__(self, models, labels):
        self.models, self.labels = models, labels

    def evaluate(self, batch, candidate, capture_traces=False):
        texts = [template(candidate["instruction"]).replace("{text}", r["text"]) for r in batch]
        given = list(zip(batch, self.models.classify(texts, self.labels), strict=True))
        scores = [float(row["label"] == answer) for row, answer in given]
        return gepa.EvaluationBatch([answer for _, answer in given], scores, given)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"instruction": [feedback(*pair) for pair in eval_batch.trajectories]}


def feedback(row, answer):
    verdict = "Correct." if answer == row["label"] else f"Wrong. The label is {row['label']}."
    return {"Inputs": row["text"], "Generated Outputs": answer, "Feedback": verdict}


def load(job):
    models = Models(job)

    def reflect(request):
        [instruction] = models.rewrite([request], "```\n", ("```",))
        return f"```\n{instruction}\n```"

    def optimize(task):
        is_over, rows = deadline(task), task["rows"]
        result = gepa.optimize(
            {"instruction": task["instruction"]},
            rows[: len(rows) // 2],
            rows[len(rows) // 2 :],
            Adapter(models, task["labels"]),
            reflection_lm=reflect,
            stop_callbacks=lambda _state: is_over(),
        )
        return {"prompt": template(result.best_candidate["instruction"])}

    return optimize


if __name__ == "__main__":
    serve(load)
