"""DSPy's MIPROv2, with six candidates as in its `light` preset, and trials until the time is up.

Its summaries of the data and the program are off: they would take all of the time.
"""

import dspy

from benchmarks.peers.harness import serve
from benchmarks.peers.shared_models import Models, deadline, template


class Adapter(dspy.ChatAdapter):
    """Sends DSPy's calls to the shared models."""

    def __init__(self, models, labels, validation):
        super().__init__()
        self.models, self.labels, self.validation = models, labels, validation
        self.answers = {}

    def __call__(self, lm, lm_kwargs, signature, demos, inputs):
        [field] = signature.output_fields
        if field == "label":
            return [{field: self.label(template(signature.instructions, demos), inputs["text"])}]
        asked = self.format(signature, demos, inputs)
        request = "\n\n".join([asked.system, *(message.text for message in asked.messages)])
        return [{field: self.models.rewrite([request], f"[[ ## {field} ## ]]\n", ("[[",))[0]}]

    def label(self, prompt, text):
        """A trial asks for the validation rows one by one. They are scored as one batch."""
        if (prompt, text) not in self.answers:
            texts = self.validation if text in self.validation else [text]
            given = self.models.classify([prompt.replace("{text}", t) for t in texts], self.labels)
            self.answers |= {(prompt, t): answer for t, answer in zip(texts, given, strict=True)}
        return self.answers[prompt, text]


def load(job):
    models = Models(job)

    def optimize(task):
        is_over = deadline(task)

        class Timed(dspy.MIPROv2):
            def _log_normal_eval(self, score, best, chosen, scores, trial, *others):
                if is_over():
                    trial.study.stop()

        rows = [dspy.Example(**row).with_inputs("text") for row in task["rows"]]
        training, validation = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        adapter = Adapter(models, task["labels"], [row.text for row in validation])
        with dspy.context(lm=dspy.BaseLM("unused"), adapter=adapter):
            optimizer = Timed(
                lambda row, answer, trace=None: row.label == answer.label,
                auto=None,
                num_candidates=6,
                num_threads=1,
            )
            best = optimizer.compile(
                dspy.Predict(dspy.Signature("text -> label", task["instruction"])),
                trainset=training,
                valset=validation,
                num_trials=100,
                minibatch=False,
                program_aware_proposer=False,
                data_aware_proposer=False,
            )
        return {"prompt": template(best.signature.instructions, best.demos)}

    return optimize


if __name__ == "__main__":
    serve(load)
