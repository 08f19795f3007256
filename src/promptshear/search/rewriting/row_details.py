"""Find the names and ids that a model's text has copied from rows."""

import re
from collections.abc import Collection, Iterable

_WORD = re.compile(r"[\w.+-]*@\w[\w.-]*\w|[^\W_]+")
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n])\W*\Z")
_LEAST_ID_LENGTH = 3  # Shorter numbers are counts and ratings.


def lower_case_words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text) if word.islower()}


def copied_details(
    text: str, cells: Iterable[str], allowed: str = "", ordinary: Collection[str] = ()
) -> list[str]:
    """The words of `text` that are also in `cells`, and look like a name, an id or an address.

    Words in `allowed`, such as the user's own prompt, never count. Names are known by their
    capitals, which mean nothing in a row if the word is among the `ordinary` lower-case ones.

    >>> copied_details("Send Maria's order 4471 to billing.", ["I am Maria. Order #4471 is late."])
    ['Maria', '4471']
    """
    seen: dict[str, int] = {}
    for cell in cells:
        for word, strength in _capitals(cell):
            seen[word.casefold()] = max(strength, seen.get(word.casefold(), 0))
    known = set(_WORD.findall(allowed.casefold()))
    found = []
    for word, strength in _capitals(text):
        if (key := word.casefold()) not in seen or key in known:
            continue
        is_id = len(word) >= _LEAST_ID_LENGTH and re.search(r"[\d@]", word)
        if is_id or strength == 2 or (strength + seen[key] >= 2 and key not in ordinary):
            found.append(word)
    return list(dict.fromkeys(found))


def _capitals(text: str) -> Iterable[tuple[str, int]]:
    """Each word, with 2 for a capital inside a sentence, 1 for one that opens it, and else 0."""
    for match in _WORD.finditer(text):
        word, before = match[0], text[max(0, match.start() - 8) : match.start()]
        is_capital = word[0].isupper() and len(word) > 1
        yield word, is_capital * (1 if _SENTENCE_START.search(before) else 2)
