"""A model-written extraction task, whose labels follow three rules that its prompt leaves out.

1. Goods made of glass go by courier.
2. An order for a school or a university is paid by invoice.
3. An order that mentions a sample is for one piece, whatever number it names.
"""

import json
import random

START = (
    'Extract the order as JSON, with the keys "item", "quantity" (a number), "shipping" (post or '
    'courier) and "payment" (card or invoice). Unless a rule says otherwise, shipping is post and '
    "payment is card. Reply with the JSON only."
)
_GOODS = ["pens", "folders", "towels", "blankets", "staplers", "notebooks", "cables", "aprons"]
_GLASS = ["glass jars", "glass vases", "glass bowls", "glass beakers", "glass bottles"]
_FIRMS = ["bakery", "garage", "hotel", "law firm", "gym", "dental clinic", "print shop", "farm"]
_SCHOOLS = ["primary school", "high school", "university", "language school", "university library"]
_OPENINGS = ["Hello.", "Good morning!", "Hi there,", "Dear team,", "Quick request:", ""]
_ORDERS = [
    "Please send {amount} {item} to our {buyer}.",
    "Our {buyer} has run out of {item}, so we need {amount}.",
    "I am ordering {amount} {item} for the {buyer} where I work.",
    "Could the {buyer} get {amount} {item}?",
    "We would like {amount} {item}. They are for a {buyer}.",
]
_CLOSINGS = ["Thanks.", "There is no hurry.", "The last batch was fine.", "Best wishes.", ""]


def rows(count, seed=0):
    rng, found = random.Random(seed), {}
    while len(found) < count:
        is_glass, is_school, is_sample = (rng.random() < 0.3 for _ in range(3))
        item, quantity = rng.choice(_GLASS if is_glass else _GOODS), rng.randint(2, 9)
        order = rng.choice(_ORDERS).format(
            amount=quantity,
            item=item,
            buyer=rng.choice(_SCHOOLS if is_school else _FIRMS),
        )
        order += " We want a sample first." * is_sample
        found[f"{rng.choice(_OPENINGS)} {order} {rng.choice(_CLOSINGS)}".strip()] = {
            "item": item,
            "quantity": 1 if is_sample else quantity,
            "shipping": "courier" if is_glass else "post",
            "payment": "invoice" if is_school else "card",
        }
    return [{"text": text, "answer": json.dumps(order)} for text, order in found.items()]
