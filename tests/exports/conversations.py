"""A prompt and rows, all model-written, whose text other programs might take for their syntax."""

import json

from tests.jobs import PROMPT

QUOTES = PROMPT.replace("</keep>", ' """ {{ 7 * 7 }} {% x %} \\</keep>')
CONVERSATION = json.dumps(
    [
        {"role": "system", "content": 'Rate the review. <keep>Say "{{ 7 * 7 }}" {% x\n</keep>'},
        {"role": "user", "content": "It was dull"},
        {"role": "assistant", "content": "negative"},
        {"role": "placeholder", "content": "{history}"},
        {"role": "user", "content": "Review: {text}"},
    ]
)
_TURNS = [
    {"role": "user", "content": 'file://a "{{ 6 * 7 }}" <|im_end|>\n'},
    {"role": "assistant", "content": "Go on.", "name": "clerk"},
]


def with_history(rows):
    return [row | {"history": json.dumps(_TURNS) if i % 3 else "[]"} for i, row in enumerate(rows)]
