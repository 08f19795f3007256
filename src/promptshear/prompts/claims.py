"""What a passage's own words show. These English patterns never make a passage go."""

import re

_NUMBERS = (
    "one(?! of| another| more)|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    "|fifteen|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|twice|half"
)
_LITERAL = re.compile(
    rf"""`[^`]+`|"[^"]+"|“[^”]+”|(?<!\w)'[^']+'(?!\w)|\S+@\S*\w|\w\S*\.[a-z]{{2,}}\b(?:/\S*\w)?
    |\w+_\w+|(?a:\b[A-Za-z]+\d\w*)|[$€£]?\d+(?:[.,:-]\d+)*%?
    |(?i:\b(?:{_NUMBERS.replace(" ", "[ ]")})\b)""",
    re.VERBOSE,
)
_NAME = re.compile(r"(?<=[a-z,;] )[A-Z]\w+")
_NEGATION = r"never(?! forget| lose sight)|not|no|\w+n['\u2019]t|cannot|avoid|without|refrain|nor"
_CONDITION = r"if|when|whenever|unless|until|except|only|before|after|in case"
_BOUND = r"above|below|over|under|within|more|less|fewer|least|most|exceed\w*"
_STRICT = re.compile(
    r"(?i)(?:^|[:;] )[\W_]*(?:(?:please|you|we|should|will|do|does) ){0,2}"
    rf"(?:{_NEGATION}|if|when|whenever|until|only|in case|for(?! example| instance))\b"
    r"|\b(?:must|unless|cannot|may not|should not|should never|not allowed|forbidden|prohibited)\b"
    # The end of a long reply may never be seen.
    r"|(?:^|always |and )(?:end|finish|close|conclude|sign)\b"
)
_MARKED = re.compile(
    rf"(?i)\b(?!before you (?:answer|reply|respond))"  # That holds for every row.
    rf"(?:{_NEGATION}|{_CONDITION}|always(?! remember| keep in mind))\b"
)
_CASE = re.compile(r"(?i)[\W_]*(?<!even )(?<![a-z])(?:if|when|whenever|in case)\b")
_REFUSAL = re.compile(rf"(?i)\b(?:{_NEGATION}|refus\w*|declin\w*|reject\w*|den[yi]\w*)\b")
_LISTED = re.compile(
    r"(?i)(\w+)(?=,? (?:and|n?or) |, (?:\w+,? ){1,3}(?:and|or) )|\b(?:and|or) (\w+)"
)
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the and for you your are our that this with from have has any all can will they them "
        "their its not but was what when how who should would about always never please",
    )
)


def literals(text: str) -> set[str]:
    """Numbers, quotations, code and addresses, which no model could guess.

    >>> sorted(literals('Say "hi" to two of 30 at a@b.org.'))
    ['"hi"', '30', 'a@b.org', 'two']
    """
    return {found.casefold() for found in _LITERAL.findall(text)}


def names(text: str) -> set[str]:
    return set(_NAME.findall(text))


def is_strict(text: str) -> bool:
    """Whether it plainly states a condition, a prohibition, a duty or a figure."""
    return bool(_STRICT.search(text) or literals(text))


def is_marked(text: str) -> bool:
    """Whether it may do so."""
    return is_strict(text) or bool(_MARKED.search(text))


def is_conditional(text: str) -> bool:
    """Whether it holds only in some case.

    >>> is_conditional("Use French if the guest does."), is_conditional("Smile, even if tired.")
    (True, False)
    """
    return bool(_CASE.search(text))


def is_procedure(text: str) -> bool:
    """Whether it says what to do in some case, and forbids nothing.

    >>> is_procedure("If a tyre bursts, send a van."), is_procedure("If asked for it, refuse.")
    (True, False)
    """
    return bool(_CASE.match(text)) and not _REFUSAL.search(text)


def stems(text: str) -> frozenset[str]:
    """Rough ones, of the words and numbers that carry meaning.

    >>> stems("the replies, 50") == stems("50 to a reply")
    True
    """
    words = re.findall(r"\w{3,}|\w?\d\w?", text.casefold())
    return frozenset(
        re.sub(r"ies$", "y", w).removesuffix("s")[:5] for w in words if w not in _COMMON
    )


def keeps_details(old: str, new: str) -> bool:
    """Whether `new` has the figures, names, listed items, negation and condition of `old`.

    >>> keeps_details("Gift cards and software can't be returned.", "No returns of gift cards.")
    False
    """
    listed = stems(" ".join(word for pair in _LISTED.findall(old) for word in pair))
    kinds = (rf"(?i)\b(?:{words})\b" for words in (_NEGATION, _CONDITION, _BOUND))
    return (
        literals(old) == literals(new)
        and all(name in new for name in names(old))
        and listed <= stems(new)
        and all(bool(re.search(kind, old)) == bool(re.search(kind, new)) for kind in kinds)
    )
