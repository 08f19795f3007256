"""What a chat log says besides its rows: the starting prompt, the tools, and how turns are sent."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from promptshear.config.settings import TaskSettings
from promptshear.config.tools import as_tools
from promptshear.data.columns import Columns
from promptshear.data.schemas.chat import HISTORY, SYSTEM, TEXT
from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.prepare.user_prompt import UserPrompts
from promptshear.prompts import fewshot, template
from promptshear.prompts.prefixes import common_prefix
from promptshear.prompts.template import Part, Prompt

TURNS = "turns"  # A column of HISTORY and TEXT together.
CONTEXT = "system_context"  # A column of the part of the system message that varies by row.
_USUAL_SHARE = 0.9  # A system message that so many rows have is the one for all.
_SENTENCES = re.compile(r".*(?:\n|[.!?] |。)", re.DOTALL)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) |(?<=。)")


def with_log_tools[Own: TaskSettings](table: Table, settings: Own) -> Own:
    """A logged tool call can be repeated only by a model that is offered the log's tools."""
    is_given = settings.tools or "tools" in settings.request_options
    if table.schema.name == "chat" and "tools" in table.columns and not is_given:
        cells = {row["tools"] for row in table.rows}
        with suppress(ValueError, TypeError):
            tools = [tool for cell in sorted(cells) if cell for tool in json.loads(cell)]
            named = {tool.get("function", tool).get("name"): tool for tool in map(dict, tools)}
            functions = as_tools([tool for name, tool in named.items() if name])
            return settings.model_copy(update={"tools": functions})
    return settings


def log_prompts(
    table: Table, columns: Columns, given: UserPrompts
) -> tuple[Prompt | None, Prompt | None, Columns, list[str]]:
    """As `given.prompts`, with the inputs that a log's turns and system message add."""
    if not {SYSTEM, HISTORY, TEXT} <= set(table.columns):
        raise UsageError(f"Spell a log's {{{TEXT}}}, {{{HISTORY}}} and {{{SYSTEM}}} in lower case.")
    if CONTEXT not in columns.inputs and any(f"{{{CONTEXT}}}" in f.source for f in given.files):
        raise UsageError(
            f"Only the run that made this prompt can fill its {{{CONTEXT}}}. Score it with "
            "`evaluate --run`, or write your own text or variables in that place."
        )
    inputs = list(columns.inputs)
    prompt, user = given.prompts(columns)
    notes: list[str] = []
    if prompt is None:
        prompt, notes = _log_start(table)
        if prompt:
            user = Prompt.of(fewshot.row_block(inputs))
            inputs += prompt.slots
    if _has_history(table) and HISTORY not in inputs:
        if given.prompt is None and (user is None or user.is_one_slot):
            user = Prompt.of(_as_turns(TURNS))
            inputs[inputs.index(TEXT)] = TURNS
        else:
            assert prompt
            prompt, user = (prompt, _with_history(user)) if user else (_with_history(prompt), None)
            inputs.append(HISTORY)
    return prompt, user, Columns(tuple(inputs), columns.label), notes


def _log_start(table: Table) -> tuple[Prompt | None, list[str]]:
    """The log's system message, as text and never as a template. Also gives notes.

    Where it varies, as with a customer's name, each row keeps its own middle in a slot.
    """
    counts = Counter(row[SYSTEM] for row in table.rows if row[SYSTEM].strip())
    if not counts:
        return None, []
    [(usual, count)] = counts.most_common(1)
    if count >= _USUAL_SHARE * counts.total():
        share = f"{count:,} of {len(table.rows):,} rows"
        note = f"Started from the system message that {share} in {table.name} have."
        return Prompt.of([Part(usual)]), [note]
    head, tail = _shared(list(counts))
    if not (head + tail).strip():
        raise UsageError(
            f"The system messages of {table.name} share no opening or ending. Keep the rows of one "
            "prompt, or give the prompt with --system."
        )
    note = (
        f"The system message varies between the rows of {table.name}. Started from its shared "
        f"text, with each row's own as {{{CONTEXT}}}."
    )
    return Prompt.of([Part(head), Part(CONTEXT, "slot"), Part(tail)]), [note]


def with_log_columns(table: Table, inputs: Sequence[str], around: Sequence[str]) -> Table:
    """Add those inputs that are made from a log's columns. `around` is the text beside CONTEXT."""
    is_log = table.schema.name == "chat"
    if is_log and TEXT in inputs and HISTORY not in inputs and _has_history(table):
        raise UsageError(
            f"{table.name} has conversations of several turns, but the run was made from single "
            "messages. Remove them, or start a run with such conversations in DATA."
        )
    if TURNS in inputs and TURNS not in table.columns and TEXT in table.columns:
        table = table.with_column(TURNS, map(_turns, table.rows))
        table = replace(table, schema=table.schema._replace(inputs=(TURNS,)))
    if around and is_log:
        own = {text: _between(text, *around) for text in {row[SYSTEM] for row in table.rows}}
        table = table.with_column(CONTEXT, (own[row[SYSTEM]] for row in table.rows))
    return table


def _has_history(table: Table) -> bool:
    return any(row[HISTORY] for row in table.rows)


def plain_start(labels: Sequence[str]) -> Prompt:
    """For conversations that have no system message."""
    return Prompt.of([fewshot.instruction(labels) if labels else Part("Reply to the user.")])


def around_context(start: Prompt) -> tuple[str, ...]:
    head, slot, tail = start.text.partition(f"{{{CONTEXT}}}")
    return (head, tail) if slot and CONTEXT in start.slots else ()


def _as_turns(column: str) -> list[Part]:
    return [Part(template.HISTORY, "turn"), Part(column, "slot")]


def _with_history(prompt: Prompt) -> Prompt:
    """With a row's earlier turns before the message that holds its last one."""
    parts = list(prompt.parts if prompt.is_conversation else (Part("user", "turn"), *prompt.parts))
    text = parts.index(Part(TEXT, "slot")) if TEXT in prompt.slots else len(parts)
    opening = max(place for place in range(text) if parts[place].kind == "turn")
    return Prompt.of([*parts[:opening], *_as_turns(HISTORY), *parts[opening:]])


def _turns(row: Row) -> str:
    earlier = row.get(HISTORY, "")[1:-1]
    last = row[TEXT] and json.dumps({"role": "user", "content": row[TEXT]}, ensure_ascii=False)
    return f"[{', '.join(filter(None, (earlier, last)))}]" if earlier or last else ""


def _shared(texts: Sequence[str]) -> tuple[str, str]:
    """The whole sentences that all the texts start with, and those that they end with."""
    opening = _SENTENCES.match(common_prefix(texts))
    head = opening[0] if opening else ""
    tail = texts[0][len(head) :]
    for text in texts:
        if not text.endswith(tail, len(head)):
            tail = common_prefix([tail[::-1], text[len(head) :][::-1]])[::-1]
    end = _SENTENCE_END.search(tail)
    return head, tail[end.start() :] if end else ""


def _between(text: str, head: str, tail: str) -> str:
    if not (text.startswith(head) and text.endswith(tail)):  # In another file.
        head, tail = _shared([head + tail, text])
    return text[len(head) : len(text) - len(tail)]
