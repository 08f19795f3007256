"""Find which passages a prompt can do without. Whenever evidence is lacking, a passage stays.

A search uses `Proof.attempt` as steps, and then reads `edits`, `prompt` and `findings`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress

from promptshear.prompts.outline import Outline
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import word_count
from promptshear.search.problem import Problem
from promptshear.search.requests import CheckBudget, Steps
from promptshear.search.shrink import questions, rewording
from promptshear.search.shrink.behaviour import ALONE, REWORDED, TOGETHER, Bar, Behaviour
from promptshear.search.shrink.findings import Finding, Status, Trial
from promptshear.search.shrink.inputs import Input, Inputs
from promptshear.search.shrink.triage import JUDGED_VITAL, Triage

_SPECIFIC_INPUTS = 4
_LEAST_CONFIRMED = 3  # Inputs that the judge says a passage concerns, before it may go.
_LEAST_MEASURED = 2  # Or inputs whose replies are seen to depend on what it says.
_SERVER_ROWS, _LOCAL_ROWS = 6, 16  # Of the log, for each group. Local ones share the prompt.
_LOCAL_REWORDINGS = 3  # Of each passage. A batch of them takes little longer than one.
_LEAST_GROUP, _MOST_GROUP = 4, 32
MOST_BISECTIONS = 3  # For one group. After that, half of it is put back at a time.


class Proof:
    def __init__(self, problem: Problem, seed: int, rewords: bool) -> None:
        self.outline = Outline(problem.start)
        self.triage = Triage(self.outline)
        self.behaviour = Behaviour(problem, [passage.text for passage in self.outline.passages])
        self.inputs = Inputs(problem, seed, "".join(p.text for p in self.outline.passages[:1]))
        self.edits: dict[int, str] = {}  # Those that hold together, in the order of their proof.
        self.own: dict[int, list[Input]] = {}  # The inputs for each passage.
        self.findings: list[Finding] = self.triage.findings()
        self._problem = problem
        self._rewords = rewords
        # Most rules show on their first input. A local model gains by larger batches.
        self._first_inputs = 2 if self.behaviour.is_local else 1
        self._tried: set[int] = set(self.triage.protected)
        self._trials: dict[int, dict[Input, Trial]] = {}  # Of each passage's removal by itself.
        self._witnesses: dict[int, Input] = {}  # An input that shows a passage to be needed.
        self._covers: set[int] = set()  # These stay, because another passage went in their favour.

    @property
    def prompt(self) -> Prompt:
        return self.outline.edited(self.edits) if self.edits else self._problem.start

    @property
    def passage_tokens(self) -> float:
        """About what it costs to test one passage."""
        problem, reply = self._problem, self.behaviour.reply_tokens
        if self.behaviour.is_local:
            return problem.length(problem.start) + 16 * (reply + 30) + 200
        return 8 * problem.costs.row_tokens + 2000

    def attempt(self, numbers: Collection[int]) -> Steps[None]:
        """Try to do without these passages. The budget may end it at any step, and `edits` hold."""
        passages, repeats = self.outline.passages, self.triage.repeats
        new = sorted(set(numbers) - self._tried, key=lambda n: (-len(passages[n].text), n))
        self._tried.update(new)
        copies = [number for number in new if number in repeats]
        yield from self._settle(dict.fromkeys(copies, ""), "It repeats another passage.")
        others = [number for number in new if number not in repeats]
        kinds = dict(zip(others, (yield from self.triage.kinds(others)), strict=True))
        for number in (n for n in others if kinds[n] == "safety"):
            self.triage.protected[number] = JUDGED_VITAL
            self._note(number, "protected", JUDGED_VITAL)
        for kind, test in (("general", self._test_general), ("specific", self._test_specific)):
            waiting = [number for number in others if kinds[number] == kind]
            while waiting:
                affordable = (yield CheckBudget()).tokens / self.passage_tokens
                size = int(max(_LEAST_GROUP, min(affordable, _MOST_GROUP)))
                yield from test(waiting[:size])
                waiting = waiting[size:]

    def repair(self, inputs: Sequence[Input]) -> Steps[None]:
        """Put back edits until the replies to these inputs hold."""
        for own in inputs:
            while self.edits:
                [trial] = yield from self.behaviour.trials([(self.prompt, own)], TOGETHER)
                if trial.outcome != "changed":
                    break
                self._put_back((yield from self.culprit(self.edits, own)), trial)
                self.edits = self._coherent(self.edits)

    def restore(self, numbers: Sequence[int], reason: str, trials: Sequence[Trial] = ()) -> None:
        for number in numbers:
            del self.edits[number]
            status: Status = "needed" if trials or self.is_needed(number) else "untested"
            self._note(number, status, reason, trials)
        self.edits = self._coherent(self.edits)

    def first_to_fail(
        self, edits: dict[int, str], holds: Callable[[Prompt], Steps[bool]]
    ) -> Steps[int]:
        """By bisection, the first edit with which the prompt no longer holds."""
        order, low, high = list(edits.items()), 0, len(edits)
        while high - low > 1:
            middle = (low + high) // 2
            is_sound = yield from holds(self.outline.edited(dict(order[:middle])))
            low, high = (middle, high) if is_sound else (low, middle)
        return order[high - 1][0]

    def culprit(self, edits: dict[int, str], own: Input) -> Steps[int]:
        """The first edit with which the reply to this input changes."""

        def holds(prompt: Prompt) -> Steps[bool]:
            [trial] = yield from self.behaviour.trials([(prompt, own)], TOGETHER._replace(lead=2))
            return trial.outcome == "same"

        return (yield from self.first_to_fail(edits, holds))

    def is_needed(self, number: int) -> bool:
        """Whether a reply was seen to change with this passage alone taken out."""
        return number in self._witnesses

    def alone(self, *numbers: int) -> Prompt:
        """The original without these passages and their repeats."""
        copies = [copy for copy, first in self.triage.repeats.items() if first in numbers]
        return self.outline.edited(dict.fromkeys([*numbers, *copies], ""))

    def show_replies(self) -> Steps[None]:
        """Generate the replies that likelihood made needless, for the reader of the report."""
        shown = [(n, own) for n, own in self._witnesses.items() if self._trials.get(n, {}).get(own)]
        waiting = [(n, own) for n, own in shown if self._trials[n][own].after is None]
        each = self._problem.length(self._problem.start) + 2 * self.behaviour.reply_tokens
        waiting = waiting[: int(min((yield CheckBudget()).tokens / each, len(waiting)))]
        replies = yield from self.behaviour.replies([(self.alone(n), own) for n, own in waiting])
        for (number, own), reply in zip(waiting, replies, strict=True):
            self._trials[number][own].after = reply.text

    def _test_general(self, numbers: list[int]) -> Steps[None]:
        """Every row exercises these. Inputs of their own guard against a mistake in that."""
        numbers = yield from self._find_inputs(numbers, self._first_inputs)
        if self.behaviour.is_local:  # Among many cuts, a small rule's effect would be lost.
            numbers = yield from self._screen(numbers, self._first_inputs)
        reason = "It states no condition, fact or rule, and behaviour held without it."
        yield from self._settle(dict.fromkeys(numbers, ""), reason)

    def _test_specific(self, numbers: list[int]) -> Steps[None]:
        numbers = yield from self._find_inputs(numbers, _SPECIFIC_INPUTS)
        idle = yield from self._screen(numbers, self._first_inputs)
        covered = yield from self._covered(idle)
        rest = [n for n in idle if n not in covered and n not in self._covers]
        rest = yield from self._screen((yield from self._confirm(rest)), None)
        edits = dict.fromkeys([*covered, *(yield from self._needless(rest))], "")
        needed = [number for number in numbers if number in self._witnesses]
        reason = "Behaviour held without it, on inputs that exercise it."
        if self.behaviour.is_local:  # There, the budget is most likely to end while rewording.
            yield from self._settle(edits, reason, needed)
            edits = {}
        yield from self._settle(edits | (yield from self._reworded(needed)), reason)

    def _find_inputs(self, numbers: list[int], count: int) -> Steps[list[int]]:
        """Gives the passages that got some. Those that got too few are asked for once more."""
        self.own |= {number: [] for number in numbers}
        # On a server, spares to choose from take no further call.
        asked = count if self.behaviour.is_local else _SPECIFIC_INPUTS
        for draw in range(2):
            short = [number for number in numbers if len(self.own[number]) <= count // 2]
            texts = [self.triage.in_context(number) for number in short]
            written = yield from self.inputs.write(texts, asked, draw)
            for number, inputs in zip(short, written, strict=True):
                self.own[number] = [*self.own[number], *inputs][:count]
        for number in numbers:
            if own := self.own[number]:
                logged = self.inputs.nearest(self.outline.passages[number].text)
                self.own[number] = [*own[:2], *logged, *own[2:]][:_SPECIFIC_INPUTS]
            else:
                self._note(number, "untested", "The rewriter wrote no usable input for it.")
        return [number for number in numbers if self.own[number]]

    def _screen(self, numbers: list[int], count: int | None) -> Steps[list[int]]:
        """Take each out by itself, on its first inputs. Gives those that were not missed."""
        found = yield from self._each({n: self.alone(n) for n in numbers}, ALONE, count)
        self._trials |= found
        for number, trials in found.items():
            if changed := [own for own, trial in trials.items() if trial.outcome == "changed"]:
                witness = max(changed, key=lambda own: trials[own].nats or 0)
                self._witnesses[number] = witness
                self._note(number, "needed", "The reply changes without it.", [trials[witness]])
        return [number for number in numbers if number not in self._witnesses]

    def _covered(self, numbers: list[int]) -> Steps[list[int]]:
        """Those that another passage says too, where replies change once both are out."""
        pairs: dict[int, int] = {}
        for number in numbers:
            taken = {*self.edits, *pairs, *self.triage.repeats}
            cover = self.triage.cover(number, taken)
            if cover is not None and number not in {*self._covers, *pairs.values()}:
                pairs[number] = cover
        texts = [(self.triage.in_context(a), self.triage.in_context(b)) for a, b in pairs.items()]
        verdicts = yield from questions.equivalent(texts)
        both = {
            number: self.alone(number, pairs[number])
            for number, verdict in zip(pairs, verdicts, strict=True)
            if verdict
        }
        covered = []
        for number, trials in (yield from self._each(both, ALONE, _LEAST_CONFIRMED)).items():
            changed = [trial for trial in trials.values() if trial.outcome == "changed"]
            if len(changed) >= _LEAST_MEASURED:
                covered.append(number)
                self._covers.add(pairs[number])
                if pairs[number] not in self.triage.protected:
                    reason = "The reply changes without both it and a passage that says the same."
                    self._note(pairs[number], "needed", reason, changed[:1])
        return covered

    def _confirm(self, numbers: list[int]) -> Steps[list[int]]:
        """Keep the inputs that concern their passage. Gives the passages that have enough."""
        text, is_rule = self.triage.in_context, self.triage.is_rule
        # A rule stays anyway. Its inputs only show whether it is needed, or ignored.
        least = {n: _LEAST_MEASURED if is_rule(n) else _LEAST_CONFIRMED for n in numbers}
        confirmed: dict[int, list[Input]] = {number: [] for number in numbers}
        cases = [(n, own) for n in numbers for own in self.own[n][: least[n]]]
        for _ in range(2):  # A passage that falls one short gets one more input.
            verdicts = yield from questions.concern([(text(n), own.text) for n, own in cases])
            for number, own in compress(cases, verdicts):
                confirmed[number].append(own)
            short = [n for n in numbers if len(confirmed[n]) == least[n] - 1]
            cases = [(n, own) for n in short for own in self.own[n][least[n] :][:1]]
        self.own |= confirmed
        for number in numbers:
            if len(self.own[number]) < least[number]:
                tried = list(self._trials[number].values())
                self._note(number, "untested", "Too few inputs were shown to exercise it.", tried)
        return [number for number in numbers if len(self.own[number]) == least[number]]

    def _needless(self, numbers: list[int]) -> Steps[list[int]]:
        """Those that the model obeys unasked. It also finds those that the original ignores."""
        cases = [(n, trial) for n in numbers for trial in self._trials[n].values() if trial.before]
        text = self.triage.in_context
        obeyed = yield from questions.followed([(text(n), t.input, t.before) for n, t in cases])
        needless = []
        for number in numbers:
            own = [(t, v) for (n, t), v in zip(cases, obeyed, strict=True) if n == number]
            broken = [trial for trial, verdict in own if verdict is False]
            held = [trial for trial, verdict in own if verdict and trial.outcome == "same"]
            tried = list(self._trials[number].values())
            if len(broken) >= _LEAST_MEASURED and not held:
                self._note(number, "ignored", "The judge says the original breaks it.", broken)
            elif self.triage.is_rule(number):
                reason = "It words a rule, and a few inputs cannot show that it is never needed."
                self._note(number, "untested", reason, tried)
            elif len(held) < len(tried):
                self._note(
                    number, "untested", "It was not seen to be obeyed on every input.", tried
                )
            else:
                needless.append(number)
        # A model may obey unasked on some inputs only, so these must hold on as many again.
        more = yield from self.inputs.write([text(n) for n in needless], _SPECIFIC_INPUTS, draw=2)
        earlier = {number: self.own[number] for number in needless}
        self.own |= zip(needless, more, strict=True)
        needless = yield from self._confirm(needless)
        self.own |= {number: inputs + self.own[number] for number, inputs in earlier.items()}
        return needless

    def _reworded(self, numbers: list[int]) -> Steps[dict[int, str]]:
        passages = self.outline.passages
        numbers = [
            number
            for number in numbers
            if self._rewords and word_count(passages[number].text) >= rewording.LEAST_WORDS
            if len(self.own[number]) >= _LEAST_MEASURED
            if not passages[number].is_example and number not in self._covers
            if number not in self.triage.repeats.values()
        ]
        draws = _LOCAL_REWORDINGS if self.behaviour.is_local else 1
        texts = yield from rewording.shorter([passages[number].text for number in numbers], draws)
        edits = {number: text for number, text in zip(numbers, texts, strict=True) if text}
        if not self.behaviour.is_local:
            return edits
        prompts = {number: self.outline.edited({number: text}) for number, text in edits.items()}
        found = yield from self._each(prompts, REWORDED)
        return {n: edits[n] for n in edits if all(t.outcome == "same" for t in found[n].values())}

    def _settle(
        self, edits: dict[int, str], reason: str, needed: Sequence[int] = ()
    ) -> Steps[None]:
        """Test the edits on top of those already made, and put back what any change is due to."""
        if not (edits or (needed and self.edits)):
            return
        # Each edit's first inputs go first, so that one which fails is asked no more.
        firsts = [own for number in edits for own in self.own.get(number, ())[: self._first_inputs]]
        waiting, trials, bisections = list(dict.fromkeys(firsts)), dict[Input, Trial](), 0
        while whole := self._coherent(self.edits | edits):
            edits = {number: text for number, text in edits.items() if number in whole}
            prompt = self.outline.edited(whole)
            found = yield from self.behaviour.trials([(prompt, own) for own in waiting], TOGETHER)
            trials |= zip(waiting, found, strict=True)
            # Putting text back only nears the original, so what held is not asked again.
            waiting = [own for own in waiting if trials[own].outcome == "changed"]
            blamed = {
                number: trials[own]
                for number in edits
                for own in self.own.get(number, ())
                if own in trials and trials[own].outcome != "same"
            }
            if waiting and not blamed:
                bisections += 1
                culprits = list(edits)[len(edits) // 2 :]
                if bisections <= MOST_BISECTIONS or not edits:
                    culprits = [(yield from self.culprit(whole, waiting[0]))]
                blamed = dict.fromkeys(culprits, trials[waiting[0]])
            if not blamed:
                waiting = [own for own in self._inputs_for(edits, needed) if own not in trials]
                if not waiting:
                    break
            for number, trial in blamed.items():
                self._put_back(number, trial)
                edits.pop(number, None)
        for number in self.edits.keys() - whole.keys():
            self._put_back(number, None)
        self.edits = whole
        for number in (number for number in edits if number in whole):
            tried = [trials[own] for own in self.own.get(number) or self.inputs.logged[:2]]
            if text := edits[number]:
                self._note(number, "reworded", "Behaviour held with the shorter text.", tried, text)
            else:
                self._note(number, "removed", reason, tried)

    def _inputs_for(self, edits: Collection[int], needed: Sequence[int]) -> list[Input]:
        """The edits' own, those of the passages that may lean on them, and rows of the log."""
        near = [other for number in edits for other in self.triage.related(number)]
        inputs = [own for number in edits for own in self.own.get(number, ())]
        inputs += [self._witnesses[n] for n in (*needed, *near) if n in self._witnesses]
        if self.behaviour.is_local:  # Any cut can tip a rule that a small model only just obeys.
            inputs += [own for number in needed for own in self.own[number]]
        inputs += [own for n in near if n in self.edits for own in self.own.get(n, ())[:1]]
        rows = self.inputs.logged[: _LOCAL_ROWS if self.behaviour.is_local else _SERVER_ROWS]
        return list(dict.fromkeys([*inputs, *rows]))

    def _coherent(self, edits: dict[int, str]) -> dict[int, str]:
        """Without the cuts that would leave a sentence dangling, or no prompt at all."""
        while edits:
            stay = [number for number in edits if self.outline.leaves_dangling(number, edits)]
            if not stay:
                prompt, problem = self.outline.edited(edits), self._problem
                if prompt.bare.strip() and problem.task.layout.reads_back(prompt, problem.columns):
                    break
                stay = list(edits)[-1:]
            for number in stay:
                self._note(number, "untested", "What stays would be incomplete without it.")
            edits = {number: text for number, text in edits.items() if number not in stay}
        return edits

    def _put_back(self, number: int, trial: Trial | None) -> None:
        self.edits.pop(number, None)
        if witness := self._witnesses.get(number):
            reason = "The reply changes without it, and a shorter wording failed too."
            self._note(number, "needed", reason, [self._trials[number][witness]])
        elif trial and trial.outcome == "changed":
            self._note(number, "needed", "The reply changes if it goes with other cuts.", [trial])
        elif trial:
            self._note(number, "untested", "The replies varied too much to tell.", [trial])

    def _each(
        self, prompts: Mapping[int, Prompt], bar: Bar, count: int | None = None
    ) -> Steps[dict[int, dict[Input, Trial]]]:
        """Each passage's prompt on its own first inputs, all in one batch."""
        cases = [(number, own) for number in prompts for own in self.own[number][:count]]
        trials = iter((yield from self.behaviour.trials([(prompts[n], i) for n, i in cases], bar)))
        return {n: {own: next(trials) for own in self.own[n][:count]} for n in prompts}

    def _note(
        self,
        number: int,
        status: Status,
        reason: str,
        trials: Sequence[Trial] = (),
        reworded: str | None = None,
    ) -> None:
        found = {"status": status, "reason": reason, "trials": [*trials], "reworded": reworded}
        self.findings[number] = self.findings[number].model_copy(update=found)
