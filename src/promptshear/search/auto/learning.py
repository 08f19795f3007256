"""Learn the rules that a prompt lacks from its failures, then cut those that earn no place."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from promptshear.models.base import Floats, Reply
from promptshear.prompts.template import Prompt
from promptshear.search.auto.leaderboard import Leaderboard
from promptshear.search.auto.rule_edits import RuleEdit, readings, sections
from promptshear.search.costs import Tally
from promptshear.search.method import Effect
from promptshear.search.problem import Problem
from promptshear.search.requests import Announce, BudgetSpent, CheckBudget, Rewrite, Score, Steps
from promptshear.search.rewriting import rule_request
from promptshear.search.rewriting.failures import (
    Likeness,
    failing,
    failure_groups,
    feedback_at,
    full_score,
)
from promptshear.search.rewriting.reply_log import ReplyLog
from promptshear.search.rewriting.rule_request import Question, RuleCheck, ShownRow

_WRONG_SHOWN, _RIGHT_SHOWN = 4, 3
_GROUP_ROWS = 6  # The failures that an edit is raced on, those shown included.
_NEAR_ROWS, _OTHER_ROWS = 5, 2  # Those that it might break: the most alike, and any.
_BREAKING_COST = 2  # Few of the rows that an edit might break are tried, so each counts more.
_BLAME_ROWS = 8
_MOST_SHOWINGS = 3  # A row that no rule mends may have a wrong label.
_WAVES = 3  # Batches of rules that are raced before their winners are scored on every row.
_MANY_ROWS = 100  # From here, a rule that fixes one row has only learnt that row.
_RULE_TOKENS = 25
_TEMPERATURE = 0.7


class Lesson(NamedTuple):
    """A group of failures, as the rewriter is asked about it."""

    fault: str
    group: list[int]  # Its rows, those shown first.
    question: Question
    message: str


class Winner(NamedTuple):
    edit: RuleEdit
    effect: Effect
    group: Sequence[int]


class Learner:
    def __init__(
        self,
        problem: Problem,
        leaderboard: Leaderboard,
        rules: dict[str, Effect],
        batch: int,
        rng: random.Random,
    ) -> None:
        """What it adds is recorded in `rules`. `batch` rules are asked for at once."""
        self.log = ReplyLog(recent=12, patience=24)
        self._problem, self._board, self._rules = problem, leaderboard, rules
        self._batch, self._rng = batch, rng
        self._check = RuleCheck(problem)
        self._showings: Counter[tuple[str, int]] = Counter()
        self._rejected: dict[str, list[str]] = defaultdict(list)
        self._has_overflowed = False
        self._tried: set[tuple[Prompt, RuleEdit]] = set()

    def learn(self) -> Steps[bool]:
        """Goes on for as long as the leader improves. Whether there was anything to try."""
        board, before = self._board, (len(self.log), len(self._board.outcomes))
        while True:
            parent = board.leader(0.0)
            winners = yield from self._gather(parent)
            yield from self._combine(parent, winners)
            if (
                board.leader(0.0) == parent and len(winners) > 1
            ):  # They may get in each other's way.
                yield from self._combine(parent, winners[:1])
            if board.leader(0.0) == parent:
                break
        # A later rule, or a demonstration, may have taken over an earlier rule's work.
        held = {text: own for text, own in self._rules.items() if text in parent.text}
        yield from self._shear(parent, {text: own.fixed + own.broke for text, own in held.items()})
        return before != (len(self.log), len(board.outcomes))

    def notes(self) -> list[str]:
        overflow = "Some failures were not shown to the rewriter, because its context is too short."
        notes = [self.log.summary()] * bool(self.log) + [overflow] * self._has_overflowed
        problem = self._problem
        is_unlabelled = problem.task.answer(problem.table[problem.rows[0]]) is None
        if is_unlabelled and self.log.count("holding a name or id from a row"):
            notes.append(
                "A rule may not name what a row's inputs name. If a column holds the right "
                "answers, name it as the label."
            )
        return notes

    def _gather(self, parent: Prompt) -> Steps[list[Winner]]:
        """The edits that won their races, best first."""
        winners: list[Winner] = []
        # The rewriter may be too expensive for what is left, and other edits not.
        with suppress(BudgetSpent):
            for _ in range(_WAVES):
                count, lessons = len(winners), (yield from self._affordable(parent, winners))
                for lesson, edits in zip(lessons, (yield from self._ask(lessons)), strict=True):
                    for edit in edits:
                        if effect := (yield from self._race(parent, edit, lesson.group)):
                            winners.append(Winner(edit, effect, lesson.group))
                            break
                    else:
                        self._rejected[lesson.fault] += [edit.new for edit in edits[:1] if edit.new]
                if len(winners) == count:
                    break
        return sorted(winners, key=lambda own: len(own.effect.broke) - len(own.effect.fixed))

    def _ask(self, lessons: Sequence[Lesson]) -> Steps[list[list[RuleEdit]]]:
        if not lessons:
            return []
        self._showings.update((own.fault, c.row) for own in lessons for c in own.question.wrong)
        replies = yield Rewrite(
            [own.message for own in lessons],
            [self._rng.getrandbits(31) for _ in lessons],
            rule_request.REPLY_TOKENS,
            _TEMPERATURE,
            rule_request.PREFILL,
        )
        return list(map(self._edits, [own.question for own in lessons], replies, strict=True))

    def _affordable(self, parent: Prompt, winners: Sequence[Winner]) -> Steps[list[Lesson]]:
        """The next batch, as far as it leaves enough to score the winners on every row."""
        problem, left = self._problem, (yield CheckBudget())
        tally, rows = Tally(problem, [parent]), len(self._board.rows)
        rule = _RULE_TOKENS * (1 if problem.model.info.shares_prefixes else rows)
        spare = left.tokens - tally.tokens(rows) - rule * len(winners)
        lessons: list[Lesson] = []
        for lesson in [] if self.log.is_spent else self._lessons(parent, winners):
            asking = problem.model.length(lesson.message)
            spare -= asking + tally.tokens(_GROUP_ROWS + _NEAR_ROWS) + rule / 2
            if spare < 0 or len(lessons) >= max(1, left.candidates - 1):
                break
            lessons.append(lesson)
        return lessons

    def _lessons(self, parent: Prompt, winners: Sequence[Winner]) -> list[Lesson]:
        """The largest groups that no winner has fixed. A large one may give several lessons."""
        rows, outcomes = self._board.rows, self._board.outcomes[parent]
        cases = [
            ShownRow(row, self._reply(parent, place), feedback_at(outcomes, place))
            for place, row in enumerate(rows)
        ]
        texts = [f"{self._text(case.row)} {case.feedback}" for case in cases]
        full = full_score(self._board.start)
        if 1 < outcomes.values.max() <= self._board.start.values.min():
            full = math.inf  # Every row has the same score, on a scale whose top is unknown.
        likeness = Likeness(texts)
        right = sorted({*range(len(rows))} - {*failing(outcomes, full)})
        groups = {}
        for fault, places in failure_groups(outcomes, full):
            own = {rows[place] for place in places}
            fixed = {row for won in winners if {*won.group} <= own for row in won.effect.fixed}
            groups[fault] = [place for place in places if rows[place] not in fixed]

        def freshness(fault: str, place: int) -> int:
            return max(0, _MOST_SHOWINGS - self._showings[fault, rows[place]])

        waiting = {f: [p for p in own if freshness(f, p)] for f, own in groups.items()}
        lessons: list[Lesson] = []
        while len(lessons) < self._batch and any(waiting.values()):
            fault = max(waiting, key=lambda f: sum(freshness(f, p) for p in waiting[f]))
            order = self._rng.sample(waiting[fault], len(waiting[fault]))
            first = max(order, key=lambda p: (freshness(fault, p), -outcomes.values[p]))
            others = (place for place in groups[fault] if place != first)
            group = [first, *likeness.nearest(texts[first], others)]
            wrong = group[:_WRONG_SHOWN]
            waiting[fault] = [place for place in waiting[fault] if place not in wrong]
            near = likeness.nearest(" ".join(texts[place] for place in wrong), right)
            question = Question(
                parent,
                [cases[place] for place in wrong],
                [cases[place] for place in near[:_RIGHT_SHOWN]],
                list(sections(parent)),
                self._rejected[fault][-3:],
            )
            if message := rule_request.message(self._problem, question):
                lessons.append(Lesson(fault, [rows[place] for place in group], question, message))
            else:
                self._has_overflowed = True
        return lessons

    def _edits(self, question: Question, reply: Reply) -> list[RuleEdit]:
        """The new edits that a reply may mean. The log is told what became of it."""
        parent, proposal = question.prompt, rule_request.read(reply)
        if isinstance(proposal, str):
            self.log.add(proposal, reply)
            return []
        if proposal.new and (flaw := self._check.flaw(proposal.new, question)):
            self.log.add(flaw, reply)
            return []
        meant = readings(proposal, parent, self._problem.task.labels)
        allowed = [edit for edit in meant if self._allows(parent, edit.applied(parent))]
        is_held = bool(proposal.new) and proposal.new in parent.text
        edits = [edit for edit in allowed if (parent, edit) not in self._tried and not is_held]
        self._tried.update((parent, edit) for edit in edits)
        fate = "new" if edits else "repeated" if allowed else self._obstacle(parent, proposal.new)
        self.log.add(fate, reply)
        return edits

    def _obstacle(self, parent: Prompt, rule: str) -> str:
        """Why no reading of a reply is allowed."""
        if not rule:
            return "removing no sentence that may go"
        problem, child = self._problem, RuleEdit("", rule).applied(parent)
        if not problem.task.layout.reads_back(child, problem.columns):
            return "holding a placeholder or special token"
        return "over the length limit" if problem.too_long(child) else "too long for the model"

    def _race(self, parent: Prompt, edit: RuleEdit, group: Sequence[int]) -> Steps[Effect | None]:
        """On the failures shown, then on more of their group and on rows that it might break."""
        board, child = self._board, edit.applied(parent)
        before = dict(zip(board.rows, board.outcomes[parent].values, strict=True))
        rows: list[int] = list(group[:_WRONG_SHOWN])
        changes = (yield from self._values(child, rows)) - [before[row] for row in rows]
        if changes.sum() <= 0:
            return None
        # The rule's own words show best where else it will apply.
        likeness = Likeness([self._text(row) for row in board.rows])
        fixed = map(self._text, _effect(rows, changes).fixed)
        near = [
            [board.rows[p] for p in likeness.nearest(text, range(len(board.rows)))]
            for text in (f"{edit.old} {edit.new}", " ".join(fixed))
        ]
        alike = list(dict.fromkeys(row for pair in zip(*near, strict=True) for row in pair))
        rows += [row for row in alike if row in group[_WRONG_SHOWN:]][: _GROUP_ROWS - len(rows)]
        lowest = min(0.0, *before.values())
        safe = [row for row in alike if row not in group and before[row] > lowest]
        rest = safe[_NEAR_ROWS:]
        rows += [*safe[:_NEAR_ROWS], *self._rng.sample(rest, min(len(rest), _OTHER_ROWS))]
        changes = (yield from self._values(child, rows)) - [before[row] for row in rows]
        if not self._earns(changes, _BREAKING_COST):
            return None
        if board.guard.lost(parent, child):
            [outcomes] = yield Score([child], board.rows)
            if not board.guard.is_clearly_better(board.outcomes[parent], outcomes, board.rows):
                return None
            rows, changes = board.rows, outcomes.values - board.outcomes[parent].values
        return _effect(rows, changes)

    def _combine(self, parent: Prompt, winners: Sequence[Winner]) -> Steps[None]:
        board, child = self._board, parent
        kept: list[Winner] = []
        left = yield CheckBudget()
        for winner in winners:
            grown = winner.edit.applied(child)
            fits = Tally(self._problem, [grown]).tokens(len(board.rows)) <= left.tokens or not kept
            if grown != child and fits and self._allows(child, grown):
                child = grown
                kept.append(winner)
        if child in board.outcomes:
            return
        for (old, new, _), effect, _ in kept:
            if new:
                replaces = self._rules[old].replaces if old in self._rules else old
                self._rules[new] = effect._replace(replaces=replaces)
        yield from self._finish(child)
        whole = _effect(board.rows, board.outcomes[child].values - board.outcomes[parent].values)
        added = [winner for winner in reversed(kept) if winner.edit.new]
        if len(kept) == 1:
            for text in (winner.edit.new for winner in added):
                self._rules[text] = whole._replace(replaces=self._rules[text].replaces)
            return
        unclaimed = {*whole.fixed} - {row for winner in kept for row in winner.effect.fixed}
        blamed = yield from self._blame(child, [own.edit.new for own in added], whole.broke)
        suspects = {
            edit.new: [
                *effect.fixed,
                *effect.broke,
                *[row for row in group if row in unclaimed][:_BLAME_ROWS],
                *blamed.get(edit.new, ()),
            ]
            for edit, effect, group in added
        }
        yield from self._shear(child, suspects)

    def _blame(
        self, prompt: Prompt, rules: Sequence[str], broken: Sequence[int]
    ) -> Steps[dict[str, list[int]]]:
        """The rows that only one rule's removal mends. Any edit sways the others, by chance."""
        if not (rules and (rows := broken[:_BLAME_ROWS])):
            return {}
        own, *others = yield Score([prompt, *(self._without(prompt, r) for r in rules)], rows)
        mended = np.array([other.values > own.values for other in others])
        mended &= mended.sum(axis=0) == 1
        return {rule: list(compress(rows, line)) for rule, line in zip(rules, mended, strict=True)}

    def _without(self, prompt: Prompt, rule: str) -> Prompt:
        without = RuleEdit(rule, self._rules[rule].replaces).applied(prompt)
        return without if self._allows(prompt, without) else prompt

    def _shear(self, prompt: Prompt, suspects: Mapping[str, Sequence[int]]) -> Steps[None]:
        """Score the prompt without each rule on the rows that the rule may sway.

        They are cut one at a time, so that of two rules which do the same work, one stays.
        """
        for text, own in suspects.items():
            rows, without = sorted({*own}), self._without(prompt, text)
            if not rows or without == prompt:
                continue
            kept, cut = yield Score([prompt, without], rows)
            changes = kept.values - cut.values
            if self._earns(changes, 1):
                self._rules[text] = _effect(rows, changes)._replace(
                    replaces=self._rules[text].replaces
                )
            else:
                prompt = without
        yield from self._finish(prompt)

    def _finish(self, prompt: Prompt) -> Steps[None]:
        board = self._board
        if prompt not in board.outcomes:
            [board.outcomes[prompt]] = yield Score([prompt], board.rows)
            board.note(board.rows, [board.outcomes[prompt]])
            if board.leader(0.0) == prompt:
                yield Announce(prompt, self._problem.task.score(board.outcomes[prompt]))

    def _earns(self, changes: Floats, breaking_cost: int) -> bool:
        net = (changes > 1e-9).sum() - breaking_cost * (changes < -1e-9).sum()
        return bool(changes.sum() > 0 and net > (len(self._board.rows) >= _MANY_ROWS))

    def _allows(self, parent: Prompt, child: Prompt) -> bool:
        problem = self._problem
        overgrows = problem.too_long(child) and problem.length(child) > problem.length(parent)
        return not overgrows and problem.allows(child) and self._board.guard.may_race(parent, child)

    def _values(self, prompt: Prompt, rows: Sequence[int]) -> Steps[Floats]:
        [outcomes] = yield Score([prompt], tuple(rows))
        values: Floats = outcomes.values
        return values

    def _reply(self, prompt: Prompt, place: int) -> str:
        own = self._board.outcomes[prompt]
        if own.predicted is not None and own.outputs[place] is not None:
            return self._problem.task.labels[own.predicted[place]]
        return str((own.outputs if own.replies is None else own.replies)[place] or "")

    def _text(self, row: int) -> str:
        return " ".join(self._problem.table[row][name] for name in self._problem.task.inputs)


def _effect(rows: Collection[int], changes: Iterable[float]) -> Effect:
    pairs = list(zip(rows, changes, strict=True))
    return Effect(
        tuple(row for row, change in pairs if change > 1e-9),
        tuple(row for row, change in pairs if change < -1e-9),
    )
