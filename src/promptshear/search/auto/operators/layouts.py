"""Ways to lay out a chat model's prompt: how it asks, and where its demonstrations go."""

from collections.abc import Iterator, Sequence

from promptshear.prompts import examples, fewshot
from promptshear.prompts.template import Part, Prompt
from promptshear.search.auto.edits import Edit, becoming
from promptshear.search.auto.operators.base import Context, Operator
from promptshear.search.auto.operators.example_edits import balanced, shown, styles

_FEW, _SOME, _MANY, _MOST = 6, 20, 48, 100  # Demonstrations.
_MOST_LABELS_TO_REPEAT = 8
_QUESTIONS = (
    "Is this about {choices}? {briefly}",
    "Which category does this belong to: {choices}? Reply with the category only.",
    "Is this {choices}? {briefly}",
)

Candidate = tuple[str, Sequence[Part]]


class Layouts(Operator):
    switch = "wording"

    def propose(self, context: Context) -> list[Edit]:
        problem, parent = context.problem, context.parent
        is_own = not problem.limits.written_by_user and problem.model.info.chat
        candidates = _from_scratch(context) if is_own else _around(context)
        return [becoming(parent.derive(parts, name)) for name, parts in candidates]


def _around(context: Context) -> Iterator[Candidate]:
    """The user's text stays where it is, and gains demonstrations."""
    problem, parent = context.problem, context.parent
    query = problem.query(parent)
    for count in (_SOME, _FEW, _MANY):
        for as_turns in styles(context):
            if parts := shown(context, query, balanced(context, count), as_turns):
                place = "as turns" if as_turns else "inline"
                yield f"Added demonstrations {place}", examples.added(parent, parts)


def _from_scratch(context: Context) -> Iterator[Candidate]:
    problem, task = context.problem, context.problem.task
    name = fewshot.heading(task.column or "label")
    names = {"choices": fewshot.choices(task.labels), "briefly": fewshot.briefly(task.labels)}
    row = fewshot.row_block(task.inputs)
    rule = Part(f"Classify each text as {names['choices']}. Reply with the {name.lower()} only.")
    opening = [rule, fewshot.BLANK_LINE]
    system = [Part("system", "turn"), rule, Part("user", "turn")]
    instruction = system if problem.model.info.takes_system else opening

    def asking(question: str) -> list[Part]:
        return [*row, Part("\n\n" + question.format(**names))]

    def layout(
        head: Sequence[Part], query: Sequence[Part], count: int, as_turns: bool = True
    ) -> list[Part]:
        parts = shown(context, query, balanced(context, count), as_turns)
        return examples.added(Prompt.of([*head, *query]), parts)

    start = fewshot.question(task.inputs, name, task.labels)
    fields = fewshot.query_block(task.inputs, name)
    repeated = [
        ("Asked each demonstration the question", layout([], start, _SOME)),
        (
            "Asked each demonstration a short question",
            layout([], asking("Is this {choices}?"), _SOME),
        ),
    ]
    if len(task.labels) > _MOST_LABELS_TO_REPEAT:
        yield "Gave an instruction, and fields in each turn", layout(instruction, fields, _MOST)
        yield "Gave an instruction, and demonstrations as turns", layout(instruction, row, _MOST)
        yield "Listed demonstrations inline", layout(opening, fields, _MOST, as_turns=False)
        yield repeated[0]
    else:
        yield from repeated
        yield from (("Asked another way", asking(question)) for question in _QUESTIONS)
        yield "Gave an instruction, and demonstrations as turns", layout(instruction, row, _MANY)
        yield "Asked a few demonstrations the question", layout([], start, _FEW)
        yield "Listed demonstrations inline", layout(opening, fields, _SOME, as_turns=False)
