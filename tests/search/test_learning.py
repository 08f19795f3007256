"""Rules learnt from failures, with a scripted target and rewriter."""

import json
import random
import re
from contextlib import closing

import numpy as np
import pytest

import promptshear
from promptshear.cli.summary import show_result
from promptshear.models.base import Reply
from promptshear.prompts.program_texts import as_prompt
from promptshear.prompts.template import Part, Prompt
from promptshear.search.auto.method import Auto, AutoSettings
from promptshear.search.auto.rule_edits import RuleEdit, readings
from promptshear.search.requests import Allowance, CheckBudget, Rewrite, Score
from promptshear.search.rewriting import rule_request
from promptshear.search.rewriting.failures import failure_groups
from promptshear.search.rewriting.rule_request import Proposal, Question, RuleCheck, ShownRow
from promptshear.storage.store import Store
from promptshear.tasks.base import Layout, Outcomes
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.text_match import ExactMatch
from promptshear.tasks.generation.task import Generation
from tests.fake_server import fake_server
from tests.jobs import Stopper, findings, on, spelt, write_csv
from tests.search import scripted

TEAMS = {"refund": "billing", "parcel": "shipping", "login": "account", "hello": "account"}
TICKETS = [
    {"text": f"{word} {spelt(4 * n + place)} please", "label": team}
    for n in range(10)
    for place, (word, team) in enumerate(TEAMS.items())
]
START = "Route the ticket."
REFUND, PARCEL = "Send refund tickets to billing.", "Send parcel tickets to shipping."
TASK = Generation(
    ("text",),
    "label",
    "exact",
    ExactMatch(),
    Decoding(max_tokens=8),
    Layout(Prompt.parse("{text}", ["text"])),
)


def route(prompt, text):
    """The first rule that applies decides."""
    rules = re.findall(r"Send (?:all )?(\w+) tickets to (\w+)", prompt)
    return next((team for word, team in rules if word in text.split()), "account")


def reply(new="none", old="none"):
    return f"Diagnosis: It lacks a rule.\nOld rule: {old}\nNew rule: {new}"


def teacher(message):
    wrong = message.partition("wrong:")[2].split()
    return reply(REFUND if wrong[1] == "refund" else PARCEL)


def search(start, rewriter, target=lambda chat: route(chat[0].text, chat[-1].text), table=TICKETS):
    """The method after its search, its winner and its requests."""
    start = start if isinstance(start, Prompt) else Prompt.parse(start, [])
    problem = scripted.problem(
        start=start, task=TASK, table=table, rows=range(len(table)), is_chat=True,
        written_by_user=True, may_demonstrate=False,
    )  # fmt: skip
    method = Auto(problem, AutoSettings(stale_rounds=3), random.Random(0))

    def with_budget(steps, answer=None):
        while True:
            try:
                request = steps.send(answer)
            except StopIteration:
                return
            answer = Allowance(1e9, 1e9) if request == CheckBudget() else (yield request)

    _, requests = scripted.drive(
        with_budget(method.search()),
        problem,
        lambda message, _: rewriter(message),
        lambda query: Reply(target(query.chat)),
    )
    return method, method.finalists()[0], requests


def rows_with(word):
    return {place for place, row in enumerate(TICKETS) if row["text"].startswith(word)}


def test_rules_are_raced_on_their_own_rows_combined_and_credited():
    method, best, requests = search(START, teacher)
    assert best.text in (f"{START} {REFUND} {PARCEL}", f"{START} {PARCEL} {REFUND}")
    assert (set(method.rules[REFUND].fixed), method.rules[REFUND].broke) == (
        rows_with("refund"),
        (),
    )
    asked = next(r for r in requests if isinstance(r, Rewrite))
    right, _, wrong = asked.messages[0].partition("wrong:")
    assert START in right and right.count("Right answer: account") == 3
    assert wrong.count("The model answered: account\nFeedback: The reply should be exactly") == 4
    first = requests[requests.index(asked) + 1]
    assert all(TICKETS[row]["text"] in wrong for row in first.rows)
    assert [r.prompts for r in requests if isinstance(r, Score) and len(r.rows) == 40][1] == [best]


def test_a_rule_that_breaks_other_rows_loses_and_the_rewriter_is_told():
    broad = "Send please tickets to billing."
    _, best, requests = search(START, lambda _: reply(broad))
    assert best.text == START
    assert not any(
        broad in prompt.text
        for r in requests
        if isinstance(r, Score) and len(r.rows) == 40
        for prompt in r.prompts
    )
    last = [r for r in requests if isinstance(r, Rewrite)][-1]
    assert f"tried and failed:\n- {broad}" in last.messages[0]


def test_of_two_rules_that_do_the_same_work_one_is_cut():
    twins = iter([REFUND, REFUND.replace("Send", "Send all")] * 99)
    table = [row for row in TICKETS if row["label"] != "shipping"]
    method, best, _ = search(START, lambda _: reply(next(twins)), table=table)
    assert len(method.rules) == 2 and best.text.count("refund") == 1


@pytest.mark.parametrize(
    ("old", "rows", "is_corrected"),
    [
        ("Send refund tickets to shipping.", 40, True),
        ("Send refund tickets to shipping.", 16, False),  # Four rows prove too little.
        ("Send refund tickets to shipping, by law.", 40, False),
    ],
)
def test_correcting_a_users_sentence_needs_proof(old, rows, is_corrected):
    start = f"{old} {START}"
    method, best, _ = search(start, lambda _: reply(REFUND, old), table=TICKETS[:rows])
    assert best.text == (f"{REFUND} {START}" if is_corrected else start)
    assert [own.replaces for own in method.rules.values()] == [old] * is_corrected


@pytest.mark.parametrize("section", ["", "\nSection: **assistant's notes**", "\nSection: system"])
def test_a_rule_goes_in_the_text_where_it_works(section):
    start = Prompt.of(
        [Part("developer", "turn"), Part("Look it up."), Part("system", "turn"), Part(START)]
    )
    _, best, _ = search(
        start, lambda _: reply(REFUND) + section, lambda c: route(c[1].text, c[-1].text)
    )
    assert [own.text for _, own in best.turns()] == ["Look it up.", f"{START} {REFUND}"]


@pytest.mark.parametrize(
    "source",
    ["", "{text}", "Rate it.\n\nText: {text}\nLabel:", "{text}\n\nRate it.", "- One.\n- Two",
     "<keep>Be brief.</keep>",
     '[{"role": "system", "content": "Rate it."}, {"role": "user", "content": "{text}"}]'],
)  # fmt: skip
def test_cutting_added_rules_in_any_order_restores_the_prompt(source):
    start = Prompt.parse(source, ["text"])
    grown = RuleEdit("", PARCEL).applied(RuleEdit("", REFUND).applied(start))
    assert REFUND in grown.text and PARCEL in grown.text
    for first, second in ((REFUND, PARCEL), (PARCEL, REFUND)):
        assert RuleEdit(second, "").applied(RuleEdit(first, "").applied(grown)) == start


def test_an_unlike_sentence_is_no_correction_and_frozen_text_is_never_one():
    prompt = Prompt.parse(f"Promise nothing at all. <keep>{PARCEL}</keep>", [])
    for old in ("Promise nothing at all.", PARCEL):
        assert readings(Proposal("", old, REFUND), prompt, ()) == [RuleEdit("", REFUND)]


@pytest.mark.parametrize(
    "text",
    [
        reply(REFUND),
        f"Sure!\n\n**Diagnosis:** None fit.\n\n**Old rule:** N/A\n\n**New rule:** *{REFUND}*\nBye",
        f'1. Diagnosis: x\n2. Old Rule: None (adding)\n3. New Rule:\n- "{REFUND}"',
        f"### Diagnosis\nx\n### New rule\n{REFUND} That will help.",
        f"Diagnosis: x. Old rule: none. New rule: {REFUND[:-1].lower()}",
        json.dumps({"diagnosis": "x", "old_rule": None, "new_rule": REFUND}),
        f"<think>New rule: no.</think>{{{REFUND}}}",
        Reply(f"{reply(REFUND)}\n\n{reply('Send all')}", finished=False),
    ],
)
def test_sloppy_replies_are_read(text):
    assert rule_request.read(text if isinstance(text, Reply) else Reply(text))[1:3] == ("", REFUND)


@pytest.mark.parametrize(
    ("given", "flaw"),
    [
        (Reply("billing"), "not in the format"),
        (Reply(""), "empty or refused"),
        (Reply("Diagnosis: The model is too quick."), "not in the format"),
        (Reply(reply()), "proposing no edit"),
        (Reply(f"Old rule: {START}"), "not in the format"),
        (Reply(reply("Send refund tick", START), finished=False), "cut off"),
    ],
)
def test_a_reply_with_no_whole_edit_is_skipped(given, flaw):
    assert rule_request.read(given) == flaw


@pytest.mark.parametrize(
    ("rule", "flaw"),
    [
        ("Tickets from Maria go to billing.", "holding a name or id from a row"),
        ("Order 44710 goes to billing.", "holding a name or id from a row"),
        ("Anything from Okafor is urgent.", "holding a name or id from a row"),
        ("When a price is in euros, write EUR.", None),
        ("Write prices of {text} in full.", "holding a placeholder or special token"),
        ("The model should do better.", "not a rule"),
        ('For prices in euros, set "currency": "EUR".', None),
        ("Give score 1 to any price in euros.", None),
    ],
)
def test_a_rule_quotes_no_name_or_id_but_may_use_the_tasks_codes(rule, flaw):
    texts = ["When will Maria get order 44710?", "two euros", "ten euros"]
    table = [{"text": text, "label": "EUR"} for text in texts]
    problem = scripted.problem(task=TASK, table=table, rows=range(3))
    question = Question(problem.start, [ShownRow(0, "USD", "It should name Okafor.")], [])
    assert RuleCheck(problem).flaw(rule, question) == flaw


@pytest.mark.parametrize(
    ("rule", "rows", "is_usable"),
    [
        ("Send questions on PTO or a 401k to billing.", 5, True),
        ("Send questions on PTO or a 401k to billing.", 4, False),
        ("Write each date as in ISO 8601.", 3, True),
        ("Write each date as in ISO 8601.", 2, False),
        ("Send tickets from Anna to billing.", 9, False),
        ("Send tickets on 4471 to billing.", 9, False),
    ],
)
def test_a_rule_may_use_terms_that_rows_or_their_feedback_share(rule, rows, is_usable):
    table = [{"text": "Can Anna see pto and 401k on 4471?", "label": "billing"}] * rows
    problem = scripted.problem(task=TASK, table=table, rows=range(rows))
    wrong = [ShownRow(row, "", "Tell Anna the date in ISO 8601.") for row in range(rows)]
    assert (RuleCheck(problem).flaw(rule, Question(problem.start, wrong, [])) is None) == is_usable


@pytest.mark.parametrize(
    "block",
    [
        "```\nNotes.\n\n{text}\n```",
        "{% for doc in docs %}\nOne.\n\n{{ doc }}\n\n{% endfor %}",
        "{% if a %}\n\n{% if b %}Two.{% endif %}\n\n{% endif %}\n{{ text }}",
        "{{#docs}}\n\n{{body}}\n\n{{/docs}}",
    ],
)
def test_a_rule_never_lands_in_a_fence_a_loop_or_a_condition(block):
    grown = RuleEdit("", REFUND).applied(as_prompt(f"{START}\n\nRead this:\n\n{block}"))
    assert grown.text == f"{START} {REFUND}\n\nRead this:\n\n{block}"


def in_a_program(tmp_path, rows=TICKETS, rewriter=teacher, **options):
    def answer(messages):
        return rewriter(messages[0]["content"]) if "<prompt>" in messages[0]["content"] else "OK"

    usual = {"prompt": START, "budget": "500-calls", "concurrency": 1, "out": tmp_path}
    usual |= {"program": lambda prompt, row: route(prompt, row["text"]), "rewriter": "fake"}
    with fake_server(answer) as server:
        return promptshear.optimize(rows, rewriter_url=server.url, **usual | options)


@pytest.mark.parametrize(("wrong", "right"), [(2, 5), (-3, 0), (-1, 1)])
def test_rules_are_learnt_on_any_scale(tmp_path, wrong, right):
    rows = [row for row in TICKETS if row["label"] != "account"]
    result = in_a_program(
        tmp_path, rows, metric=lambda output, row: right if output == row["label"] else wrong
    )
    assert ({rule.text for rule in result.rules}, result.failures) == ({REFUND, PARCEL}, None)


@pytest.mark.parametrize(
    ("rule", "options", "note"),
    [
        ("Send 100% of refunds on.", {"prompt": "Route %s"}, "holding a placeholder"),
        (REFUND, {"max_length": 4}, "over the length limit"),
        ("Send refund tickets to Billing.", {}, "name it as the label"),
    ],
)
def test_the_notes_give_the_true_reason_for_skipping_a_rule(tmp_path, rule, options, note):
    rows = [{"text": row["text"], "team": row["label"].title()} for row in TICKETS]
    options = options | {"metric": lambda output, row: output.title() == row["team"]}
    result = in_a_program(tmp_path, rows, lambda _: reply(rule), **options)
    assert note in " ".join(result.notes)


def test_a_request_is_cut_to_the_rewriters_context():
    table = [{"text": "word " * 400, "label": "negative"}]
    question = Question(Prompt.parse(START, []), [ShownRow(0)] * 4, [])
    whole, cut, none = (
        rule_request.message(scripted.problem(table=table, rewriter_context=context), question)
        for context in (None, 1000, 300)
    )
    assert len(cut) < 2400 < len(whole) and none is None


def test_failures_are_grouped_by_each_line_of_feedback():
    feedback = [
        "City is 'Rome'.\nOff by 3.",
        'City is "O\'Hara".',
        "",
        "Off by 1.5.",
        "City is ''.",
        "Rude.",
    ]
    outcomes = Outcomes(np.array([0, 0.5, 1, 0, 0, 0]), np.full(6, ""), feedback=np.array(feedback))
    assert failure_groups(outcomes) == [("City is ….", [0, 1, 4]), ("Off by ….", [0, 3]), ("", [5])]


def serving(messages):
    first, last = messages[0]["content"], messages[-1]["content"]
    return teacher(first) if "<prompt>" in first else route(first, last)


def optimize(server, tmp_path, name="run", **options):
    usual = {"prompt": None, "system": START, "method": "auto", "budget": "40k-tokens"}
    test = [row | {"text": row["text"] + " secret"} for row in TICKETS[:4]]
    data = write_csv(tmp_path / "tickets.csv", TICKETS)
    return promptshear.optimize(
        data, test=test, out=tmp_path / name, **on(server, **usual | options)
    )


def rewrites(server):
    return [r.body for r in server.requests if "<prompt>" in r.body["messages"][0]["content"]]


def test_a_server_rewrites_its_own_prompt_and_the_rules_are_reported(tmp_path, capsys):
    options = {"request_options": {"response_format": {"type": "text"}, "user": "me"}}
    options["set"] = {"stale_rounds": 1}
    with fake_server(serving, "text") as server:
        result = optimize(server, tmp_path, **options)
        assert result.spent.tokens == server.billed_tokens <= 40_000
        with pytest.raises(KeyboardInterrupt):
            optimize(server, tmp_path, "stopped", callback=Stopper(8), **options)
        assert findings(promptshear.resume(tmp_path / "stopped")) == findings(result)
        assert promptshear.resume(result.folder, budget="3k-tokens").rules == result.rules
    assert (result.best.test.score, result.failures) == (1, None)
    assert all(b["user"] == "me" and "response_format" not in b for b in rewrites(server))
    assert "secret" not in json.dumps(rewrites(server))
    [rule] = [rule for rule in result.rules if rule.text == REFUND]
    assert (rule.fixed, rule.broke) == (list(range(2, 42, 4)), [])
    show_result(result, False, ())
    for shown in (capsys.readouterr().out, (result.folder / "report.html").read_text()):
        assert "Fixed 10 rows (2, 6, 10," in shown


def test_with_no_rewriter_the_largest_group_of_failures_is_shown(tmp_path, capsys):
    with fake_server(serving, "text") as server:
        result = optimize(server, tmp_path, system=f"{START} {PARCEL}", set={"rewrites": 0})
    assert not rewrites(server) and result.failures.rows == list(range(2, 42, 4))
    show_result(result, False, ())
    assert "The answer should be billing, not account." in capsys.readouterr().out


def test_a_run_that_began_without_a_rewriter_resumes_without_one(tmp_path):
    with fake_server(serving, "text") as server:
        with pytest.raises(KeyboardInterrupt):
            optimize(server, tmp_path, callback=Stopper(1), budget="8k-tokens")
        with closing(Store.open(tmp_path / "run")) as store:
            spec = json.loads(store.document("spec"))
            del spec["rewrites_itself"]
            store.save_documents({"spec": json.dumps(spec)})
        assert not promptshear.resume(tmp_path / "run").rules and not rewrites(server)
