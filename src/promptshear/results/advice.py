"""What the terminal, the report and a notebook all say: which result to use, and how."""

import shlex

from promptshear.messages import counted, listed
from promptshear.results.result import Result

_ACTIONS = {
    "start": "Keep the starting prompt",
    "best": "Use the best prompt",
    "tuned": "Use the tuned result",
}


def headline(result: Result) -> str:
    action = _ACTIONS[result.recommended]
    return action if result.proven else f"{action} (unproven)"


def is_reply(result: Result, name: str) -> bool:
    """Whether sending the messages and reading the reply gives the reported score."""
    return result.answer == "reply" and name != "tuned"


def how_scored(result: Result, name: str) -> str:
    if result.settings.has_program:
        return f"It was scored on what {result.model.name} returned when given exactly this text."
    if not is_reply(result, name):
        how = "with its fitted readout" if name == "tuned" else "by ranking the label words"
        return (
            f"It was scored {how}, and a plain reply will not give that score. Use it through "
            "`promptshear predict` or the Python export."
        )
    decoding = result.task.decoding
    limit = decoding.max_tokens if decoding else result.task.reply_tokens
    reply = "the greedy reply"
    if decoding and decoding.temperature:
        top = f" from the top {decoding.top_k} tokens" if decoding.top_k else ""
        reply = f"a reply sampled at temperature {decoding.temperature:g}{top}"
        if decoding.best_of > 1:
            reply += f" (the best of {decoding.best_of})"
    stop = f", ending at the first of {listed(decoding.stop)}" if decoding and decoding.stop else ""
    return (
        f"It was scored on {reply} to exactly these messages, with a limit of "
        f"{counted(limit or 0, 'token')}{stop}."
    )


def run_argument(result: Result) -> str:
    return _argument(str(result.folder))


def _argument(path: str) -> str:
    """As one shell word that is not read as an option."""
    return shlex.quote("./" * path.startswith("-") + path)


def commands(result: Result, rows: str = "NEW_ROWS") -> dict[str, str]:
    """Those that use the recommended result, by what each is for."""
    run, name = run_argument(result), result.recommended
    if result.settings.has_program:
        return {"The text for your function": f"promptshear export {run} --use {name}"}
    formats = {"python": "A standalone Python file"}
    if is_reply(result, name):
        formats = {"request": "The whole request", "messages": "The messages alone"} | formats
    return {"Answer new rows": f"promptshear predict {run} {_argument(rows)}"} | {
        purpose: f"promptshear export {run} --format {format} --use {name}"
        for format, purpose in formats.items()
    }
