"""Run as a script, with version 0.2.0 on the path: write the runs that a JSON file plans.

What that version said of each run goes to `recorded.json`, beside the plan.
"""

import json
import sys
from pathlib import Path

import promptshear
from promptshear.models import base
from promptshear.prompts.template import Span


def queries():
    """One of each kind of question, under the name that this version has for it."""
    user = base.Message("user", (Span("It's é\n"), Span('a "row"', "row"), Span("", "mask")))
    chat = (base.Message("system", (Span("Be brief."),)), user)
    bert_score = getattr(base, "BertScore", None) or base.Resemble
    perplexity = getattr(base, "Perplexity", None) or base.Surprise
    questions = {
        "labels": base.ScoreLabels(("a", "b"), ("c",)),
        "words": base.LikelyWords(3),
        "reply": base.Complete(8, ("\n",), 0.5, 3, 1, "{"),
        "text": base.ScoreText("a"),
        "class": base.Classify("a"),
        "bert-score": bert_score("a", 2),
        "perplexity": perplexity(),
        "attribute": base.Attribute((chat,), ("a",), ((1.0,),), "gradient"),
        "state": base.MeanState((chat,)),
    }
    return {n: [base.Query(own, q) for own in (chat, (user,))] for n, q in questions.items()}


def write(folder, plan, rows):
    from promptshear.run.progress import Watcher

    class Stopper(Watcher):
        """Presses Ctrl-C in a stage, after so many updates at or past a share of the budget."""

        def __init__(self, stage, share, updates):
            self.stage, self.share, self.updates = stage, share, updates

        def update(self, status):
            self.updates -= status.stage == self.stage and status.share >= self.share
            if not self.updates:
                raise KeyboardInterrupt

    stopper = Stopper(*plan["stop"]) if "stop" in plan else None
    try:
        first = None if "extend" in plan else stopper
        promptshear.optimize(out=folder, watcher=first, **plan["options"])
        if "extend" in plan:
            promptshear.resume(folder, budget=plan["extend"], watcher=stopper)
    except KeyboardInterrupt:
        return {}
    except promptshear.UsageError as error:
        if "--screening int8 is for" not in str(error):
            raise
        return None
    assert not stopper, f"{folder} was never interrupted."
    if "explain" in plan:
        promptshear.explain(folder, budget=plan["explain"])
    predictor = promptshear.load(folder)
    return {
        "predictions": [[own.output, own.probabilities] for own in predictor.stream(rows)],
        "score": promptshear.evaluate(rows, run=folder).score,
        "exports": {name: promptshear.export(folder, name) for name in ("text", "messages")},
    }


def main(path):
    from promptshear.run.evaluator import _key

    job = json.loads(path.read_text())
    recorded = {
        "keys": {n: [_key("a model", q).hex() for q in own] for n, own in queries().items()},
        "runs": {n: write(path.parent / n, plan, job["rows"]) for n, plan in job["runs"].items()},
    }
    path.with_name("recorded.json").write_text(json.dumps(recorded))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
