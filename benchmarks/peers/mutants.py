"""A generation of candidates like PromptQuine's."""

import random

from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel


def generation(model_name, prompt, count):
    """Distinct copies of the prompt, each without one to four of its tokens."""
    split = LocalModel(Checkpoint.find(model_name)).split
    before, after = prompt.split("{text}")
    tokens = [*split(before), "{text}", *split(after)]
    editable = [place for place, token in enumerate(tokens) if token != "{text}"]
    chance = random.Random(0)
    mutants = {}
    while len(mutants) < count:
        dropped = chance.sample(editable, chance.randint(1, 4))
        mutants["".join(t for place, t in enumerate(tokens) if place not in dropped)] = None
    return list(mutants)
