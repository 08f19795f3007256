"""How a task tells `auto` which edits to try, and in what order."""

from typing import Literal, NamedTuple


class Round(NamedTuple):
    """One race."""

    operators: tuple[str, ...]  # Names in `search.auto.operators.OPERATORS`.
    first_rows: int  # Every child is scored on this many.
    unit: Literal["word", "sentence"] = "word"  # What its operators drop.
    size: float = 1.0  # Its budget, in usual rounds.
    combine: bool = False  # Also race sets of the edits that did well.
    shifts: bool = True  # Whether a child is like its parent, but for a shift in the label scores.
    screen: bool = False  # Rank the children by likelihood first, if not all can be decoded.


LEARN = Round((), 14)  # The rewriter proposes rules. With no rewriter, nothing is raced.


class SearchPlan(NamedTuple):
    opening: tuple[Round, ...]
    cycle: tuple[Round, ...]  # Repeated until the search ends.
    stale_rounds: int = 5  # The search ends after this many without a gain.
    most_passes: float = 3.0  # A usual round costs at most this many passes over the rows.
    round_share: float = 0.07  # Of the budget, for a usual round.
    length_unit: int = 40  # `length_cost` is charged per this length, or the start's if longer.
    donors: int = 2  # Rows set aside as demonstrations, for each class.
    least_donors: int = 0  # And in all, however few the classes.
    patience: float = 0.0  # How much of a prompt's label bias the first round forgives.
    keeps_intact_parent: bool = False  # Every other round edits a prompt that is still near whole.
