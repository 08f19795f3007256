"""The form of a reply. A program that parses the start's replies must parse the winner's."""

import json
from collections import Counter

import numpy as np

from promptshear.prompts import fences
from promptshear.tasks.base import Outcomes

BARE_LABEL = "label"
_SLACK = 0.05  # Of the rows. The start's own replies do not all have one form either.


def reply_form(reply: str) -> str:
    """A JSON object's keys, and whether it is fenced. Any other reply has no form.

    >>> reply_form('{"b": 1, "a": 2}'), reply_form("Hello.")
    ("json ['a', 'b']", '')
    """
    fenced = fences.content(reply)
    try:
        found = json.loads(fenced or reply)
    except ValueError, RecursionError:
        return ""
    return f"json {sorted(found)}" + " fenced" * bool(fenced) if isinstance(found, dict) else ""


def usual_form(outcomes: Outcomes) -> str:
    """The form of at least half of the replies that could be read."""
    if outcomes.forms is None:
        return ""
    pairs = zip(outcomes.forms, outcomes.outputs, strict=True)
    counts = Counter(form for form, output in pairs if output is not None)
    return next((f for f, n in counts.most_common() if f and 2 * n >= counts.total()), "")


def form_loss(start: Outcomes, outcomes: Outcomes) -> float:
    """The share of rows, beyond a little slack, on which the start's form has been lost."""
    if not (form := usual_form(start)) or outcomes.forms is None:
        return 0.0
    return max(0.0, float(np.mean(start.forms == form) - np.mean(outcomes.forms == form)) - _SLACK)
