"""Workloads of chat replies, played the same way on every engine.

A request has `chats`, `max_tokens` and perhaps `labels`. A chat is a list of (role, spans), and a
span is (text, kind).
"""


def play(reply, batch):
    """`reply(request)` gives each chat's greedy reply."""
    if "cuts" in batch:
        return {"answers": _changed(reply, batch)}
    return {"answers": [text for request in batch["requests"] for text in reply(request)]}


def chat(system, row):
    return [("system", [(system, "template")]), ("user", [(row, "row")])]


def _changed(reply, batch):
    """Whether each cut changes any of the parent's replies. One that has is asked no more."""
    cuts, rows, done = batch["cuts"], batch["rows"], 0
    standing = list(cuts)
    while standing and (leg := rows[done : 2 * done + 1]):
        chats = [chat(cut, row) for cut in standing for row in leg]
        replies = reply({"chats": chats, "max_tokens": batch["max_tokens"]})
        expected = batch["parent"][done : done + len(leg)]
        standing = [
            cut
            for number, cut in enumerate(standing)
            if replies[number * len(leg) : (number + 1) * len(leg)] == expected
        ]
        done += len(leg)
    return [cut not in standing for cut in cuts]


def player(reply):
    """A function for `harness.serve`. A batch of cuts is held to the replies of the one before."""
    last = []

    def answer(batch):
        result = play(reply, batch | {"parent": last})
        last[:] = result["answers"]
        return result

    return answer
