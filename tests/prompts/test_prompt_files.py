"""Each syntax and kind of file: what is sent, and what is written back. All are model-written."""

import json
import random

import pytest
import yaml
from jinja2 import Template

from promptshear.errors import UsageError
from promptshear.prompts import examples, fewshot, units
from promptshear.prompts.prompt_file import PromptFile
from promptshear.prompts.template import Part, Prompt
from promptshear.tasks.base import Layout

CELL = "{{ 7 * 7 }} {text} ${text} {% x %} <keep>"
ROW = {"text": CELL, "buyer": '{"name": "Al", "vip": false}', "count": "12", "history": ""}
VARIABLES = {"shop": "007", "rate": "1.10", "solved": '[{"q": "a", "v": 1.10}]', "my-tier": "false"}


def read(source, syntax=None):
    return PromptFile.read(source, list(ROW), VARIABLES, syntax, holds_row=True)


def sent(file, prompt=None):
    chat = Layout(files=(file,)).chat(prompt or file.prompt, ROW)
    return [(message.role, message.text.replace(CELL, "ROW")) for message in chat]


def without(file, sentence):
    found = units.sentences(file.prompt)
    return found.without([u for u in range(len(found)) if found.text(u) == sentence])


@pytest.mark.parametrize(
    ("source", "syntax", "expected"),
    [
        ('{"a": {"b": 1}} {words} {text}', "braces", '{"a": {"b": 1}} {words} ROW'),
        ("${count} for {text} at {shop}", "braces", "$12 for ROW at 007"),
        ("{{ 7 * 7 }} {% x %} {text}", "braces", "{{ 7 * 7 }} {% x %} ROW"),
        ('{{"team": "{{a|b}}"}} {text}', "format", '{"team": "{a|b}"} ROW'),
        ("{{{text}}} {count}", "format", "{ROW} 12"),
        ('{"t":{{text}}} {text} {{ text }}', "double-braces", '{"t":ROW} {text} ROW'),
        ("{{{text}}} {{rate}} {{my-tier}} {{$shop}}", "double-braces", "ROW 1.10 false 007"),
        ("{{buyer.name}}: {{text}} {{solved}}", "double-braces", f"Al: ROW {VARIABLES['solved']}"),
        ("${text} $shop $200 $$ {a} ${env:HOME}", "dollar", "ROW 007 $200 $$ {a} ${env:HOME}"),
        ("${text} $$200 $$${count}", "dollar", "ROW $200 $12"),
        ("${text} $${count}", "dollar", "ROW $12"),
        ("{{ text | trim }}{# note #}", "jinja", "ROW"),
        ("{% for s in solved %}{{s.q}}={{s.v}} {% endfor %}{{text}}", "jinja", "a=1.10 ROW"),
        ("{% if buyer.vip or buyer.new %}Quick. {% endif %}{{text}}", "jinja", "ROW"),
        ("{% if count > 9 and count == '12' %}Many {% endif %}{{text}}", "jinja", "Many ROW"),
        ("{% set text = text ~ '!' %}a {{text}}", "jinja", "a ROW!"),
        (
            "{{ tone | default('Calm') }} {% raw %}{{a}}{% endraw %}{{text}}",
            "jinja",
            "Calm {{a}}ROW",
        ),
        ("{% if shop %}{{rate}}{% endif %} {text}", "jinja", "1.10 ROW"),
    ],
)
def test_a_syntax_is_found_rendered_and_written_back(source, syntax, expected):
    file = read(f"Be kind. Be brief.\n\n{source}")
    assert (file.syntax, sent(file)) == (syntax, [("user", f"Be kind. Be brief.\n\n{expected}")])
    shorter = without(file, "Be kind.")
    assert file.can_write(shorter) and file.write(shorter) == f"Be brief.\n\n{source}"


def test_a_named_syntax_overrides_the_one_found():
    assert sent(read("{{team}} {text}", "format")) == [("user", "{team} ROW")]
    assert sent(read("{{team}} {text}", "braces")) == [("user", "{{team}} ROW")]
    assert sent(read("$text", "dollar")) == [("user", "ROW")]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{{team}} {text}", "no value for 'team'"),
        ("${text} ${team}", "no value for 'team'"),
        ("{% for s in cases %}{{s.a}}{% endfor %}{{body}}", "no value for 'cases', 'body'"),
        ("{{#each solved}}x{{/each}} {{text}}", "Handlebars"),
        ('{{"a": 1}} {count:>4}', "formats a value"),
        ("{% if shop %}{{text}}", "not valid Jinja"),
        ("{{ text | nonesuch }}", "not valid Jinja"),
        ("{% include 'other.txt' %}{{text}}", "loads another file"),
        ("{{ buyer.age }}", "no attribute 'age'"),
        ("{{ text.__class__ | trim }}", "unsafe"),
        ('[{"role": "user", "content": "{text}"},]', "not valid JSON"),
        ("messages:\n  - role: user\n    content: {{text}}", "needs quotation marks"),
        ("- role: user\n  content: &a x\n- role: user\n  content: *a", "alias"),
    ],
)
def test_what_cannot_be_sent_as_meant_is_refused(source, said):
    with pytest.raises(UsageError, match=said):
        sent(read(source))


def test_any_edit_that_is_allowed_renders_as_in_jinja_itself():
    rng, checked = random.Random(0), 0
    code = ["{{text}}", "{{- shop -}}", "{%- if buyer.vip %} a. b {% else -%}\nc {% endif -%}"]
    words = [*code, "{# c #}", "One. ", "Two", " ", "\n", "\n\n", "}"]
    values = {"text": "ROW", "shop": "007", "buyer": {"vip": False}}
    for _ in range(150):
        source = "".join(rng.choices(words, k=8))
        file = read(source, "jinja")
        assert file.write(file.prompt) == source
        found = units.words(file.prompt)
        edited = found.without(u for u in range(len(found)) if rng.random() < 0.4)
        assert edited.code == file.prompt.code
        if file.can_write(edited) and edited.parts:
            expected = Template(file.write(edited), keep_trailing_newline=True).render(values)
            assert sent(file, edited) == [("user", expected)]
            checked += 1
    assert checked > 100


@pytest.mark.parametrize("source", ["{{text}}", "${text}", "{{ text | trim }}"])
@pytest.mark.parametrize("quoted", ["{{text}} ${text}", "{{other}} ${other}"])
def test_row_text_is_never_written_as_code(source, quoted):
    file = read(source)
    assert not file.can_write(Prompt.of([Part(quoted, row=0), *file.prompt.parts]))


MESSAGES = [
    {"role": "system", "content": "Be kind. Café ☕😀."},
    {"role": "user", "content": "{text}"},
]
WRAPPED = "  - role: system\n    content: {}One is\n      wrapped. Be kind. Two is\n      too.{}\n"
USER = (
    "\n  # The row.\n  - content: '{{text}}'  # Here.\n    role: user\ntestData:\n  - text: secret"
)
FILES = [
    (".json", json.dumps(MESSAGES, indent="\t")),
    (".json", json.dumps({"messages": MESSAGES, "seed": 1}, ensure_ascii=False)),
    (".yaml", '- {role: system, content: Be kind. Stay.}\n- {role: user, content: "{text}"}'),
    (
        ".yaml",
        "---\n- role: system\n  content: 'Be kind. It''s so.'\n"
        "- role: user\n  content: |\n    {text}",
    ),
    *(
        (".prompt.yml", "name: R\nmessages:\n" + WRAPPED.format(*style) + USER)
        for style in [("", ""), ('"', '"'), (">\n      ", ""), ("|-  # Note.\n      ", "")]
    ),
    (".prompty", "---\nname: R\n---\n\nsystem:\nBe kind. Stay.\n\n\n# User:\n{{text}}\n"),
    (".prompty", "---\nname: R\n---\nBe kind. Stay.\nuser:\n{{text}}"),
]


@pytest.mark.parametrize(("suffix", "source"), FILES)
def test_a_file_changes_only_where_it_was_edited(suffix, source):
    file = read(source)
    (first, system), (second, user) = sent(file)
    assert (file.document.suffix, first, second, user.strip()) == (suffix, "system", "user", "ROW")
    assert "secret" not in system and file.write(file.prompt) == source
    assert file.write(without(file, "Be kind.")) == source.replace("Be kind. ", "")
    assert read(source.replace("\n", "\r\n")) == file


@pytest.mark.parametrize(("suffix", "source"), FILES)
def test_any_new_text_and_turns_read_back_from_a_file(suffix, source):
    rng, file = random.Random(0), read(source)
    words = ["a", " ", "\n", "\n\n", ": ", " #", "'", '"', "\\", "- ", ",", "é", "\t", "\x85", "no"]
    for _ in range(25):
        first, second = ("x".join(rng.choices(words, k=3)).strip() or "1" for _ in range(2))
        shown = fewshot.exchange([Part("text", "slot")], {"text": first}, "no", 0)
        parts = examples.added(file.prompt, shown)
        prompt = Prompt.of([parts[0], Part(second), *parts[2:]])
        again = read(file.write(prompt))
        assert file.can_write(prompt) and sent(again) == sent(file, prompt)
        assert again.document.suffix == suffix
        if "testData" in source:
            assert yaml.safe_load(again.source)["testData"] == [{"text": "secret"}]


def test_a_prompty_loop_of_turns_is_the_rows_history():
    loop = "{% for m in history %}\n{{m.role}}:\n{{m.content}}\n{% endfor %}"
    source = f"---\nname: R\n---\nsystem:\nBe kind. Stay.\n\n{loop}\n\nuser:\n{{{{text}}}}"
    file = read(source)
    assert [role for role, _ in file.prompt.turns()] == ["system", "placeholder", "user"]
    assert file.write(without(file, "Be kind.")) == source.replace("Be kind. ", "")
    assert not file.can_write(Prompt.of([Part("a\nassistant:\nb")]))


@pytest.mark.parametrize(
    "source",
    [
        "---\ntitle: Notes\n---\nRate {text}",
        "Rate these.\nmessages:\n- role: user\n  content: {text}",
        '[{"role": "user", "content": "hi"}]\nRate {text}',
    ],
)
def test_text_that_only_resembles_a_file_is_text(source):
    assert sent(read(source)) == [("user", source.replace("{text}", "ROW"))]
