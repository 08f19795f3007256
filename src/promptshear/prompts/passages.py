"""Find a prompt's instruction: the prose outside its demonstrations, fields and answer cue."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from promptshear.prompts.demonstrations import Stretch, plain_lines, possible
from promptshear.prompts.fewshot import BLANK_LINE
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import FULL_STOP, word_count

_MOST_WORDS = 80  # A longer paragraph is cut between sentences.
_SENTENCE = re.compile(
    rf"\S[^\n]*?(?:(?<!\b\d)[.!?](?=\s)|{FULL_STOP}|(?=[^\S\n]*$))", re.MULTILINE
)
_LEAD_IN = re.compile(r"""\W*(\w[^:]*?)\s*:[\s"'`“]*""")
_MARKUP = re.compile(r"\s*(?:#|```|</?\w+>\s*$|\W+$)|.*[{}]")


@dataclass(frozen=True)
class Passages:
    """A prompt with holes where its instruction is. With no instruction, one opens the prompt."""

    prompt: Prompt
    stretches: tuple[Stretch, ...]  # Of `prompt.text`.

    @classmethod
    def find(cls, prompt: Prompt, labels: Collection[str] = (), cue: bool = True) -> Passages:
        """`cue` is false for a system prompt, which does not end where the answer begins.

        >>> Passages.find(Prompt.parse("{text}\\nJudge the mood.\\nclass:", ["text"])).texts
        ('Judge the mood.',)
        """
        kinds = [
            "frozen" if part.row is not None or part.kind == "turn" or part.is_code else part.kind
            for part in prompt.parts
            for _ in part.shown
        ]
        markup = [n.span() for n in plain_lines(prompt.text, kinds) if _MARKUP.match(n[0])]
        for start, stop in [*markup, *possible(prompt.text, kinds, labels, cue)]:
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


def _prose(text: str, kinds: Sequence[str], cue: bool) -> Iterator[Stretch]:
    """Sentences that are all editable, and of the others, words that lead in to a colon."""
    for sentence in _SENTENCE.finditer(text):
        start, stop = sentence.span()
        inside = set(kinds[start:stop])
        is_cue = (
            cue
            and not text[stop:].strip()
            and not re.search(rf"(?:[.!?]|{FULL_STOP})\Z", sentence[0])
        )
        if inside == {"text"} and not is_cue:
            if any(character.isalpha() for character in sentence[0]):
                yield start, stop
        elif "frozen" not in inside:
            end = kinds.index("slot", start) if "slot" in inside else stop
            lead_in = _LEAD_IN.fullmatch(text, start, end)
            # Fewer words are a field's name.
            if lead_in and word_count(lead_in[1]) >= (4 if is_cue and end == stop else 3):
                yield lead_in.span(1)


def _joined(text: str, kinds: Sequence[str], sentences: Iterator[Stretch]) -> list[Stretch]:
    passages: list[Stretch] = []
    for start, stop in sentences:
        if passages:
            first, last = passages[-1]
            gap = text[last:start]
            wrapped = text[last - 1].isalnum() and text[start].islower()
            fits = wrapped or word_count(text[first:stop]) <= _MOST_WORDS
            leads_in = _colon_follows(text, stop) and "\n" in gap
            adjacent = not gap.strip() and gap.count("\n") < 2 and "frozen" not in kinds[last:start]
            if adjacent and fits and not leads_in:
                passages[-1] = first, stop
                continue
        passages.append((start, stop))
    return passages


def _colon_follows(text: str, place: int) -> bool:
    return text[place:].lstrip(" ").startswith(":")
