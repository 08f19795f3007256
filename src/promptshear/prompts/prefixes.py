"""What several texts begin with."""

from collections.abc import Sequence


def common_prefix[Text: (str, tuple[str, ...])](texts: Sequence[Text]) -> Text:
    """>>> common_prefix(["shear", "she", "sheep"])
    'she'
    """
    first, last = min(texts), max(texts)
    differences = (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return first[: next(differences, len(first))]
