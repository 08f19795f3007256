"""Write few-shot prompts from rows."""

import re
from collections.abc import Mapping, Sequence

from promptshear.prompts.template import MASK, Part, Prompt

BLANK_LINE = Part("\n\n")
_LEADS_IN = re.compile(r"(?::|<\w[^<>/]*>)\s*\Z")  # It belongs with the paragraph that follows.


def query_block(inputs: Sequence[str], label: str) -> tuple[Part, ...]:
    """>>> Prompt(query_block(["text"], "intent")).text
    'Text: {text}\\nIntent:'
    """
    return (*fields(inputs), Part(f"\n{heading(label)}:"))


def fields(inputs: Sequence[str]) -> tuple[Part, ...]:
    lines = [(Part(f"{heading(name)}: "), Part(name, "slot"), Part("\n")) for name in inputs]
    return tuple(part for line in lines for part in line)[:-1]


def heading(column: str) -> str:
    name = " ".join(column.replace("_", " ").split())
    return name[:1].upper() + name[1:]


def instruction(labels: Sequence[str]) -> Part:
    return Part(f"Answer with one of: {', '.join(labels)}.")


def choices(labels: Sequence[str]) -> str:
    return f"{', '.join(labels[:-1])} or {labels[-1]}"


def question(inputs: Sequence[str], label: str, labels: Sequence[str]) -> tuple[Part, ...]:
    """The row, and then the one line in which a person would ask for its class.

    >>> Prompt(question(["text"], "team", ["billing", "returns"])).text
    '{text}\\n\\nWhich team is this: billing or returns? Answer in one word.'
    """
    name = heading(label).lower()
    return (
        *row_block(inputs),
        Part(f"\n\nWhich {name} is this: {choices(labels)}? {briefly(labels)}"),
    )


def briefly(labels: Sequence[str]) -> str:
    one_word = all(len(label.split()) == 1 for label in labels)
    return "Answer in one word." if one_word else "Answer with one of these only."


def row_block(inputs: Sequence[str]) -> tuple[Part, ...]:
    """A lone input needs no heading."""
    return (Part(inputs[0], "slot"),) if len(inputs) == 1 else fields(inputs)


def filled(query: Sequence[Part], row: Mapping[str, str]) -> str:
    return "".join(row[part.text] if part.kind == "slot" else part.text for part in query)


def exchange(query: Sequence[Part], row: Mapping[str, str], answer: str, number: int) -> list[Part]:
    """Row `number` as a user's turn and a reply. It ends by opening the next user's turn."""
    parts = [
        Part(filled(query, row)),
        Part("assistant", "turn"),
        Part(answer),
        Part("user", "turn"),
    ]
    return [part._replace(row=number) for part in parts]


def demonstration(query: Sequence[Part], row: Mapping[str, str], answer: str, number: int) -> Part:
    """The query block filled in with row `number` and its answer."""
    text = filled(query, {MASK: answer, **row})
    if quote := Prompt(tuple(query)).closing_quote:
        text += answer + quote
    elif Part(MASK, "slot") not in query or MASK in row:
        text += answer if text[-1:].isspace() else f" {answer}"
    return Part(text, row=number)


def split_query(prompt: Prompt) -> tuple[list[Part], list[Part]]:
    """What precedes the paragraph with the last message's first placeholder, and the rest."""
    parts = list(prompt.parts)
    last_turn = max((i for i, part in enumerate(parts) if part.kind == "turn"), default=0)
    slots = (i for i, part in enumerate(parts) if part.kind in ("slot", "code") and i >= last_turn)
    first = next(slots, len(parts))
    for index in reversed(range(first)):
        if parts[index].kind == "turn":
            return parts[: index + 1], parts[index + 1 :]
        before, gap, after = parts[index].text.rpartition(BLANK_LINE.text)
        while gap and _LEADS_IN.search(before):
            before, gap, lead_in = before.rpartition(gap)
            after = lead_in + BLANK_LINE.text + after
        if gap:
            head, tail = parts[index]._replace(text=before + gap), parts[index]._replace(text=after)
            return [*parts[:index], head], [tail, *parts[index + 1 :]]
    return [], parts


def paragraphs(*groups: Sequence[Part]) -> list[Part]:
    """The groups that have text, a blank line apart."""
    parts = [part for group in groups if group for part in (*group, BLANK_LINE)]
    return parts[:-1]
