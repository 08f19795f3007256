"""Scores an extracted order. The messages in orders.csv are model-written."""

import json
import re

# A parcel sent to the wrong city costs the most to put right.
WEIGHTS = {"city": 0.5, "item": 0.25, "quantity": 0.25}


def score(output: str, row: dict) -> float:
    found = re.search(r"\{.*?\}", output, re.DOTALL)
    try:
        order = json.loads(found[0]) if found else {}
    except ValueError:
        return 0.0
    return sum(
        weight
        for field, weight in WEIGHTS.items()
        if str(order.get(field)).casefold() == row[field].casefold()
    )
