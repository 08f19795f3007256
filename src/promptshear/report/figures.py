"""A run's figures in words."""

import re

from markupsafe import Markup, escape

from promptshear.results.result import Entry, Measured, Result

_NAMED = re.compile(r"`(start|best|tuned|promptshear predict)`")


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def signed(share: float) -> str:
    """>>> signed(0.125), signed(-0.0001)
    ('+12.5', '0.0')
    """
    return f"{100 * share:+.1f}" if round(100 * share, 1) else "0.0"


def score_range(measured: Measured) -> str:
    return " to ".join(map(points, measured.interval))


def change_range(interval: tuple[float, float]) -> str:
    return " to ".join(map(signed, interval))


def with_code(sentence: str) -> Markup:
    """Only our own names are set as code: a class name may hold backticks too."""
    return Markup(_NAMED.sub(r"<code>\1</code>", str(escape(sentence))))


def call_cost(result: Result, name: str, entry: Entry) -> str:
    if entry.tokens:
        used = (
            f"A call reads {entry.tokens.input:,.0f} tokens and writes {entry.tokens.output:,.1f}"
        )
        cost = f"{used}, on average."
    else:
        cost = "This run did not measure tokens a call, so only the prompt's length is known."
    if price := (result.cost_per_thousand_calls or {}).get(name):
        cost += f" 1,000 calls cost {price.uncached:.3g} USD, or {price.cached:.3g} cached."
    return cost
