"""Cut a prompt into units that can be dropped. Frozen text and placeholders are never units."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from promptshear.prompts.template import Part, Prompt

# Of Chinese, Japanese, the Indian scripts, Arabic, Urdu, Burmese, Khmer and Amharic.
FULL_STOP = r"[。！？｡।॥؟۔။។።]+[”’」』）】》]*"  # noqa: RUF001
# Where no spaces part the words, a Han character or kana counts as one, and so do up to four
# characters of Thai, Lao, Tibetan, Burmese or Khmer.
_HAN = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_SOUTHEAST_ASIAN = r"\u0e00-\u0fff\u1000-\u1049\u104c-\u109f\u1780-\u17d3"
_UNSPACED = _HAN + _SOUTHEAST_ASIAN
_WORD = (
    rf"(?:[{_HAN}]|[{_SOUTHEAST_ASIAN}]{{1,4}})(?:{FULL_STOP}|[\u3001\uff0c\uff1a\uff1b])?"
    rf"|[^\s{_UNSPACED}]*?{FULL_STOP}|[^\s{_UNSPACED}]+"
)
_WORD_OR_GAP = re.compile(rf"\s+|{_WORD}")
SPACED_WORD = re.compile(rf"\s*(?:{_WORD})|\s+")  # Each with the space before it.
_BLOCK_END = re.compile(r"\n[^\S\n]*\n")
_SENTENCE_END = re.compile(
    r"""(?<!^\d)(?<!^\d\d)(?<!\b[A-Za-z]\.[A-Za-z])(?<!\b[DM]r)[.!?]["')”]*\s+(?=[^a-z\s])
    | [.!?:]["')”]*[^\S\n]*\n | \n\s*\n
    | \n(?=\s*(?:[^\w\s("']|\d+[.)]\s|[^\n:]{1,30}:))  # A list item, heading or field.
    | (?:^[^\n]{0,50}|^[^\S\n]*[-*#•][^\n]*)\n(?=\s*[^a-z\s])  # Too short to be a wrapped line.
    """
    # Thai and Lao end a sentence with a space.
    + r"| (?<=[\u0e00-\u0eff]{12})\s+(?=[\u0e00-\u0eff]) |"
    + FULL_STOP,
    re.VERBOSE | re.MULTILINE,
)


@dataclass(frozen=True)
class Units:
    prompt: Prompt
    pieces: tuple[Part, ...]
    groups: tuple[tuple[int, ...], ...]  # Each unit's pieces.
    keeps_spacing: bool  # Whether neighbours stay apart when what lay between them goes.

    def __len__(self) -> int:
        return len(self.groups)

    def text(self, unit: int) -> str:
        first, last = self.groups[unit][0], self.groups[unit][-1]
        return "".join(piece.text for piece in self.pieces[first : last + 1])

    def describe(self, units: Sequence[int]) -> str:
        """Dropping these units, in a few words."""
        quoted = ", ".join(repr(shorten(self.text(unit))) for unit in sorted(units)[:4])
        return f"Dropped {quoted}" + (f" and {len(units) - 4} more" if len(units) > 4 else "")

    def without(self, units: Iterable[int], edit: str = "", parent: Prompt | None = None) -> Prompt:
        dropped = {piece for unit in units for piece in self.groups[unit]}
        if self.keeps_spacing:
            parts = _respaced(self.pieces, dropped)
        else:
            parts = [piece for i, piece in enumerate(self.pieces) if i not in dropped]
        return (parent or self.prompt).derive(parts, edit)

    def totals(self, by_character: Sequence[float]) -> list[float]:
        """Sum, for each unit, numbers that belong to the characters of the written parts."""
        ends = [0, *accumulate(len(p.text) * p.is_written for p in self.pieces)]
        return [sum(by_character[ends[group[0]] : ends[group[-1] + 1]]) for group in self.groups]


def word_count(text: str) -> int:
    """>>> word_count("Be brief."), word_count("回答要简短。")
    (2, 5)
    """
    if text.isascii():
        return len(text.split())
    return sum(not word.isspace() for word in _WORD_OR_GAP.findall(text))


def shorten(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def tokens(prompt: Prompt, split: Callable[[str], list[str]]) -> Units:
    pieces = _pieces(prompt, split)
    groups = tuple((i,) for i, piece in enumerate(pieces) if piece.kind == "text")
    return Units(prompt, pieces, groups, keeps_spacing=False)


def words(prompt: Prompt) -> Units:
    """>>> words(Prompt.parse("One two\\nthree {x}", ["x"])).without([1]).text
    'One\\nthree {x}'
    """
    pieces = _pieces(prompt, _WORD_OR_GAP.findall)
    groups = tuple((i,) for i, p in enumerate(pieces) if p.kind == "text" and not _is_gap(p))
    return Units(prompt, pieces, groups, keeps_spacing=True)


def lines(prompt: Prompt) -> Units:
    return _between(prompt, _ends(re.compile("\n"), prompt.text))


def blocks(prompt: Prompt) -> Units:
    """Paragraphs, which in a few-shot prompt are the demonstrations."""
    return _between(prompt, _ends(_BLOCK_END, prompt.text))


def sentences(prompt: Prompt, labels: Collection[str] = ()) -> Units:
    """A paragraph that ends in a field holding one of `labels` is a demonstration: one unit."""
    text = prompt.text
    starts = [0, *_ends(_BLOCK_END, text)]
    ends = []
    for start, stop in zip(starts, [*starts[1:], len(text)], strict=True):
        ends.append(start)
        if text[start:stop].rpartition(":")[2].strip() not in labels:
            ends += (start + end for end in _sentence_ends(text[start:stop]))
    return _between(prompt, ends)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    starts = [0, *_ends(_BLOCK_END, text), len(text)]
    ends = {a + end for a, b in pairwise(starts) for end in _sentence_ends(text[a:b])}
    return [(a, b) for a, b in pairwise(sorted({*starts, *ends})) if text[a:b].strip()]


def _sentence_ends(text: str) -> list[int]:
    # One kind of ending may lie inside another's match, so every position is tried.
    return sorted({m.end() for i in range(len(text)) if (m := _SENTENCE_END.match(text, i))})


def _ends(pattern: re.Pattern[str], text: str) -> list[int]:
    return [match.end() for match in pattern.finditer(text)]


def _between(prompt: Prompt, boundaries: list[int]) -> Units:
    """Stretches of words, other than those that hold frozen text or a placeholder."""
    pieces = _pieces(prompt, _WORD_OR_GAP.findall)
    stretches: dict[int, list[int]] = {}
    fixed: set[int] = set()
    start = 0
    for index, piece in enumerate(pieces):
        first = bisect_right(boundaries, start + len(piece.shown) - len(piece.shown.lstrip()))
        if piece.kind != "text":
            last = bisect_right(boundaries, start + len(piece.shown.rstrip()) - 1)
            fixed.update(range(first, last + 1))
        elif not _is_gap(piece):
            stretches.setdefault(first, []).append(index)
        start += len(piece.shown)
    groups = tuple(tuple(group) for key, group in stretches.items() if key not in fixed)
    return Units(prompt, pieces, groups, keeps_spacing=True)


def _pieces(prompt: Prompt, split: Callable[[str], list[str]]) -> tuple[Part, ...]:
    return tuple(
        piece
        for part in prompt.parts
        for piece in (
            [part._replace(text=text) for text in split(part.text)]
            if part.kind == "text"
            else [part]
        )
    )


def _is_gap(piece: Part) -> bool:
    return piece.kind == "text" and piece.text.isspace()


def _is_edge(pieces: Sequence[Part], index: int) -> bool:
    """Whether a message begins or ends there."""
    return not 0 <= index < len(pieces) or pieces[index].kind == "turn"


def _respaced(pieces: Sequence[Part], dropped: Collection[int]) -> list[Part]:
    """Where words went, keep the strongest break that lay among them; at either end, none."""
    parts: list[Part] = []
    for loose, group in groupby(range(len(pieces)), lambda i: i in dropped or _is_gap(pieces[i])):
        run = list(group)
        gaps = [pieces[i].text for i in run if i not in dropped]
        if not loose or len(gaps) == len(run):
            parts += (pieces[i] for i in run)
        elif gaps and not any(_is_edge(pieces, i) for i in (run[0] - 1, run[-1] + 1)):
            # Of equal breaks the last holds the next line's indentation.
            parts.append(Part(max(reversed(gaps), key=lambda gap: gap.count("\n"))))
    return parts
