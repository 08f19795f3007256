"""Other tools' files, each read into the same flat rows."""

import json

import pytest
import xlsxwriter

from promptshear.data.columns import Columns, find_columns, with_nested
from promptshear.data.limits import MAX_CELL_CHARACTERS
from promptshear.data.reading import read_table
from promptshear.errors import UsageError

TICKETS = {"billing": "I paid {} times.", "shipping": "Box {} is late; why?"}
PAIRS = [(text.format(n), team) for n in range(3) for team, text in TICKETS.items()]
CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"order": 7}'}}


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def lines(make):
    return "".join(json.dumps(make(text, team)) + "\n" for text, team in PAIRS)


def each(template, header=""):
    return header + "".join(template.format(text, team) + "\n" for text, team in PAIRS)


def choice(team, **fields):
    result = {"from_name": "team", "to_name": "text", "type": "choices"}
    return {"result": [result | {"value": {"choices": [team]}}], **fields}


FILES = {
    "tuning.jsonl": lines(
        lambda t, a: {"id": 1, "messages": [say("user", t), say("assistant", a)]}
    ),
    "parts.jsonl": lines(
        lambda t, a: {"messages": [say("user", [{"type": "text", "text": t}]), say("assistant", a)]}
    ),
    "evals.jsonl": lines(lambda t, a: {"input": [say("system", "Hi"), say("user", t)], "ideal": a}),
    "items.jsonl": lines(lambda t, a: {"item": {"question": t, "ideal": a}}),
    "sharegpt.jsonl": lines(
        lambda t, a: {"conversations": [{"from": "human", "value": t}, {"from": "gpt", "value": a}]}
    ),
    "calls.jsonl": lines(
        lambda t, a: {
            "request": {"messages": [say("user", t)]},
            "response": {"choices": [{"message": say("assistant", a)}]},
        }
    ),
    "promptfoo.csv": each("{},icontains: {},x", "text,__expected,__description\n"),
    "promptfoo.yaml": each(
        "- vars:\n    q: {}\n  assert:\n  - type: equals\n    value: {}", "prompts: [a]\ntests:\n"
    ),
    "studio.jsonl": lines(
        lambda t, a: {
            "data": {"text": t, "source": "mail"},
            "annotations": [choice("x", was_cancelled=True), choice(a), choice("y"), choice(a)],
        }
    ),
    "fasttext.txt": each("__label__{1} {0}"),
    "bare.tsv": each("{}\t{}"),
    "bare.csv": each("{1},{0}"),
    "single.csv": each("'{}';{}", "text;label\n"),
    "all-single.csv": each("'{}','{}'", "'text','label'\n"),
    "ids.csv": each("7,{},{}", "ticket_id,text,team\n"),
}
SAVED = {
    "utf-8": lambda text: text.encode(),
    "bom and crlf": lambda text: f"{text}\n\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_each_format_needs_no_options(tmp_path, name, saved):
    (path := tmp_path / name).write_bytes(SAVED[saved](FILES[name]))
    table = read_table(path)
    columns = find_columns(table)
    [text] = columns.inputs
    assert [(row[text], row[columns.label]) for row in table.rows] == PAIRS


def test_a_conversation_with_tools_in_either_dialect():
    earlier = [
        say("user", "Where?"),
        say("assistant", "", tool_calls=[CALL]),
        say("tool", "late", tool_call_id="1"),
    ]
    use = [{"type": "tool_use", "id": "1", "name": "find", "input": {"order": 7}}]
    result = [{"type": "tool_result", "tool_use_id": "1", "content": "late"}]
    openai = [say("system", "Help."), *earlier, say("assistant", None, tool_calls=[CALL])]
    anthropic = [earlier[0], say("assistant", use), say("user", result), say("assistant", use)]
    one, other = read_table([{"messages": openai}, {"system": "Help.", "messages": anthropic}]).rows
    assert one == other
    assert (one["system"], json.loads(one["history"]), one["text"]) == ("Help.", earlier, "")
    assert json.loads(one["reply"]) == {"name": "find", "arguments": {"order": 7}}


def test_a_log_keeps_its_other_fields_and_needs_no_reply(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        json.dumps({"tier": 1, "messages": [say("user", "a")]})
    )
    assert read_table(path).rows == [
        {"tier": "1", "system": "", "history": "", "text": "a", "reply": ""}
    ]
    assert read_table(path, named=["Messages"]).columns == ("tier", "messages")


def test_what_cannot_be_followed_is_named_and_leaves_no_answer():
    tests = read_table({"q": list("abc"), "__expected": ["llm-rubric: kind", "cost", "a: b"]})
    assert [row["label"] for row in tests.rows] == ["", "cost", "a: b"]
    assert tests.notes == ("Skipped 1 'llm-rubric' assertion in the data.",)
    picture = say("user", [{"type": "text", "text": "What is it?"}, {"type": "image_url"}])
    log = read_table([{"id": 1, "messages": [picture, say("assistant", "A cat")]}])
    assert (log.rows[0]["text"], log.rows[0]["reply"]) == ("", "")
    assert log.notes == ("Skipped 1 'image_url' message part in the data.",)


def test_nested_fields_by_a_dotted_path():
    rows = [{"meta": {"team": "a", "notes": [{"text": "Hi"}]}, "file": "x"}]
    table = with_nested(read_table(rows), ["meta.team", "meta.notes.0.text", "file.txt"])
    assert table.columns[2:] == ("meta.team", "meta.notes.0.text")
    assert table.rows[0]["meta.notes.0.text"] == "Hi"
    with pytest.raises(UsageError, match="would see the answer"):
        find_columns(table, inputs=["meta"], label="meta.team")


def test_an_id_is_never_the_answer():
    table = read_table([{"text": f"row {n}", "user_id": n % 2} for n in range(8)])
    with pytest.raises(UsageError, match="--label"):
        find_columns(table)
    assert find_columns(table, label="user_id") == Columns(("text",), "user_id")


def test_a_header_that_is_also_a_label_stays_a_header(tmp_path):
    (path := tmp_path / "a.csv").write_text(each("{},{}", "The ticket,billing\n"))
    assert read_table(path, named=["billing"]).columns == ("The ticket", "billing")


def test_apostrophes_in_a_clean_file_are_text(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\n'Great',a\n\"b, c\",d\n")
    assert [row["text"] for row in read_table(path).rows] == ["'Great'", "b, c"]


@pytest.mark.parametrize("separator", ",\t")
def test_an_oversized_cell_is_blamed_on_its_own_row(tmp_path, separator):
    text = f'text|label\n"a,\nb"|x\n{"y" * (MAX_CELL_CHARACTERS + 1)}|z\n'
    (path := tmp_path / "a.csv").write_text(text.replace("|", separator))
    with pytest.raises(UsageError, match=r"Row 3 of \S+ holds more than the limit"):
        read_table(path)


def test_what_would_not_fit_in_memory_is_refused(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "label"])
        sheet.write("XFD2000", " ")
    with pytest.raises(UsageError, match="column XFD and row 2,000"):
        read_table(path)
    (path := tmp_path / "a.yaml").write_text("- a: &x [1]\n  b: *x\n")
    with pytest.raises(UsageError, match="aliases"):
        read_table(path)
