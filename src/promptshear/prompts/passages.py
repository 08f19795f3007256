"""Find a prompt's instruction: the prose outside its demonstrations, fields and answer cue."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from promptshear.prompts.fewshot import BLANK_LINE
from promptshear.prompts.template import Part, Prompt

_MOST_WORDS = 80  # A longer paragraph is cut between sentences.
_PARAGRAPH = re.compile(r"(?:[^\n]*\S[^\n]*\n?)+")
_LINE = re.compile(r"[^\n]+")
_SENTENCE = re.compile(r"\S[^\n]*?(?:(?<!\b\d)[.!?](?=\s)|(?=[^\S\n]*$))", re.MULTILINE)
_LEAD_IN = re.compile(r"""\W*(\w[^:]*?)\s*:[\s"'`“]*""")
_MARKUP = re.compile(r"\s*(?:#|```|</?\w+>\s*$|\W+$)|.*[{}]")
_FIELD = re.compile(r"(?i)\s*(?:input|output|q|a|question|answer|example|user|assistant)\s*\d*:")
_BEFORE_ANSWER = re.compile(r":|->|=>|→")

Stretch = tuple[int, int]


@dataclass(frozen=True)
class Passages:
    """A prompt with holes where its instruction is. With no instruction, one opens the prompt."""

    prompt: Prompt
    stretches: tuple[Stretch, ...]  # Of `prompt.text`.

    @classmethod
    def find(cls, prompt: Prompt, labels: Collection[str] = (), cue: bool = True) -> "Passages":
        """`cue` is false for a system prompt, which does not end where the answer begins.

        >>> Passages.find(Prompt.parse("{text}\\nJudge the mood.\\nclass:", ["text"])).texts
        ('Judge the mood.',)
        """
        kinds = [
            "frozen" if part.row is not None or part.kind == "turn" else part.kind
            for part in prompt.parts
            for _ in part.shown
        ]
        for start, stop in _fixed_lines(prompt.text, kinds, labels, cue):
            kinds[start:stop] = ["frozen"] * (stop - start)
        found = _joined(prompt.text, kinds, _prose(prompt.text, kinds, cue))
        return cls(prompt, tuple(found) or ((0, 0),))

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self.prompt.text[start:stop] for start, stop in self.stretches)

    def filled(self, texts: Sequence[str]) -> list[Part]:
        parts: list[Part] = []
        end = 0
        for (start, stop), text in zip(self.stretches, texts, strict=True):
            is_new = text != self.prompt.text[start:stop]
            leads_in = is_new and start < stop and _colon_follows(self.prompt.text, stop)
            parts += [
                *self.prompt.between(end, start),
                Part(text.rstrip(".: ") if leads_in else text),
            ]
            if text and start == stop and self.prompt.parts:
                parts.append(BLANK_LINE)
            end = stop
        return parts + self.prompt.between(end, len(self.prompt.text))


def _fixed_lines(
    text: str, kinds: Sequence[str], labels: Collection[str], cue: bool
) -> list[Stretch]:
    """Markup, formats in braces, and the demonstrations that the user wrote out."""
    slots = {
        line.start(): kinds.index("slot", *line.span())
        for line in _LINE.finditer(text)
        if "slot" in kinds[line.start() : line.end()]
    }
    last_line = text.rstrip().rpartition("\n")[2].strip() if cue else ""
    headings = {text[start:slot].strip() for start, slot in slots.items()} - {""}
    fixed = []
    for paragraph in _PARAGRAPH.finditer(text):
        lines = list(_LINE.finditer(text, *paragraph.span()))
        before_row = [line for line in lines if all(line.start() < s for s in slots)]
        lines = [line for line in lines if line.start() not in slots]
        fixed += [
            line.span() for line in lines if _MARKUP.match(line[0]) or _answered(line, labels)
        ]
        # After the row comes the answer cue, which also reads like a field.
        lines = before_row if cue and len(before_row) < len(lines) else lines
        openers = [n for n in lines if n[0].startswith(tuple(headings)) or _FIELD.match(n[0])]
        closers = [
            line
            for line in lines
            if _answered(line, labels)
            or (last_line.endswith(":") and line[0].startswith(last_line))
        ]
        if openers and not (closers and closers[0].start() == openers[0].start()):
            fixed.append((openers[0].start(), lines[-1].end()))
        elif closers:
            # With no heading, an example's input is the line above its answer.
            above = lines[max(0, lines.index(closers[0]) - 1)]
            inline = len(_BEFORE_ANSWER.split(closers[0][0])[0].split()) > 1
            fixed.append(((closers[0] if inline else above).start(), lines[-1].end()))
    return fixed


def _answered(line: re.Match[str], labels: Collection[str]) -> bool:
    return _BEFORE_ANSWER.split(line[0])[-1].strip(" \"'.") in labels


def _prose(text: str, kinds: Sequence[str], cue: bool) -> Iterator[Stretch]:
    """Sentences that are all editable, and of the others, words that lead in to a colon."""
    for sentence in _SENTENCE.finditer(text):
        start, stop = sentence.span()
        inside = set(kinds[start:stop])
        is_cue = cue and not text[stop:].strip() and text[stop - 1] not in ".!?"
        if inside == {"text"} and not is_cue:
            if any(character.isalpha() for character in sentence[0]):
                yield start, stop
        elif "frozen" not in inside:
            end = kinds.index("slot", start) if "slot" in inside else stop
            lead_in = _LEAD_IN.fullmatch(text, start, end)
            # Fewer words are a field's name.
            if lead_in and len(lead_in[1].split()) >= (4 if is_cue and end == stop else 3):
                yield lead_in.span(1)


def _joined(text: str, kinds: Sequence[str], sentences: Iterator[Stretch]) -> list[Stretch]:
    passages: list[Stretch] = []
    for start, stop in sentences:
        if passages:
            first, last = passages[-1]
            gap = text[last:start]
            wrapped = text[last - 1].isalnum() and text[start].islower()
            fits = wrapped or len(text[first:stop].split()) <= _MOST_WORDS
            leads_in = _colon_follows(text, stop) and "\n" in gap
            adjacent = gap.isspace() and gap.count("\n") < 2 and "frozen" not in kinds[last:start]
            if adjacent and fits and not leads_in:
                passages[-1] = first, stop
                continue
        passages.append((start, stop))
    return passages


def _colon_follows(text: str, place: int) -> bool:
    return text[place:].lstrip(" ").startswith(":")
