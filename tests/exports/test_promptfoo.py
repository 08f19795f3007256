"""The promptfoo config is run by promptfoo, and its grading is compared with the run's."""

import json
import os
import subprocess

import pytest

import promptshear
from promptshear.api import export
from promptshear.models.matching import match_label
from promptshear.storage.documents import read_test_outcomes
from promptshear.storage.folder import write_result
from promptshear.tasks.generation.metrics.text_match import ExactMatch
from tests.exports.conversations import CONVERSATION, QUOTES, with_history
from tests.jobs import critic, on, reviews
from tests.models.test_matching import LABEL_SETS, STATED
from tests.real_servers import ROOT, require

PROGRAMS = ROOT / "node/bin"
GRADE_ALL = """
const [script, cases] = JSON.parse(require('fs').readFileSync(0, 'utf8'));
const grade = new Function('output', 'context', script);
console.log(JSON.stringify(cases.map(([output, expected]) => grade(output, {vars: {expected}}))));
"""
FORMS = [
    *("{x}", " {x}.\n", "**{x}**", '"{x}"', "<think>{y}</think>{x}", "{y} or {x}", "Not {x}."),
    *('{{"label": "{x}"}}', '```json\n{{"why": "not {y}", "team": "{x}", "id": 1}}\n```'),
    *('{{"label": "unknown", "reason": "{x}"}}', '{{"{y}": false, "{x}": true}}'),
    *("Not {y}, it is {x}.", "It is not about {y}. So the answer is {x}."),
    *("It could be {x}, {y} or {z}.", "On a scale of 1 to 5, I give it {x}"),
    *(form for form in STATED if form.startswith(("{x}", "**", "<", "{{", "Answer: {x}"))),
]


@pytest.fixture(autouse=True)
def installed():
    require((PROGRAMS / "promptfoo").exists(), "Run .ci/servers.")


def grades(result, cases):
    config = json.loads(export(result.folder, "promptfoo", rows=False))
    given = json.dumps([config["defaultTest"]["assert"][0]["value"], cases])
    command = ["node", "-e", GRADE_ALL]
    return json.loads(subprocess.check_output(command, input=given, text=True))


@pytest.mark.parametrize("prompt", [QUOTES, CONVERSATION], ids=["text", "conversation"])
def test_promptfoo_sends_the_same_body_and_gets_the_same_score(critic_server, prompt, tmp_path):
    rows = reviews()
    test = [row | {"text": "{{ 6 * 7 }} " + row["text"]} for row in reviews(2, first=100)]
    if prompt == CONVERSATION:
        rows, test = with_history(rows), with_history(test)
    critic_server.flavour = "openai"  # It refuses the token limit that promptfoo would add.
    options = on(critic_server, prompt=prompt, test=test, answer="reply", budget="1-candidates")
    result = promptshear.optimize(rows, out=tmp_path / "run", **options)
    config = export(result.folder, "promptfoo", use="start")
    (tmp_path / "config.json").write_text(config, encoding="utf-8")
    scored = [request.body for request in critic_server.requests]
    critic_server.requests.clear()

    def with_reasoning(request, respond=critic_server.respond):
        reply = respond(request)
        if isinstance(reply, dict):
            reply["choices"][0]["message"]["reasoning_content"] = "The answer is positive."
        return reply

    critic_server.respond, critic_server.answer = with_reasoning, critic
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    variables = {f"PROMPTFOO_DISABLE_{name}": "1" for name in off}
    variables |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    # Whatever else it would send goes to our own server, which refuses it.
    variables |= {"HTTPS_PROXY": critic_server.url.removesuffix("/v1"), "NO_PROXY": "127.0.0.1"}
    command = [PROGRAMS / "promptfoo", "eval", "-c", "config.json", "-o", "out.json", "--no-cache"]
    subprocess.run(command, cwd=tmp_path, env=variables, timeout=120)
    assert len(critic_server.requests) == len(test)
    assert all(request.body in scored for request in critic_server.requests)
    found = json.loads((tmp_path / "out.json").read_text())["results"]["results"]
    passed = [row["success"] for row in sorted(found, key=lambda row: row["testIdx"])]
    assert passed == read_test_outcomes(result.folder).values["start"]


def test_labels_are_read_as_the_run_reads_them(critic_server, tmp_path):
    options = on(critic_server, answer="reply", budget="1-candidates")
    result = promptshear.optimize(reviews(4), out=tmp_path / "run", **options)
    odd = [
        ["spam", "not spam", "unsure"],
        ["C", "C++", "C#"],
        ["👍", "👎", "正面"],
        ["-1", "0", "1"],
    ]
    for labels in LABEL_SETS + odd:
        result.task.classes = result.task.label_words = tuple(labels)
        write_result(result)
        turns = [(labels * 2)[first : first + 3] for first in range(3)]
        replies = [form.format(x=x, y=y, z=z) for form in FORMS for x, y, z in turns]
        cases = [(reply, label) for reply in replies for label in labels]
        different = [
            (reply, label, passed)
            for (reply, label), passed in zip(cases, grades(result, cases), strict=True)
            if passed != (match_label(reply, labels) == labels.index(label))
        ]
        assert not different


@pytest.mark.parametrize("strict", [False, True])
def test_exact_is_graded_as_the_metric_does(critic_server, strict, tmp_path):
    options = {"task": "generate", "label": "label", "metric": "exact", "budget": "1-candidates"}
    options = on(critic_server, metric_options={"strict": strict}, stop="END", **options)
    result = promptshear.optimize(reviews(4), out=tmp_path / "run", **options)
    texts = [
        "Paris",
        ' "paris." ',
        "STRASSE",
        "Straße",
        "-5",
        "5",
        ".5",
        "0.5",
        "?",
        "!",
        "東 京",
        "東京",
    ]
    cases = [(output, expected) for output in texts for expected in texts]
    gist = ExactMatch(strict=strict).gist
    assert grades(result, cases) == [gist(output) == gist(expected) for output, expected in cases]
    call = {"function": {"name": "f", "arguments": '{"a":1}'}}
    unusual = [
        ("<think>no</think> Paris END more", "Paris"),
        ({"a": 1}, '{"a": 1}'),
        ([call], '{"name": "f", "arguments": {"a": 1}}'),
    ]
    assert all(grades(result, unusual))
