"""Replies of a real chat model, on the demo's model-written tickets."""

import numpy as np
import pytest

import promptshear
from promptshear.data.demo import demo_rows
from promptshear.models.asking import ask_directly
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel, default_precisions
from promptshear.prompts.template import Prompt
from promptshear.storage.documents import read_test_outcomes
from promptshear.tasks.classification.task import Classification
from tests.tiny_models import SMOLLM

TWO_TEAMS = [row for row in demo_rows() if row["team"] in ("account", "shipping")]


def test_a_search_improves_the_replies_and_reports_those_of_float32(tmp_path):
    result = promptshear.optimize(
        TWO_TEAMS[:100],
        SMOLLM,
        test=TWO_TEAMS[100:160],  # The fewest that are first scored in bfloat16.
        label="team",
        budget="25k-tokens" if "bfloat16" in default_precisions() else "14k-tokens",
        out=tmp_path / "run",
    )
    assert (result.answer, result.best.change.verdict) == ("reply", "better")
    tested = read_test_outcomes(result.folder)
    for use in ("best", "tuned"):
        assert promptshear.load(result.folder, use=use).predict(tested.rows) == tested.outputs[use]


def test_scores_read_while_decoding_are_the_labels_own():
    model, labels = LocalModel(Checkpoint.find(SMOLLM)), ("Yes", "No")
    prompt = Prompt.parse("{text}\n\nIs this about a parcel? Say Yes or No.", ["text"])
    task = Classification("team", labels, labels, reply_tokens=2, scores_replies=True)
    replied, ranked = (
        own.measure([prompt], TWO_TEAMS[:8], lambda _, queries: ask_directly(model, queries))[0]
        for own in (task, task.ranked())
    )
    assert np.exp(replied.logprobs) == pytest.approx(np.exp(ranked.logprobs), abs=0.02)
    assert list(replied.label_lead > 0) == [reply.startswith(labels) for reply in replied.replies]
