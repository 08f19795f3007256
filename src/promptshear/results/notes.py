"""Remarks on replies and refusals, the same for a run's test and for `evaluate`."""

from collections.abc import Sequence

from promptshear.messages import counted
from promptshear.tasks.base import Outcomes

_MOST_NAMED = 50


def refused_note(
    rows: Sequence[tuple[str, str]],
    where: str,
    noun: str = "row",
    opening: str = "The server would not answer",
) -> list[str]:
    """Of rows' names and reasons. A reason is shown in quotes, since it may repeat the row."""
    if not rows:
        return []
    names = [name for name, _ in rows]
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return [
        f"{opening} {counted(len(names), noun)}, set aside {where}: "
        f"{', '.join(names[:_MOST_NAMED])}{more}. The first reason: {rows[0][1]!r}"
    ]


def empty_replies(outcomes: Outcomes) -> int:
    texts = outcomes.outputs if outcomes.replies is None else outcomes.replies
    return sum(text is not None and not text.strip() for text in texts)
