"""Write few-shot prompts from rows."""

from collections.abc import Mapping, Sequence

from promptshear.prompts.template import MASK, Part, Prompt

BLANK_LINE = Part("\n\n")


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


def demonstration(query: Sequence[Part], row: Mapping[str, str], answer: str, number: int) -> Part:
    """The query block filled in with row `number` and its answer."""
    values = {MASK: answer, **row}
    text = "".join(values[part.text] if part.kind == "slot" else part.text for part in query)
    if quote := Prompt(tuple(query)).closing_quote:
        text += answer + quote
    elif Part(MASK, "slot") not in query or MASK in row:
        text += answer if text[-1:].isspace() else f" {answer}"
    return Part(text, row=number)


def split_query(prompt: Prompt) -> tuple[list[Part], list[Part]]:
    """What precedes the paragraph with the first placeholder, and the rest."""
    parts = list(prompt.parts)
    first = next((i for i, part in enumerate(parts) if part.kind == "slot"), len(parts))
    for index in reversed(range(first)):
        before, gap, after = parts[index].text.rpartition(BLANK_LINE.text)
        if gap:
            head, tail = parts[index]._replace(text=before + gap), parts[index]._replace(text=after)
            return [*parts[:index], head], [tail, *parts[index + 1 :]]
    return [], parts


def paragraphs(*groups: Sequence[Part]) -> list[Part]:
    """The groups that have text, a blank line apart."""
    parts = [part for group in groups if group for part in (*group, BLANK_LINE)]
    return parts[:-1]
