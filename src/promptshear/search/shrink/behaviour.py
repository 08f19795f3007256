"""Whether an edited prompt behaves as the original does, beyond the original's own variation."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from promptshear.models.base import Complete, Query, Refusal, Reply, ScoreText
from promptshear.models.matching import without_reasoning
from promptshear.prompts.prefixes import common_prefix
from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.search.requests import Consult, Steps
from promptshear.search.shrink import questions
from promptshear.search.shrink.details import Details
from promptshear.search.shrink.findings import Outcome, Trial
from promptshear.search.shrink.inputs import Input
from promptshear.tasks.generation.metrics.same import is_structured, is_tool_call, plainly_differ
from promptshear.tasks.generation.task import Generation

Pairing = tuple[Prompt, Input]

_LOCAL_REPLY_TOKENS = 64  # Generating is the expensive part, and a reply's opening tells most.
_LABEL_TOKENS = 48
_NEAR_TIE = 1.5  # Nats. The original itself would give a field's other value one time in six.


class Bar(NamedTuple):
    """How large a difference counts as a change."""

    nats: float  # On a local model: the log-likelihood that the original's reply may lose...
    nats_per_token: float  # ...and how much more for each of its tokens.
    lead: int  # On a server: by how many the differing pairs of replies must outnumber the rest.
    checks_fields: bool  # Whether a local model also generates, to compare fields and details.

    def allows(self, nats: float | None, tokens: int) -> bool:
        return (nats or 0) <= self.nats + self.nats_per_token * tokens


REWORDED = Bar(1.0, 0.03, 2, checks_fields=False)
ALONE = Bar(1.5, 0.05, 2, checks_fields=False)
# Many edits together shift a reply's wording, and many inputs give chance more openings.
TOGETHER = Bar(2.0, 0.08, 3, checks_fields=True)
HELD_OUT = Bar(2.5, 0.1, 4, checks_fields=True)


class Behaviour:
    def __init__(self, problem: Problem, passages: Sequence[str]) -> None:
        self._problem = problem
        self.details = Details(passages)
        self.is_local = problem.can_ask(ScoreText)
        self.first_replies: dict[Input, Reply] = {}  # The original's.
        task = problem.task
        limit = task.decoding.max_tokens if isinstance(task, Generation) else _LABEL_TOKENS
        self.reply_tokens = min(limit, _LOCAL_REPLY_TOKENS) if self.is_local else limit

    def query(self, prompt: Prompt, own: Input, sample: int = 0) -> Query:
        """Each `sample` is a call of its own, even at temperature 0."""
        task = self._problem.task
        if self.is_local or not isinstance(task, Generation):
            return Query(
                task.layout.chat(prompt, own.row), Complete(self.reply_tokens, seed=sample)
            )
        chat, question = task.query(prompt, own.row, sample)
        assert isinstance(question, Complete)
        return Query(chat, question if question.temperature else replace(question, seed=sample))

    def replies(self, cases: Sequence[Pairing], sample: int = 0) -> Steps[list[Reply]]:
        """A refusal is read as an empty reply."""
        queries = [self.query(prompt, own, sample) for prompt, own in cases]
        answers = yield Consult("target", queries, [prompt for prompt, _ in cases])
        return [
            Reply("" if isinstance(own, Refusal) else without_reasoning(own.text).strip(), own[1])
            for own in answers
        ]

    def originals(self, inputs: Sequence[Input], sample: int = 0) -> Steps[list[Reply]]:
        replies = yield from self.replies([(self._problem.start, own) for own in inputs], sample)
        if not sample:
            self.first_replies |= zip(inputs, replies, strict=True)
        return replies

    def trials(self, cases: Sequence[Pairing], bar: Bar) -> Steps[list[Trial]]:
        """An input that the original gives no reply to shows nothing."""
        befores = yield from self.originals([own for _, own in cases])
        trials = [trial_of(own, old) for (_, own), old in zip(cases, befores, strict=True)]
        usable = [place for place, old in enumerate(befores) if old.text]
        compare = self._by_likelihood if self.is_local else self._by_sampling
        yield from compare([cases[i] for i in usable], [trials[i] for i in usable], bar)
        return trials

    def agree(
        self, inputs: Sequence[Input], ones: Sequence[Reply], others: Sequence[Reply]
    ) -> Steps[list[bool]]:
        """Identical replies and differing fields need no judge."""
        found = [one.text == other.text for one, other in zip(ones, others, strict=True)]
        open_ = [
            i for i, same in enumerate(found) if not (same or plainly_differ(ones[i], others[i]))
        ]
        asked = [(inputs[i].text, ones[i].text, others[i].text) for i in open_]
        for place, verdict in zip(open_, (yield from questions.alike(asked)), strict=True):
            found[place] = verdict
        return found

    def losses(self, cases: Sequence[tuple[Prompt, Input, Reply]]) -> Steps[list[float]]:
        """The log-likelihood that each reply loses when its prompt takes the original's place."""
        olds = yield from self._nats([(self._problem.start, *case[1:]) for case in cases])
        news = yield from self._nats(cases)
        return [old - new for old, new in zip(olds, news, strict=True)]

    def length(self, reply: Reply) -> int:
        return self._problem.model.length(reply.text)

    def _by_sampling(self, cases: list[Pairing], trials: list[Trial], bar: Bar) -> Steps[None]:
        """A difference may be chance, so both prompts are asked again until one view leads."""
        leads = dict.fromkeys(range(len(cases)), 0)
        changed = []
        for sample in range(bar.lead + 2):
            inputs = [cases[place][1] for place in leads]
            olds = yield from self.originals(inputs, sample)
            news = yield from self.replies([cases[place] for place in leads], sample)
            agreed = yield from self.agree(inputs, olds, news)
            for place, old, new, same in zip(list(leads), olds, news, agreed, strict=True):
                leads[place] += -1 if same else 1
                trials[place].before, trials[place].after = old.text, new.text
                if leads[place] < 0:
                    trials[place].outcome = "same"
                changed += [place] * (leads[place] == bar.lead)
                if not 0 <= leads[place] < bar.lead:
                    del leads[place]
        # Where the original does not agree with itself either, the input shows nothing.
        inputs = [cases[place][1] for place in changed]
        again = yield from self.originals(inputs, 1)
        steady = yield from self.agree(inputs, [self.first_replies[i] for i in inputs], again)
        for place, is_steady in zip(changed, steady, strict=True):
            trials[place].outcome = "changed" if is_steady else "unclear"

    def _by_likelihood(self, cases: list[Pairing], trials: list[Trial], bar: Bar) -> Steps[None]:
        befores = [self.first_replies[own] for _, own in cases]
        start, model = self._problem.start, self._problem.model
        generated = [
            place
            for place, old in enumerate(befores)
            if is_tool_call(old.text)
            or (bar.checks_fields and (model.info.tools or is_structured(old.text)))
        ]
        afters = yield from self.replies([cases[place] for place in generated])
        differing = {}
        for place, new in zip(generated, afters, strict=True):
            trials[place].after = new.text
            if plainly_differ(befores[place], new):
                differing[place] = _up_to_difference(befores[place].text, new.text)
        scored = [place for place, own in enumerate(trials) if own.after != own.before]
        losses = yield from self.losses([(*cases[i], befores[i]) for i in scored])
        for place, loss in zip(scored, losses, strict=True):
            trials[place].nats = round(loss, 2)
        # A field that differs is a change, unless the original all but gave that value itself.
        ties = {place: pair for place, pair in differing.items() if plainly_differ(*pair)}
        both = yield from self._nats([(start, cases[i][1], own) for i in ties for own in ties[i]])
        margins = dict(
            zip(ties, (a - b for a, b in zip(both[::2], both[1::2], strict=True)), strict=True)
        )
        for place, trial in enumerate(trials):
            holds = bar.allows(trial.nats, model.length(trial.before))
            flipped = place in differing and margins.get(place, _NEAR_TIE) >= _NEAR_TIE
            trial.outcome = "same" if holds and not flipped else "changed"
        if bar.checks_fields:
            yield from self._check_details(cases, trials)

    def _check_details(self, cases: list[Pairing], trials: list[Trial]) -> Steps[None]:
        """A loss that many cuts are allowed can hide a rule that is no longer obeyed."""
        doubted = [
            (case, trial)
            for case, trial in zip(cases, trials, strict=True)
            if trial.outcome == "same" and self.details.dropped(trial.before)
            if not ALONE.allows(trial.nats, self._problem.model.length(trial.before))
        ]
        news = yield from self.replies([case for case, _ in doubted])
        dropped = []
        for (_, trial), new in zip(doubted, news, strict=True):
            trial.after = new.text
            dropped += [(text, trial) for text in self.details.dropped(trial.before, new.text)]
        # A model also gives details where no rule calls for them, and is free to stop.
        verdicts = yield from questions.may_concern([(text, own.input) for text, own in dropped])
        for _, trial in compress(dropped, verdicts):
            trial.outcome = "changed"

    def _nats(self, cases: Sequence[tuple[Prompt, Input, Reply]]) -> Steps[list[float]]:
        """Each reply's log-likelihood. Only one that finished is scored with its end token."""
        layout = self._problem.task.layout
        queries = [
            Query(
                layout.chat(prompt, own.row),
                ScoreText(text) if finished else ScoreText(text[:-1], text[-1:]),
            )
            for prompt, own, (text, finished, _) in cases
        ]
        means = yield Consult("target", queries, [prompt for prompt, *_ in cases])
        counts = [self.length(reply) + reply.finished for *_, reply in cases]
        return [float(mean[0]) * count for mean, count in zip(means, counts, strict=True)]


def trial_of(
    own: Input, old: Reply, new: Reply | None = None, outcome: Outcome = "unclear"
) -> Trial:
    after = new.text if new else None
    return Trial(
        input=own.text, model_written=own.is_written, outcome=outcome, before=old.text, after=after
    )


def _up_to_difference(one: str, other: str) -> tuple[Reply, Reply]:
    """Both texts, to the end of the first word in which they differ."""
    shared = len(common_prefix([one, other]))
    old, new = (t[:shared] + re.split(r"(?<=\S)\s", t[shared:])[0] for t in (one, other))
    return Reply(old, finished=False), Reply(new, finished=False)
