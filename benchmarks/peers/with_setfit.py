"""SetFit on MiniLM, trained for as long as the task's `seconds` allow."""

import tempfile
import time

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from transformers import TrainerCallback

from benchmarks.peers.harness import serve


class Deadline(TrainerCallback):
    def __init__(self, seconds):
        self.end = time.monotonic() + seconds

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop |= time.monotonic() > self.end


def load(job):
    def fit(task):
        deadline = Deadline(task["seconds"])
        model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        with tempfile.TemporaryDirectory() as folder:
            # The default warm-up is a tenth of all pairs, which a short run would never finish.
            options = TrainingArguments(
                folder, warmup_proportion=0.0, save_strategy="no", report_to="none"
            )
            rows = Dataset.from_list(task["rows"])
            Trainer(model, options, rows, callbacks=[deadline]).train()
        found = model.predict([row["text"] for row in task["test"]])
        right = [a == row["label"] for a, row in zip(found, task["test"], strict=True)]
        return {"score": float(sum(right) / len(right))}

    return fit


if __name__ == "__main__":
    serve(load)
