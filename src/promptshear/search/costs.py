"""About how many tokens a request will cost, so that a method can size it to the budget."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from promptshear.prompts.template import Part, Prompt
from promptshear.search.problem import TURN_TOKENS, Problem


class Tally:
    """The cost of scoring some prompts together: `fixed`, and `per_row` for each row.

    Where prefixes are shared, prompts that differ only after the row share its tokens too, and
    so are cheap.
    """

    def __init__(self, problem: Problem, prompts: Iterable[Prompt] = ()) -> None:
        self.fixed = self.per_row = 0.0
        self._problem = problem
        self._nodes: set[int] = set()
        self._start_length = problem.length(problem.start)
        # What follows every prompt: the end of a chat template, labels of several tokens, a reply.
        after_row = len(self._halves(problem.start)[1])
        self._closing = max(0.0, problem.costs.row_tokens - problem.costs.input_tokens - after_row)
        for prompt in prompts:
            self.add(prompt)

    def add(self, prompt: Prompt, rows: int = 0, within: float = float("inf")) -> bool:
        """Count the prompt in, unless the cost on `rows` rows would then exceed `within`."""
        problem = self._problem
        before: set[int] = set()
        after: set[int] = set()
        per_row = problem.costs.row_tokens + problem.length(prompt) - self._start_length
        per_row += (TURN_TOKENS - 1) * (len(prompt.turns()) - len(problem.start.turns()))
        if problem.model.info.shares_prefixes:
            head, tail = self._halves(prompt)
            path = list(accumulate([*head, "{row}", *tail], lambda a, b: hash((a, b)), initial=0))
            before, after = set(path[: len(head) + 1]), set(path[len(head) + 1 :])
            new_row = path[len(head) + 1] not in self._nodes
            per_row = new_row * (problem.costs.input_tokens - 1) + len(after - self._nodes)
            per_row += self._closing
        fixed, per_row = self.fixed + len(before - self._nodes), self.per_row + max(1.0, per_row)
        if fixed + rows * per_row > within:
            return False
        self.fixed, self.per_row = fixed, per_row
        self._nodes |= before | after
        return True

    def tokens(self, rows: int) -> float:
        return self.fixed + rows * self.per_row

    def _halves(self, prompt: Prompt) -> tuple[list[str], list[str]]:
        """The tokens before the row, and those after it."""
        cut = next((i for i, part in enumerate(prompt.parts) if part.kind == "slot"), None)
        halves = prompt.parts[:cut], prompt.parts[cut:] if cut is not None else ()
        head, tail = ([token for part in half for token in self._tokens(part)] for half in halves)
        return head, tail

    def _tokens(self, part: Part) -> list[str]:
        if part.kind == "turn":
            return [part.text] * TURN_TOKENS
        return self._problem.model.split(part.text) if part.is_written else []


def rows_within(problem: Problem, prompts: Sequence[Prompt], tokens: float) -> int:
    """How many rows the prompts can be scored on."""
    tally = Tally(problem, prompts)
    return int(min(max(0.0, tokens - tally.fixed) / tally.per_row, len(problem.table)))
