"""Ask the rewriter why a group of rows fails, and read the one rule that it proposes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from promptshear.models.base import Reply
from promptshear.models.matching import without_reasoning
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import FULL_STOP, sentence_spans, word_count
from promptshear.search.problem import Problem
from promptshear.search.rewriting import replies
from promptshear.search.rewriting.failures import words
from promptshear.search.rewriting.meta_prompt import describe_row, one_line
from promptshear.search.rewriting.row_details import copied_details, lower_case_words

PREFILL = "Diagnosis:"
REPLY_TOKENS = 200
# It shows no example of a rule, because small rewriters hand that back.
_ASKING = """\
Find what the wrong cases have in common. Then make the smallest edit to the prompt that fixes \
them and keeps the other cases right: add, correct or remove one rule. A rule is one short, \
general command that says what to do and when. It quotes no name or id from a case.

Fill in every line of this form, briefly:
Diagnosis: what the wrong cases have in common
Old rule: the prompt's sentence to correct or remove, or none
New rule: the sentence to add or to put in its place, or none"""
_FIELD = re.compile(
    r"(?i)(?:^|(?<=[.,{]))[^\w\n]*(?:\d[.)][^\w\n]*)?"
    r"(diagnosis|old[ _]rule|new[ _]rule|section)[*_\"' ]*(?::|$)[*_]*",
    re.MULTILINE,
)
_NOTHING = re.compile(
    r"(?i)\W*(?:(?:none|n/?a|null|nothing|no changes?)\s*(?:[^\w\s].*|needed.*)?)?"
)
_WRAPPED = re.compile(r"""(["'`*]+)((?:(?!\1).)+)\1[.,]?|[“{<]([^“”{}<>]+)[”}>]\.?""")
_ABOUT_THE_REQUEST = re.compile(
    r"(?i)\b(?:the model (?:answered|should|must|needs)|the prompt|(?:old|new) rule|wrong cases?)\b"
)
_MOST_CHARACTERS = (1000, 300, 100)  # Of each cell shown.
_BYTES_PER_TOKEN = 3
_LEAST_WORDS, _MOST_WORDS = 3, 60
_LEAST_TERM_ROWS = 3
_ABBREVIATION = re.compile(r"[A-Z]{2,4}|[A-Z]\d|\d{1,3}[A-Za-z]")
_LEAST_ABBREVIATION_ROWS = 5
_OPENERS = "always answer any do for never please set treat use when"  # No names, though capitals.


class ShownRow(NamedTuple):
    row: int
    output: str = ""
    feedback: str = ""


class Question(NamedTuple):
    prompt: Prompt
    wrong: Sequence[ShownRow]
    right: Sequence[ShownRow]
    sections: Sequence[str] = ()  # The prompt's texts, where a rule could go in any of several.
    rejected: Sequence[str] = ()  # Rules that have failed on this group.


class Proposal(NamedTuple):
    diagnosis: str
    old: str
    new: str
    section: str = ""


def message(problem: Problem, question: Question) -> str | None:
    """None if it would not fit the rewriter's context, even with the rows cut short."""
    room = (problem.limits.rewriter_context or math.inf) - REPLY_TOKENS
    texts = (_message(problem, question, most) for most in _MOST_CHARACTERS)
    return next((text for text in texts if len(text.encode()) / _BYTES_PER_TOKEN < room), None)


def _message(problem: Problem, question: Question, most: int) -> str:
    prompt = question.prompt.text.strip()
    blocks = [f"A language model was given this prompt:\n<prompt>\n{prompt}\n</prompt>"]
    for verdict, cases in (("right", question.right), ("wrong", question.wrong)):
        blocks += [f"It got these cases {verdict}:"] * bool(cases)
        blocks += [_described(problem, case, verdict == "wrong", most) for case in cases]
    if question.rejected:
        blocks.append("\n- ".join(["These rules were tried and failed:", *question.rejected]))
    where = f"\nSection: where the rule belongs, one of {', '.join(question.sections)}"
    return "\n\n".join([*blocks, _ASKING + where * bool(question.sections)])


def read(reply: Reply) -> Proposal | replies.Flaw:
    """Models dress the lines up in Markdown or JSON, and go on after them."""
    text = without_reasoning(reply.text).strip()
    if reply.finished and not text:
        return "empty or refused"
    before, *pieces = _FIELD.split(text)
    names = [name[:3].lower() for name in pieces[::2]]
    if not names and text.startswith("{"):
        names, pieces = ["new"], ["", before]
    values = pieces[1::2]
    if values and not reply.finished and not re.search(r"\w.*(?:\n|\. )", values[-1]):
        names.pop()
    fields = dict(reversed([*zip(names, map(_first_line, values), strict=False)]))
    old, new = fields.get("old", ""), fields.get("new", "")
    # An old rule alone would be removed, so the reply must really have said "none".
    if "new" not in fields:
        return "not in the format" if reply.finished else "cut off"
    if not (old or new):
        return "proposing no edit"
    return Proposal(fields.get("dia", ""), old, _sentence(new), fields.get("sec", ""))


class RuleCheck:
    """Refuses a rule that is no readable, general sentence."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def flaw(self, rule: str, question: Question) -> replies.Flaw | None:
        problem, prompt = self._problem, question.prompt
        cases = [*question.wrong, *question.right]
        cells = [cell for case in cases for cell in self._cells(case.row)]
        cells += [part.text for part in prompt.parts if part.row in prompt.demonstrations]
        feedback = [case.feedback for case in cases]
        # A rule may repeat what the feedback says, but not a row.
        inherited = " ".join([self._own_text, *feedback])
        if flaw := replies.flaw(problem, rule, inherited, "\n".join([*cells, _ASKING])):
            return flaw
        shown = [*cells, *feedback, *(case.output for case in cases)]
        taught = self._common((case.row, case.feedback) for case in question.wrong)
        details = copied_details(rule, shown, f"{self._terms} {taught}", self._ordinary_words)
        if not all(map(self._is_abbreviation, details)):
            return "holding a name or id from a row"
        is_aside = _ABOUT_THE_REQUEST.search(rule) and not _ABOUT_THE_REQUEST.search(self._own_text)
        if is_aside or not _LEAST_WORDS <= word_count(rule) <= _MOST_WORDS:
            return "not a rule"
        return None

    def _cells(self, index: int) -> list[str]:
        """The inputs, and last the answer."""
        task, row = self._problem.task, self._problem.table[index]
        return [*(row[name] for name in task.inputs), task.answer(row) or ""]

    @cached_property
    def _own_text(self) -> str:
        return " ".join(part.text for part in self._problem.start.parts if part.row is None)

    @cached_property
    def _terms(self) -> str:
        """The task's own words, with the codes that several answers use but no input supplies."""
        task = self._problem.task
        codes = self._common((row, self._cells(row)[-1]) for row in self._problem.rows)
        return " ".join([self._own_text, *task.labels, *task.inputs, codes])

    def _common(self, texts: Iterable[tuple[int, str]]) -> str:
        """The words that the texts of several rows use, though their inputs do not."""
        counts = Counter(word for row, text in texts for word in {*words(text)} - self._inputs(row))
        return " ".join(word for word, count in counts.items() if count >= _LEAST_TERM_ROWS)

    def _is_abbreviation(self, word: str) -> bool:
        """A term such as VAT or 401k looks like a name or an id, but many rows share it."""
        holding = (word.casefold() in self._inputs(row) for row in self._problem.rows)
        return bool(_ABBREVIATION.fullmatch(word)) and sum(holding) >= _LEAST_ABBREVIATION_ROWS

    def _inputs(self, row: int) -> set[str]:
        return {*words(" ".join(self._cells(row)[:-1]))}

    @cached_property
    def _ordinary_words(self) -> set[str]:
        cells = (cell for row in self._problem.rows for cell in self._cells(row))
        return lower_case_words([_ASKING.lower(), _OPENERS, *cells])


def _described(problem: Problem, case: ShownRow, is_wrong: bool, most: int) -> str:
    lines = [describe_row(problem, case.row, most)]
    if is_wrong or problem.task.answer(problem.table[case.row]) is None:
        lines.append(f"The model answered: {one_line(case.output, most) or '(nothing)'}")
    if is_wrong and case.feedback:
        lines.append(f"Feedback: {one_line(case.feedback, most)}")
    return "\n".join(filter(None, lines))


def _first_line(value: str) -> str:
    lines = (re.sub(r"^\s*(?:[-*•>]|\d[.)])\s", "", line) for line in value.splitlines())
    line = next((" ".join(own.split()) for own in lines if re.search(r"\w", own)), "")
    if line.startswith('"') and line.endswith(('"', '",', '"}')) and '\\"' in line:
        line = line.rstrip(",}")[1:-1].replace('\\"', '"')
    elif wrapped := _WRAPPED.fullmatch(re.sub(r'"\s*}$', '"', line)):
        line = (wrapped[2] or wrapped[3]).strip()
    return "" if _NOTHING.fullmatch(line) else line


def _sentence(text: str) -> str:
    if not text:
        return ""
    text = text[slice(*sentence_spans(text)[0])].strip()
    if text.split()[0].isalpha():
        text = text[0].upper() + text[1:]
    return text if re.search(rf"""(?:[.!?]["'”)]*|{FULL_STOP})$""", text) else f"{text}."
