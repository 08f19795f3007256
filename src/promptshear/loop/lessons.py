"""Carry added rules and failures between a method, which knows rows by place, and its result."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from promptshear.prompts.template import Prompt
from promptshear.results.lessons import AddedRule, FailureGroup
from promptshear.results.result import Result
from promptshear.search.method import Effect, Method
from promptshear.search.rewriting.failures import failing, failure_groups, full_score
from promptshear.storage.spec import RowSplit


class Lessons(NamedTuple):
    rules: list[AddedRule]
    failures: FailureGroup | None


def earlier_rules(results: Sequence[Result], rows: RowSplit) -> dict[str, Effect]:
    places = {rows.numbers[place]: place for place in rows.search}
    return {
        rule.text: Effect(
            tuple(places[number] for number in rule.fixed),
            tuple(places[number] for number in rule.broke),
            rule.replaces or "",
        )
        for result in results
        for rule in result.rules
    }


def lessons(method: Method, best: Prompt, rows: RowSplit, refused: Collection[int]) -> Lessons:
    def numbers(places: Sequence[int]) -> list[int]:
        return sorted(rows.numbers[place] for place in places if place not in refused)

    rules = [
        AddedRule(
            text=text,
            replaces=own.replaces or None,
            fixed=numbers(own.fixed),
            broke=numbers(own.broke),
        )
        for text, own in method.rules.items()
        if text in best.text
    ]
    rules.sort(key=lambda rule: best.text.index(rule.text))
    if (outcomes := method.search_outcomes(best)) is None:
        return Lessons(rules, None)
    scored = method.scored_rows()
    kept = [index for index in range(len(outcomes)) if scored[index] not in refused]
    full = full_score(method.search_outcomes(method.problem.start) or outcomes)
    if not kept or not (groups := failure_groups(outcomes[kept], full)):
        return Lessons(rules, None)
    largest = next((group for group in groups if group.fault), groups[0])
    failures = FailureGroup(
        feedback=largest.fault,
        rows=numbers([scored[kept[place]] for place in largest.places]),
        failures=len(failing(outcomes[kept], full)),
        scored=len(kept),
    )
    return Lessons(rules, failures)
