"""What `spell` asks of the rewriter."""

import re
from collections.abc import Sequence

from promptshear.prompts.fewshot import heading
from promptshear.prompts.units import shorten
from promptshear.search.problem import Problem

Parent = tuple[str, float | None]  # A passage, and the score of the prompt that holds it.

# It shows no example of a reply, because small rewriters hand that back.
REQUEST = """\
{task}

An instruction tells the model what to do with any input. A higher score means a better instruction.

Write exactly one better instruction. You may swap words, change the voice, or add or delete words.

{parents}

Now write one new instruction that works better. Leave out examples, answers and scores.

{format}"""
AT_ONCE = "Reply with only the new instruction, inside curly braces."
REASON_FIRST = "Give your reason in one sentence, then the new instruction inside curly braces."

_FIELD = re.compile(r"\{(task|parents|mistakes|format)\}(\n*)")
_MOST_LABELS = 30
_MOST_CHARACTERS = 300  # Of each cell shown.


def filled(request: str, **fields: str) -> str:
    """Fields are inserted once, so braces in a row stay text."""
    fields["mistakes"] = ""  # A user's own request may hold it.
    return _FIELD.sub(lambda match: fields[match[1]] and fields[match[1]] + match[2], request)


def describe_task(problem: Problem) -> str:
    inputs = " and ".join(heading(name).lower() for name in problem.task.inputs)
    if labels := problem.task.labels:
        more = ", and others" if len(labels) > _MOST_LABELS else ""
        return (
            f"A language model reads a given {inputs} and answers with one of these classes: "
            f"{', '.join(labels[:_MOST_LABELS])}{more}."
        )
    return (
        f"A language model reads a given {inputs} and writes a reply, which is scored by "
        f"{problem.task.metric}. One case:\n{describe_row(problem, problem.rows[0])}"
    )


def describe_parents(parents: Sequence[Parent], is_excerpt: bool) -> str:
    lines = ["This is one paragraph of a longer prompt. Keep to its subject."] * is_excerpt
    for text, score in parents:
        rating = "" if score is None else f" (score {shown(score)})"
        lines.append(
            f"Current instruction{rating}: {{{text}}}" if text else "There is no instruction yet."
        )
    return "\n".join(dict.fromkeys(lines))


def shown(score: float) -> str:
    return f"{score:.2f}"


def describe_row(problem: Problem, index: int, most: int = _MOST_CHARACTERS) -> str:
    row = problem.table[index]
    lines = [f"{heading(name)}: {one_line(row[name], most)}" for name in problem.task.inputs]
    if (answer := problem.task.answer(row)) is not None:
        lines.append(f"Right answer: {one_line(answer, most)}")
    return "\n".join(lines)


def one_line(text: str, most: int) -> str:
    return shorten(" ".join(text.split()), most)
