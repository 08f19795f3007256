"""What one prompt lost and gained against another.

Placeholders are aligned first, then sentences, and words only within sentences that are alike.
A word that two unrelated sentences share therefore splits neither of them.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from promptshear.prompts.template import ROLES, Part
from promptshear.prompts.units import SPACED_WORD, sentence_spans, word_count

_TURNS = {Part(role, "turn").shown for role in ROLES}
_SLOT = re.compile(r"[^\S\n]*\{[\w .-]+\}")
_FIXED = re.compile(f"({'|'.join(map(re.escape, sorted(_TURNS)))}|{_SLOT.pattern})")
_LEAST_WORDS = 3  # A shorter sentence, such as a heading or an answer, recurs by chance.
_LEAST_SHARED = 0.6  # Of two sentences' letters, for one to be an edit of the other.
_LEAST_FOUND = 0.9  # Of a passage's words in the old one, for it to be a pruning of that.


class Change(NamedTuple):
    """`moved` is a sentence in its new place, and `turn` the role marker of a new message."""

    kind: Literal["kept", "removed", "added", "moved", "turn"]
    text: str


def compare(before: str, after: str) -> list[Change]:
    """Takes each prompt's `text`. Without what is `removed`, the changes join into `after`.

    >>> [change.text for change in compare("a b c", "a c d") if change.kind != "kept"]
    [' b', ' d']
    """
    old, new = _sentences(before), _sentences(after)
    old_slots, new_slots = (
        [i for i, s in enumerate(own) if _SLOT.fullmatch(s)] for own in (old, new)
    )
    slots = _matches([old[i] for i in old_slots], [new[j] for j in new_slots])
    changes: list[Change] = []
    for lost, gained, slot in _gaps(old, new, [(old_slots[i], new_slots[j]) for i, j in slots]):
        changes += _passage(lost, gained, leads_to_slot=slot is not None)
        changes += [Change("kept", slot[1])] if slot else []
    runs = groupby(_with_moves(changes), lambda change: change.kind)
    return [Change(kind, "".join(change.text for change in run)) for kind, run in runs]


def _sentences(text: str) -> list[str]:
    """Each has the space before it. Placeholders and role markers stand alone."""
    found = []
    for place, piece in enumerate(_FIXED.split(text)):
        spans = [] if place % 2 else sentence_spans(piece)
        ends = {0, len(piece), *(a + len(piece[a:b].rstrip()) for a, b in spans)}
        found += [piece[a:b] for a, b in pairwise(sorted(ends))]
    return found


def _key(text: str) -> str:
    return " ".join(text.split())


def _matches(old: list[str], new: list[str], weak: set[str] | None = None) -> list[tuple[int, int]]:
    """The places of equal pieces. A `weak` piece matches only beside another match."""
    keys = [[_key(piece) for piece in own] for own in (old, new)]
    matcher = SequenceMatcher((weak or set()).__contains__, keys[0], keys[1], len(old) > 5000)
    return [(i + n, j + n) for i, j, size in matcher.get_matching_blocks() for n in range(size)]


def _gaps(
    old: list[str], new: list[str], pairs: list[tuple[int, int]]
) -> Iterator[tuple[list[str], list[str], tuple[str, str] | None]]:
    """What lies before each pair on both sides, with the pair; and then what follows the last."""
    for (a, b), (i, j) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
        yield old[a + 1 : i], new[b + 1 : j], (old[i], new[j]) if i < len(old) else None


def _passage(old: list[str], new: list[str], leads_to_slot: bool) -> Iterator[Change]:
    counts = Counter(map(_key, old)) | Counter(map(_key, new))
    weak = {key for key, n in counts.items() if not key or (n > 1 and _is_short(key))}
    if leads_to_slot:  # Demonstrations repeat the question. Its own copy is the nearest one.
        backwards = _matches(old[::-1], new[::-1], weak)[::-1]
        pairs = [(len(old) - 1 - i, len(new) - 1 - j) for i, j in backwards]
    else:
        pairs = _matches(old, new, weak)
    for lost, gained, same in _gaps(old, new, pairs):
        if _is_pruning(lost, gained):
            yield from _by_word(lost, gained)
        else:
            for removed, added, edited in _gaps(lost, gained, _alike(lost, gained)):
                yield from _swapped(removed, added)
                yield from _by_word([edited[0]], [edited[1]]) if edited else ()
        yield from [Change("kept", same[1])] if same else ()


def _is_short(sentence: str) -> bool:
    return word_count(sentence) < _LEAST_WORDS


def _is_pruning(old: list[str], new: list[str]) -> bool:
    """Pruning words or tokens runs sentences together, so those cannot be paired."""
    source, words = "".join(old), re.findall(r"\w+", "".join(new))
    return bool(words) and sum(word in source for word in words) >= _LEAST_FOUND * len(words)


def _alike(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Each old sentence with the later new one that shares the most with it, if that is enough."""
    pairs: list[tuple[int, int]] = []
    counts = [Counter(sentence.split()) for sentence in new]
    for i, sentence in enumerate(old):
        own, first = Counter(sentence.split()), pairs[-1][1] + 1 if pairs else 0
        shares = {j: _shared(own, counts[j]) for j in reversed(range(first, len(new)))}
        if shares and shares[j := max(shares, key=shares.__getitem__)] >= _LEAST_SHARED:
            pairs.append((i, j))
    return pairs


def _shared(old: Counter[str], new: Counter[str]) -> float:
    """By letters, so that "the" and "not" count for little. One replaced word is always enough."""
    if not (both := old & new):
        return 0
    share = 2 * len("".join(both.elements())) / len("".join((old + new).elements()))
    is_one_word = old.total() == new.total() == both.total() + 1
    return max(share, _LEAST_SHARED * is_one_word)


def _by_word(old: list[str], new: list[str]) -> Iterator[Change]:
    old, new = (
        [word for s in own for word in ([s] if s in _TURNS else SPACED_WORD.findall(s))]
        for own in (old, new)
    )
    for removed, added, same in _gaps(old, new, _matches(old, new)):
        yield from _swapped(removed, added)
        yield from [Change("kept", same[1])] if same else ()


def _swapped(old: list[str], new: list[str]) -> Iterator[Change]:
    yield from (Change("removed", "\n" if text in _TURNS else text) for text in old if text.strip())
    yield from (Change("turn" if text in _TURNS else "added", text) for text in new)


def _with_moves(changes: list[Change]) -> Iterator[Change]:
    """A sentence that left one place for another was neither removed nor added."""
    removed, added = (
        Counter(_key(c.text) for c in changes if c.kind == kind and not _is_short(c.text))
        for kind in ("removed", "added")
    )
    left = {"removed": removed & added, "added": removed & added}
    for change in changes:
        if change.kind not in left or not left[change.kind][_key(change.text)]:
            yield change
            continue
        left[change.kind][_key(change.text)] -= 1
        if change.kind == "added":
            yield Change("moved", change.text)
