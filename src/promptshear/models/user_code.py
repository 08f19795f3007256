"""Read what a user's own function returns or raises."""

import math
import re
from typing import Any

from promptshear.data.original_rows import value_text
from promptshear.prompts.units import shorten

# HTTP clients quote the address or a header in their errors, and a run stores and reports those.
_SECRET = re.compile(
    r"""(?i)((?:key|token|secret|password|sig(?:nature)?)["']?\s*[=:]\s*["']?|bearer |\b(?=sk-))"""
    r"(?=[\w.~+/=%-]*\d)[\w.~+/=%-]{12,}|(://[^\s:/@]*:)[^\s/@]+(?=@)"
)


def score_and_feedback(returned: Any) -> tuple[float, str] | None:
    """From a number, or `(number, feedback)`. None if there is no finite number."""
    is_pair = isinstance(returned, tuple | list) and len(returned) == 2
    score, feedback = returned if is_pair else (returned, None)
    try:
        number = math.nan if isinstance(score, str | bytes) else float(score)
    except TypeError, ValueError, OverflowError:
        return None
    lines = feedback if isinstance(feedback, tuple | list) else [feedback]
    text = "\n".join(value_text(line) for line in lines if line is not None)
    return (number, text) if math.isfinite(number) else None


def described(error: BaseException) -> str:
    text = _SECRET.sub(r"\1\2[key]", " ".join(value_text(str(error)).split()))
    return f"{type(error).__name__} ({shorten(text, 300)})"
