"""Carry out the requests that a method, or selection, yields."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from promptshear.errors import ContextOverflowError
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.refusals import Refusals
from promptshear.models.asking import RefusedError
from promptshear.models.base import (
    Attribute,
    Complete,
    Floats,
    LikelyWords,
    MeanState,
    Message,
    Query,
    Refusal,
    Reply,
    ScoreLabels,
)
from promptshear.models.matching import without_reasoning
from promptshear.prompts.template import Prompt, Span
from promptshear.search.problem import Problem
from promptshear.search.requests import (
    Announce,
    BudgetSpent,
    CheckBudget,
    Choose,
    Consult,
    FindWords,
    RankEdits,
    ReadStates,
    Request,
    Rewrite,
    Score,
    Steps,
)
from promptshear.tasks.base import Outcomes, Role

_RANK_SOFTENING = 300  # A word that many rows rank fairly high beats one that a single row tops.
_VERDICT_TOKENS = 8
_FIRST_WORD = re.compile(r"[\W_]*(?:answer\W+)?([a-z]+)")


class Driver:
    def __init__(
        self,
        problem: Problem,
        evaluator: Evaluator,
        usd_per_token: float,
        on_step: Callable[[Announce | None], None],
    ) -> None:
        self.seen = {problem.start.source}  # Prompts that no longer count as new candidates.
        self.refusals = Refusals(problem.start, problem.table, problem.rows)
        self._problem = problem
        self._evaluator = evaluator
        self._usd_per_token = usd_per_token
        self._on_step = on_step

    def drive[Result](self, steps: Steps[Result]) -> Result:
        """Raises `BudgetSpent` if the steps do not catch it."""
        try:
            request = next(steps)
            while True:
                try:
                    answer = self._answer(request)
                except BudgetSpent as spent:
                    request = steps.throw(spent)
                else:
                    self._on_step(request if isinstance(request, Announce) else None)
                    request = steps.send(answer)
        except StopIteration as end:
            return cast(Result, end.value)

    def _answer(self, request: Request) -> Any:
        match request:
            case Score():
                return self._score(request)
            case RankEdits():
                return self._rank(request)
            case FindWords():
                return self._find_words(request)
            case ReadStates():
                return self._read_states(request)
            case Rewrite():
                return self._rewrite(request)
            case Consult():
                return self._consult(request)
            case Choose():
                return self._choose(request)
            case CheckBudget():
                return self._evaluator.allowance(self._usd_per_token)
        return None

    def _score(self, request: Score) -> list[Outcomes]:
        task = request.task or self._problem.task
        prompts = self._within_candidate_budget(request.prompts)
        if request.prompts and (
            not prompts or (len(prompts) < len(request.prompts) and not request.partial)
        ):
            raise BudgetSpent
        while prompts:
            try:
                outcomes = self.refusals.measure(task, prompts, request.rows, self._evaluator.ask)
            except BudgetSpent:
                if not request.partial or len(prompts) == 1:
                    raise
                prompts = prompts[: len(prompts) // 2]
            else:
                self._count(prompts)
                return outcomes
        return []

    def _count(self, prompts: Sequence[Prompt]) -> None:
        new = {prompt.source for prompt in prompts} - self.seen
        self._evaluator.candidates += len(new)
        self.seen |= new

    def _within_candidate_budget(self, prompts: Sequence[Prompt]) -> Sequence[Prompt]:
        budget = self._evaluator.budget
        left = (
            budget.amount - self._evaluator.candidates if budget.unit == "candidates" else math.inf
        )
        new: set[str] = set()
        for count, prompt in enumerate(prompts):
            if prompt.source not in self.seen:
                new.add(prompt.source)
            if len(new) > left:
                return prompts[:count]
        return prompts

    def _rank(self, request: RankEdits) -> list[float]:
        task, table = self._problem.task, self._problem.table
        examples = tuple(task.layout.chat(request.prompt, table[row]) for row in request.rows)
        weights = tuple(map(tuple, request.weights.tolist()))
        question = Attribute(examples, task.labels, weights, request.signal)
        [values] = self._evaluator.ask("target", [Query(examples[0], question)])
        return list(cast(Floats, values)[: len(request.prompt.bare)].tolist())

    def _find_words(self, request: FindWords) -> tuple[str, ...]:
        layout, table = self._problem.task.layout, self._problem.table
        chats = [
            layout.chat(prompt, table[row]) for prompt in request.prompts for row in request.rows
        ]
        replies = self._evaluator.ask(
            "target", [Query(chat, LikelyWords(request.count)) for chat in chats]
        )
        votes: dict[str, float] = defaultdict(float)
        for reply in cast(list[Reply], replies):
            for rank, word in enumerate(reply.text.split()):
                votes[word] += 1 / (rank + _RANK_SOFTENING)
        return tuple(sorted(votes, key=lambda word: -votes[word])[: request.count])

    def _read_states(self, request: ReadStates) -> Floats:
        layout, table = self._problem.task.layout, self._problem.table
        chats = [layout.chat(prompt, table[row]) for prompt, row in request.cases]
        states = self._evaluator.ask("target", [Query(chat, MeanState((chat,))) for chat in chats])
        return np.array(states).reshape(len(chats), -1, self._evaluator.models["target"].info.width)

    def _rewrite(self, request: Rewrite) -> Sequence[Any]:
        queries = [
            Query(
                (Message("user", (Span(message, "row"),)),),
                Complete(
                    request.max_tokens,
                    request.stop,
                    request.temperature,
                    seed=seed,
                    prefill=request.prefill,
                ),
            )
            for message, seed in zip(request.messages, request.seeds, strict=True)
        ]
        replies = self._ask("rewriter", queries)
        return [Reply("") if isinstance(own, Refusal) else own for own in replies]

    def _consult(self, request: Consult) -> Sequence[Any]:
        if len(self._within_candidate_budget(request.prompts)) < len(request.prompts):
            raise BudgetSpent
        try:
            answers = self._ask(self._first_of(request.role), request.queries)
        except ContextOverflowError:
            if request.role == "target":
                raise
            return [Reply("")] * len(request.queries)
        self._count(request.prompts)
        return answers

    def _choose(self, request: Choose) -> list[dict[str, float]]:
        role, labels = self._first_of("judge", "rewriter"), request.labels
        info = self._evaluator.models[role].info
        spellings = (*labels, *map(str.capitalize, labels))
        question = Complete(_VERDICT_TOKENS) if info.billed else ScoreLabels(spellings)
        chats = [
            tuple(
                Message(by, (Span(text, "row"),))
                for by, text in request.turns(m, info.takes_system)
            )
            for m in request.messages
        ]
        try:
            answers = self._ask(role, [Query(chat, question) for chat in chats])
        except ContextOverflowError:
            answers = [Reply("")] * len(chats)

        def chances(answer: Any) -> Sequence[float]:
            if not isinstance(answer, Reply):
                return list(softmax(answer).reshape(2, -1).sum(axis=0).tolist())
            word = _FIRST_WORD.match(without_reasoning(answer.text).lower())
            stated = word[1] if word and not isinstance(answer, Refusal) else None
            return [float(label == stated) for label in labels]

        return [dict(zip(labels, chances(answer), strict=True)) for answer in answers]

    def _first_of(self, *roles: Role) -> Role:
        return next((role for role in roles if role in self._evaluator.models), "target")

    def _ask(self, role: Role, queries: Sequence[Query]) -> Sequence[Any]:
        try:
            return self._evaluator.ask(role, queries) if queries else []
        except RefusedError as error:
            return error.answers
