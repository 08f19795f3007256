"""The rounds of `auto` in generation."""

from promptshear.tasks.search_plan import LEARN, Round, SearchPlan

_ROWS = 16
_LONG = 300  # A prompt of this length gets several rounds of large cuts first.
_RESTRUCTURE = Round(
    ("paragraph-drops", "drops", "returns", "demonstrations"), 2 * _ROWS, "sentence"
)
_POLISH = Round(("drops", *["scattered-drops"] * 4, "telling-words"), _ROWS, screen=True)
_SENTENCES = Round(("sentence-drops",), _ROWS, "sentence")
_EXAMPLES = Round(("fewer-examples", "more-examples", "example-order"), _ROWS)


def search_plan(readable: bool, length: int) -> SearchPlan:
    # Decoding is faster in large batches, so rounds are larger than in classification.
    plan = SearchPlan((), (), stale_rounds=40, most_passes=7.0, donors=8)
    if readable:
        return plan._replace(cycle=(_SENTENCES, _EXAMPLES, LEARN), stale_rounds=10, length_unit=200)
    if length >= _LONG:
        return plan._replace(opening=(_RESTRUCTURE,) * 4, cycle=(LEARN, _POLISH, _RESTRUCTURE))
    # In a short prompt, a coarse cut can lead early and yet be a dead end.
    cycle = (LEARN, _POLISH, _POLISH, _POLISH, _RESTRUCTURE)
    return plan._replace(opening=(_RESTRUCTURE,), cycle=cycle, keeps_intact_parent=True)
