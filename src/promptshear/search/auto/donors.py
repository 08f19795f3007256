"""Set rows aside to be quoted as demonstrations. No prompt is scored on them."""

from collections import Counter
from statistics import median

from promptshear.search.problem import Problem
from promptshear.tasks.search_plan import SearchPlan

_LEAST_SHARE, _MOST_SHARE = 0.1, 0.45
_LEAST_SCORED_ROWS = 80


def donors(problem: Problem, plan: SearchPlan) -> list[int]:
    """Short rows, from the end of the order, which a pass is least likely to reach."""
    if not problem.limits.may_demonstrate:
        return []
    count, query = len(problem.rows), problem.query(problem.start)
    usual = median(map(problem.size, problem.rows))
    each = max(plan.donors, plan.least_donors // max(1, len(problem.task.labels)))
    most = max(_LEAST_SHARE * count, min(_MOST_SHARE * count, count - _LEAST_SCORED_ROWS))
    taken: Counter[str | None] = Counter()
    ranks: dict[int, int] = {}
    groups = set()
    backwards = problem.rows[::-1]
    for row in sorted(backwards, key=lambda row: problem.size(row) > usual):
        kind, group = problem.kind(row), problem.groups[row] if problem.groups else row
        if taken[kind] < each and group not in groups and problem.demonstration(query, row):
            ranks[row] = taken[kind]
            taken[kind] += 1
            groups.add(group)
    return sorted(ranks, key=ranks.__getitem__)[: int(most)]
