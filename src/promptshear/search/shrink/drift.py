"""A limit on how far all the edits together may move a local model's replies.

A small model obeys many rules narrowly. The further its replies move, the more of those tip over,
on inputs that no test has.
"""

from promptshear.prompts.template import Prompt
from promptshear.search.requests import Steps
from promptshear.search.shrink.proof import LOCAL_ROWS, Proof

_NATS, _NATS_PER_TOKEN = 0.1, 0.015  # The mean change in a reply's log-likelihood, either way.


def drift_tokens(proof: Proof) -> float:
    """The most that `limit_drift` costs."""
    return proof.passage_tokens * (len(proof.findings).bit_length() + 1)


def limit_drift(proof: Proof) -> Steps[None]:
    """The earliest edits go back first, since an edit changes how all that follows it is read."""
    behaviour, rows = proof.behaviour, proof.inputs.logged[:LOCAL_ROWS]
    if not proof.edits:
        return
    replies = yield from behaviour.originals(rows)
    cases = [(row, reply) for row, reply in zip(rows, replies, strict=True) if reply.text]

    def holds(prompt: Prompt) -> Steps[bool]:
        losses = yield from behaviour.losses([(prompt, *case) for case in cases])
        allowed = (_NATS + _NATS_PER_TOKEN * behaviour.length(reply) for _, reply in cases)
        return sum(map(abs, losses)) <= sum(allowed)

    if not (yield from holds(proof.prompt)):
        last = yield from proof.first_to_fail(dict(sorted(proof.edits.items())[::-1]), holds)
        reason = "With the edits after it, this one moved the replies too far."
        proof.restore([number for number in proof.edits if number <= last], reason)
