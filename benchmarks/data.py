"""The public benchmark data, read in place from the folder that PROMPTSHEAR_DATA names."""

import json
import os
from pathlib import Path

DATA = Path(os.environ.get("PROMPTSHEAR_DATA", "../shared/data"))
# As in the PromptQuine paper. Other tasks use their labels.
LABEL_WORDS = {
    "sst2": {"negative": "terrible", "positive": "great"},
    "snli": {"entailment": "Yes", "neutral": "Unknown", "contradiction": "No"},
    "yelp5": {"okay": "neutral"},
}


def rows(task, split):
    with (DATA / task / f"{split}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def starting_prompt(task, number):
    return rows(task, "icl_prompts")[number]["prompt"]
