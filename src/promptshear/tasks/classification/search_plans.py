"""The rounds of `auto` in classification."""

from promptshear.tasks.search_plan import LEARN, Round, SearchPlan

_SHIFT_ROWS = 3  # Enough to measure how an edit shifts the labels' scores.
_COARSE_ROWS = 14

_POLISH = Round(("drops", "label-mentions", "ending-words"), _SHIFT_ROWS, combine=True)
_RESTRUCTURE = Round(
    ("drops", "returns", "demonstrations"), 2 * _SHIFT_ROWS, "sentence", combine=True
)
FREE = SearchPlan(
    opening=(Round(("frames",), _COARSE_ROWS, size=2.5), LEARN),
    cycle=(
        _POLISH,
        Round(("endings", "many-ending-words"), _COARSE_ROWS),
        _POLISH,
        _RESTRUCTURE,
        LEARN,
    ),
    patience=0.85,
)

_SENTENCES = Round(("sentence-drops",), _COARSE_ROWS, "sentence", shifts=False)
_BALANCE = Round(
    ("more-examples", "hints", "fewer-examples", "example-order", "label-order"), 5, combine=True
)
READABLE = SearchPlan(
    opening=(_SENTENCES, Round(("layouts",), 28, size=4.5, shifts=False), LEARN),
    cycle=(_BALANCE, _BALANCE, _BALANCE, _SENTENCES, LEARN),
    round_share=0.06,
    length_unit=1000,
    donors=6,
    least_donors=68,
    patience=0.85,
)
