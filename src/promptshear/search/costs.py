"""About how many tokens a request will cost, so that a method can size it to the budget."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem


def tokens_per_row(problem: Problem, prompts: Sequence[Prompt]) -> float:
    """Prompts that differ only after the row share the row's tokens, and so are cheap."""
    if not problem.shares_prefixes:
        growth = sum(problem.length(p) - problem.length(problem.start) for p in prompts)
        return max(1.0, len(prompts) * problem.row_tokens + growth)
    halves = [_halves(problem, prompt) for prompt in prompts]
    # What follows every prompt: the end of the chat template, and labels of several tokens.
    closing = problem.row_tokens - problem.input_tokens - len(_halves(problem, problem.start)[1])
    return (
        len({head for head, _ in halves}) * problem.input_tokens
        + _nodes((head, *tail) for head, tail in halves)
        + len(prompts) * max(0.0, closing)
    )


def rows_within(problem: Problem, prompts: Sequence[Prompt], tokens: float) -> int:
    """How many rows the prompts can be scored on."""
    if problem.shares_prefixes:
        tokens -= _nodes(problem.tokenizer.split(_halves(problem, p)[0]) for p in prompts)
    return int(min(max(0.0, tokens) / tokens_per_row(problem, prompts), len(problem.table)))


def _halves(problem: Problem, prompt: Prompt) -> tuple[str, list[str]]:
    """The text before the row, and the tokens after it."""
    head = "".join(p.text for p in takewhile(lambda part: part.kind != "slot", prompt.parts))
    return head, problem.tokenizer.split(prompt.bare[len(head) :])


def _nodes(sequences: Iterable[Sequence[str]]) -> int:
    tree: dict[tuple[int, str], int] = {}
    for sequence in sequences:
        node = -1
        for token in sequence:
            node = tree.setdefault((node, token), len(tree))
    return len(tree)
