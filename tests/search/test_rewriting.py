import random

import pytest

from promptshear.models.base import Reply
from promptshear.prompts.template import Prompt
from promptshear.search.rewriting.rewriter import Draft, Order, Rewriter, RewriterSettings
from promptshear.search.rewriting.row_details import copied_details
from promptshear.tasks.base import Layout
from promptshear.tasks.classification.task import Classification
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.text_match import ExactMatch
from promptshear.tasks.generation.task import Generation
from tests.search import scripted


def rewritten(rewriter, problem, count):
    passages = rewriter.passages(problem.start)
    return rewriter.rewrite(passages, [Order([Draft(problem.start, passages.texts)])] * count)


def improve(reply, problem=None, count=1, **settings):
    problem = problem or scripted.problem()
    rewriter = Rewriter(problem, random.Random(0), RewriterSettings(**settings))
    write = reply if callable(reply) else lambda message, seed: reply
    children, [request] = scripted.drive(rewritten(rewriter, problem, count), problem, write)
    return [child.prompt for child in children], request, rewriter.log.summary()


@pytest.mark.parametrize(
    "reply",
    [
        "{Judge the mood.",
        "{\n  Judge the mood.\n",
        "Sure! Here it is: {Judge the mood.",
        '{"Judge the mood."',
        '{"instruction": "Judge the mood."',
        "{New instruction: Judge the mood.",
        "{{Judge the mood.",
    ],
)
def test_only_the_instruction_changes(reply):
    [child], request, _ = improve(reply)
    assert child.text == "{text}\nJudge the mood.\nclass:"
    assert (request.prefill, request.stop) == ("{", ("}",))


def test_reasoning_first_takes_the_last_braces_and_keeps_the_reason():
    reply = "It was {too} vague. {Judge the mood.} I hope that helps."
    [child], request, _ = improve(reply, reason_first=True)
    assert child.text == "{text}\nJudge the mood.\nclass:"
    assert child.edit.endswith("It was {too} vague.")
    assert (request.prefill, request.stop) == ("", ())


@pytest.mark.parametrize(
    ("reply", "flaw"),
    [
        (Reply("{Judge the", finished=False), "cut off"),
        ("Judge the mood.", "not in the format"),
        ("{...", "not in the format"),
        ('{"a": 1, "b": 2', "not in the format"),
        ("{Judge it.\n\nText: I loved it", "not in the format"),
        ("{Positive.", "a bare label"),
        ("{class: negative", "a bare label"),
        ("{the new instruction", "copied from the request"),
        ("{Judge the mood. Score: 0.9", "holding a score"),
        ("{Judge the mood of {text", "holding a placeholder or special token"),
        ("{text", "holding a placeholder or special token"),
        ("{Judge <keep>it", "holding a placeholder or special token"),
        ("{Judge it.<|end|>", "holding a placeholder or special token"),
        ("{Judge it" + " again" * 30, "too long for the model"),
    ],
)
def test_bad_replies_are_skipped_and_counted(reply, flaw):
    children, _, summary = improve(reply, scripted.problem(room=20))
    assert children == []
    assert f"1 skipped (1 {flaw})" in summary


def test_naming_the_classes_is_not_copying():
    text = "Say which it is. Answer with one of these classes: negative, positive."
    [child], _, _ = improve("{" + text)
    assert text in child.text


def test_repeats_and_the_parent_itself_are_counted():
    replies = iter(["{Judge it.", "{Judge it.", "{Classify the following sentence."])
    _, _, summary = improve(lambda *_: next(replies), count=3)
    assert "1 were new, 2 repeated and 0 skipped" in summary


def test_the_request_and_description_can_be_replaced_and_stay_text():
    request = "{task}|{parents}|{mistakes}"
    _, asked, _ = improve("{Judge it.", request=request, description="Films {parents}.")
    assert asked.messages == [
        "Films {parents}.|Current instruction: {Classify the following sentence.}|"
    ]


def test_a_prompt_without_an_instruction_gains_one():
    [child], _, _ = improve("{Judge it.", scripted.problem("Text: {text}\nLabel:"))
    assert child.text == "Judge it.\n\nText: {text}\nLabel:"


def test_a_system_prompt_changes_one_paragraph_at_a_time():
    paragraphs = ["You sort reviews.", "<keep>Never explain.</keep>", "Sarcasm counts as blame"]
    layout = Layout(Prompt.parse("{text}", ["text"]))
    task = Classification("label", scripted.CLASSES, scripted.CLASSES, layout=layout)
    problem = scripted.problem("\n\n".join(paragraphs), task=task)
    children, _, _ = improve("{Judge it.", problem, count=12)
    assert {child.source for child in children} == {
        "\n\n".join(["Judge it.", *paragraphs[1:]]),
        "\n\n".join([*paragraphs[:2], "Judge it."]),
    }


def test_a_failing_rewriter_is_not_asked_again():
    problem = scripted.problem()
    rewriter = Rewriter(problem, random.Random(0))
    asked = [
        scripted.drive(rewritten(rewriter, problem, 10), problem, lambda *_: "No.")[1]
        for _ in range(5)
    ]
    assert [len(requests) for requests in asked] == [1, 1, 1, 0, 0]
    assert "nearly all were unusable, such as 'No.'" in rewriter.log.summary()


TICKET = "Please help. Maria Øst here (m.ost@example.org), about order AB-44710 of 2 May. BAD film."


@pytest.mark.parametrize(
    ("text", "copied"),
    [
        ("Texts from Maria are negative.", ["Maria"]),
        ("Maria's texts are negative.", ["Maria"]),
        ("treat øst as unhappy", ["øst"]),
        ("Orders such as 44710 are negative.", ["44710"]),
        ("Trust m.ost@example.org.", ["m.ost@example.org"]),
        ("Please pick 1 of 2 moods. A bad order needs help.", []),
        ("Answer in English, as JSON, in 100 words.", []),
    ],
)
def test_names_and_ids_from_a_shown_row_never_reach_a_prompt(text, copied):
    assert copied_details(text, [TICKET], ordinary={"please", "bad"}) == copied
    assert copied_details(text, [TICKET], allowed=text) == []
    task = Generation(("text",), "label", "exact", ExactMatch(), Decoding(max_tokens=8))
    table = [{"text": own, "label": "negative"} for own in (TICKET, "bad, so please stop")]
    children, _, summary = improve("{" + text, scripted.problem(table=table, rows=[0], task=task))
    assert (not children) == ("1 holding a name or id from a row" in summary) == bool(copied)
    assert improve("{" + text, scripted.problem(table=table, rows=[1], task=task))[0]
