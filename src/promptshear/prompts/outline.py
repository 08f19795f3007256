"""A prompt's structure, as passages that can be cut out or reworded and leave it well formed."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from textwrap import dedent
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from promptshear.prompts import fences
from promptshear.prompts.rules import braced
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import sentence_spans

Edits = Mapping[int, str]  # Passages by number, each with its new text. An empty text removes it.
Stretch = tuple[int, int]

# Indented text is usually inside a tag, and is not code.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "inline"])
_TAG = re.compile(r"<(/?)([A-Za-z][\w.:-]*)(?: [^<>\n]*)?(?<!/)>")
_TAG_LINE = re.compile(rf"^[^\S\n]*{_TAG.pattern}[^\S\n]*$", re.MULTILINE)
_MARKER = re.compile(r"\s*(?:(?:[-*+•]|\d+[.)])\s+)*")
_TITLE = re.compile(r"(\*\*|__)[^*_\n.!?]+\1:?|[A-Z][A-Z &/]+:?")
_LABEL = re.compile(r"[\W_]*[\w ]{1,20}[*_]*:")
_OPENS_EXAMPLE = re.compile(
    r"(?i)[\W_]*(?:example\b[^\n:]{0,30}|user|customer|human|input|question|q)[*_]*:"
)
_EXAMPLES = re.compile(r"(?i)\b(?:example|sample)")
_SPEAKER = re.compile(
    r"(?im)^[*_]*(?!rule|note|important|warning|tip|remember)[^\W_][\w ]{0,19}[*_]*:"
)
_CONDITION = re.compile(r"(?i)[\W_]*(?:if|when|whenever|unless|for|once|in case)\b")
_REFERS_BACK = re.compile(
    r"(?i)[\W_]*(?:it(?! is \w+ (?:\w+ )?(?:to|that))|its|this|that|these|those|they|their|such"
    r"|then|so|otherwise|instead|but|however|(?:after|before|in|if) (?:that|this|so|not))\b"
)
_CITES_NUMBER = re.compile(r"(?i)\b(?:step|rule|item|point|section|number)s? #?\d")


@dataclass(frozen=True)
class Passage:
    """A sentence, a list item of one sentence, or a whole example."""

    start: int  # In `prompt.text`.
    stop: int
    text: str
    block: int  # Where its paragraph or list item starts.
    headings: tuple[str, ...]  # And the tags around it, outermost first.
    lead: str  # What introduces its list, or an earlier sentence that sets its condition.
    is_example: bool
    is_fixed: bool  # It holds a variable, a schema, a fence or frozen text.

    @property
    def refers_back(self) -> bool:
        return bool(_REFERS_BACK.match(self.text))


class _Container(NamedTuple):
    """A section, element, item or introduced list, which goes once all its passages have."""

    start: int
    stop: int
    members: frozenset[int]


class Outline:
    """>>> outline = Outline(Prompt.parse("# Tone\\n\\n1. Be kind.\\n2. Be brief. Smile.", []))
    >>> outline.edited({0: "", 2: "Grin."}).text
    '# Tone\\n\\n1. Be brief. Grin.'
    """

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.passages: list[Passage] = []
        text = self._text = prompt.text
        self._editable = _editable(prompt)
        self._lines = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._spans: list[Stretch] = []
        self._frames = bytearray(len(text))  # Headings, tags, bullets and lead-ins.
        self._titles: list[tuple[int, int, str]] = []
        self._numbered: list[list[Stretch]] = []  # The number of each item, list by list.
        self._examples: list[Stretch] = []
        self._read_elements()
        self._masked = _TAG_LINE.sub(lambda tag: " " * len(tag[0]), text)
        # Only line numbers are read from the parse, so tags and their indentation can be left out.
        untagged = "".join(map(dedent, _TAG_LINE.split(text)[::3]))
        blocks = SyntaxTreeNode(_MARKDOWN.parse(untagged)).children
        self._read_sections(blocks)
        self._read_dialogues(blocks)
        self._read_blocks(blocks, "")
        for start, stop in self._examples:
            self._add(start, stop, start, "", is_example=True)
        self.passages.sort(key=lambda passage: passage.start)
        self._containers = list(self._emptiable())

    def edited(self, edits: Edits) -> Prompt:
        text, gone = self._text, {number for number, new in edits.items() if not new}
        cuts = [(self.passages[number].start, self.passages[number].stop) for number in gone]
        cuts += [(own.start, own.stop) for own in self._containers if own.members <= gone]
        changes = [*self._closed_up(cuts), *self._renumbered(cuts)]
        changes += [
            (self.passages[n].start, self.passages[n].stop, t) for n, t in edits.items() if t
        ]
        parts, end = [], 0
        for start, stop, new in sorted(changes):
            parts += [*self.prompt.between(end, start), Part(new)]
            end = stop
        parts += self.prompt.between(end, len(text))
        return self.prompt.derive(parts, f"Cut {len(gone)}, reworded {len(edits) - len(gone)}")

    def leaves_dangling(self, number: int, edits: Edits) -> bool:
        """Whether this passage goes, while the next one stays and refers back to it."""
        own, following = self.passages[number], self.passages[number + 1 : number + 2]
        if edits[number] or not following or edits.get(number + 1) == "":
            return False
        return following[0].block == own.block and (
            following[0].refers_back or following[0].lead.endswith(own.text)
        )

    def _read_elements(self) -> None:
        opened: list[re.Match[str]] = []
        for tag in _TAG_LINE.finditer(self._text):
            if not tag[1]:
                opened.append(tag)
            elif opened and opened[-1][2] == tag[2]:
                first = opened.pop()
                span = self._stripped(first.start(), tag.end())
                if tag[2].lower() == "example" and not self._in_example(span[1] - 1):
                    self._examples = [own for own in self._examples if own[0] < span[0]] + [span]
                    continue
                self._spans.append(span)
                self._titles.append((*span, first[0].strip(" <>").replace("_", " ")))
                self._frame(*first.span())
                self._frame(*tag.span())

    def _read_sections(self, blocks: list[SyntaxTreeNode]) -> None:
        headings = [(self._span(n), level) for n in blocks if (level := self._level(n))]
        for place, ((start, end), level) in enumerate(headings):
            ends = [span[0] for span, own in headings[place + 1 :] if own <= level]
            # A section inside an element ends before the closing tag.
            ends += [self._text.rfind("<", 0, b) for a, b in self._spans if a < start < b][:1]
            span = self._stripped(start, min(ends, default=len(self._text)))
            self._titles.append((*span, self._text[start:end].strip("#*_=-: \n")))
            self._frame(start, end)
        self._spans = [(start, stop) for start, stop, _ in self._titles]
        self._titles.sort()

    def _level(self, node: SyntaxTreeNode) -> int:
        if node.type == "heading":
            return int(node.tag[1])
        is_title = _TITLE.fullmatch(self._text, *self._span(node))
        return 7 if node.type == "paragraph" and is_title else 0

    def _read_dialogues(self, blocks: list[SyntaxTreeNode]) -> None:
        """An example opens with a label such as `User:`, and takes in the labelled blocks after."""
        found: list[Stretch] = []
        is_open = False
        for node in blocks:
            start, stop = self._span(node)
            opens = node.type == "paragraph" and self._opens_example(start, stop)
            if self._level(node) or self._in_example(start):
                is_open = False
            elif (
                is_open
                and not self._text[found[-1][1] : start].strip()
                and (
                    self._text[found[-1][1] - 1] == ":"
                    or (not opens and _LABEL.match(self._text, start))
                )
            ):
                found[-1] = found[-1][0], stop
            elif is_open := opens:
                found.append((start, stop))
        self._examples += found

    def _opens_example(self, start: int, stop: int) -> bool:
        """Under "Examples", so does a label that JSON answers, or a dialogue's first speaker."""
        text = self._text
        if _OPENS_EXAMPLE.match(text, start):
            return True
        sections = [
            (a, b) for a, b, title in self._titles if a < start < b and _EXAMPLES.search(title)
        ]
        if not (sections and (label := _SPEAKER.match(text, start))):
            return False
        return "\n{" in text[start:stop] or label[0] == _first_speaker(text[slice(*sections[-1])])

    def _read_blocks(self, blocks: list[SyntaxTreeNode], lead: str) -> None:
        own_lead = lead
        for node, following in pairwise([*blocks, None]):
            assert node
            start, stop = self._span(node)
            if node.type.endswith("_list") and not self._in_example(start):
                self._read_list(node, own_lead)
            condition, own_lead = own_lead, lead
            if node.type != "paragraph" or self._level(node) or self._in_example(start):
                continue
            sentences = list(self._sentences(start, stop))
            lists = following and following.type.endswith("_list")
            is_item = node.parent and node.parent.type == "list_item"
            if (
                following
                and sentences
                and (self._text[start:stop].rstrip("*_").endswith(":") or (lists and is_item))
            ):
                first, last = sentences.pop()
                own_lead = f"{lead} {self._text[first:last]}".strip()
                if lists:
                    self._frame(first, last)
                    self._spans.append((first, self._span(following)[1]))
            for first, last in sentences:
                self._add(first, last, start, condition)
                if _CONDITION.match(self._text, first) or self._text[last - 1] == ":":
                    condition = f"{lead} {self._text[first:last]}".strip()

    def _read_list(self, node: SyntaxTreeNode, lead: str) -> None:
        numbers = []
        for item in node.children:
            start, stop = self._span(item)
            self._spans.append((start, stop))
            self._frame(start, self._after_marker(start))
            numbers.append((start, start + len(item.info)))
            self._read_blocks(item.children, lead)
        written = [self._text[start:stop] for start, stop in numbers]
        if written == [str(n + 1) for n in range(len(written))] and all(
            self._editable[start] for start, _ in numbers
        ):
            self._numbered.append(numbers)

    def _sentences(self, start: int, stop: int) -> Iterator[Stretch]:
        """Sentences stay together where a quotation, a tag or emphasis runs across them."""
        start = first = self._after_marker(start)
        for _, end in sentence_spans(self._text[start:stop]):
            if _is_balanced(self._text[first : start + end]):
                yield self._stripped(first, start + end)
                first = start + end
        if self._text[first:stop].strip():
            yield self._stripped(first, stop)

    def _add(self, start: int, stop: int, block: int, lead: str, is_example: bool = False) -> None:
        text = self._text[start:stop]
        if any(map(str.isalpha, text)):
            headings = tuple(title for a, b, title in self._titles if a <= start < b)
            is_whole = _is_balanced(text) and not text.endswith(":")
            is_fixed = not (is_whole and all(self._editable[start:stop]))
            self.passages.append(
                Passage(start, stop, text, block, headings, lead, is_example, is_fixed)
            )

    def _emptiable(self) -> Iterator[_Container]:
        covered = self._frames.copy()
        for own in self.passages:
            covered[own.start : own.stop] = b"\1" * (own.stop - own.start)
        for start, stop in self._spans:
            members = frozenset(n for n, p in enumerate(self.passages) if start <= p.start < stop)
            if members and all(
                self._editable[i] and (covered[i] or self._text[i].isspace())
                for i in range(start, stop)
            ):
                yield _Container(start, stop, members)

    def _closed_up(self, cuts: list[Stretch]) -> Iterator[tuple[int, int, str]]:
        """Each run of cuts with the space around it, and the strongest break that lay there."""
        text, runs = self._text, list[tuple[int, int, list[str]]]()
        for first, last in sorted(cuts, key=lambda cut: (cut[0], -cut[1])):
            if runs and first < runs[-1][1]:
                continue
            start, stop = first, last
            while start and text[start - 1].isspace() and self._editable[start - 1]:
                start -= 1
            while stop < len(text) and text[stop].isspace() and self._editable[stop]:
                stop += 1
            gaps = [text[start:first]]
            if runs and start <= runs[-1][1]:
                start, _, gaps = runs.pop()
            runs.append((start, stop, [*gaps, text[last:stop]]))
        for start, stop, gaps in runs:
            breaks = [gap for gap in gaps if "\n" in gap]
            line = text[text.rfind("\n", 0, start) + 1 : start + 1]
            if not start or stop == len(text) or "\n" in text[start - 1] + text[stop]:
                yield start, stop, ""
            elif not breaks or (_MARKER.fullmatch(line) and line.strip()):
                yield start, stop, gaps[0]
            else:
                lines = "\n" * max(gap.count("\n") for gap in breaks)
                yield start, stop, lines + breaks[-1].rpartition("\n")[2]

    def _renumbered(self, cuts: list[Stretch]) -> Iterator[tuple[int, int, str]]:
        """Unless the prompt cites its items by number."""
        changes = []
        for numbers in self._numbered:
            near = [(a, b) for a, b in cuts if a <= numbers[-1][0] and b > numbers[0][0]]
            left = [own for own in numbers if not any(a <= own[0] < b for a, b in near)]
            changes += [(*own, str(n)) for n, own in enumerate(left, 1) if near]
        if changes and not _CITES_NUMBER.search(self._text):
            yield from changes

    def _span(self, node: SyntaxTreeNode) -> Stretch:
        """A list's lines run on to the next block, over any tags."""
        assert node.map
        start, stop = (self._lines[line] for line in node.map)
        return self._stripped(start, start + len(self._masked[start:stop].rstrip()))

    def _stripped(self, start: int, stop: int) -> Stretch:
        text = self._text[start:stop]
        return start + len(text) - len(text.lstrip()), start + len(text.rstrip())

    def _after_marker(self, start: int) -> int:
        marker = _MARKER.match(self._text, start)
        return marker.end() if marker else start

    def _frame(self, start: int, stop: int) -> None:
        self._frames[start:stop] = b"\1" * (stop - start)

    def _in_example(self, place: int) -> bool:
        return any(start <= place < stop for start, stop in self._examples)


def _editable(prompt: Prompt) -> bytearray:
    """For each character. Turns up to the assistant's last are a demonstration, and stay whole."""
    marks, role = bytearray(), ""
    replies = [at for part, at in prompt.places() if part[:2] == ("assistant", "turn")]
    for part, at in prompt.places():
        role = part.text if part.kind == "turn" else role
        is_shown = role == "assistant" or (role == "user" and at < max(replies, default=0))
        marks += bytes([part.kind == "text" and part.row is None and not is_shown]) * len(
            part.shown
        )
    for start, stop in (*fences.spans(prompt.text), *braced(prompt.text)):
        marks[start:stop] = bytes(stop - start)
    return marks


def _is_balanced(text: str) -> bool:
    plain = re.sub(r"`[^`]*`", "", text)
    tags = _TAG.findall(plain)
    return (
        not any(plain.count(mark) % 2 for mark in ("`", "**", '"'))
        and all(plain.count(a) <= plain.count(b) for a, b in ("()", "[]", "“”"))
        and sorted(n for end, n in tags if end) == sorted(n for end, n in tags if not end)
    )


@lru_cache(1)
def _first_speaker(section: str) -> str | None:
    """A dialogue has at least two labels that recur."""
    recurring = [label for label, count in Counter(_SPEAKER.findall(section)).items() if count > 1]
    return recurring[0] if recurring[1:] else None
