import json

import pytest

from promptshear.errors import UsageError
from promptshear.models.server.wire import read_response
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import words
from promptshear.tasks.base import Layout

MESSAGES = [
    {"role": "system", "content": 'Be kind. <keep>Say {"a": 1}.</keep>'},
    {"role": "placeholder", "content": "{history}"},
    {"role": "user", "content": "Now rate {text}"},
]
PROMPT = Prompt.parse(json.dumps(MESSAGES), ["history", "text"])
CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"order": 7}'}}


def test_a_rows_own_turns_fill_a_slot_and_stay_text():
    history = [
        {"role": "user", "content": "{text} [assistant]"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "late", "tool_call_id": "1"},
    ]
    chat = Layout().chat(PROMPT, {"history": json.dumps(history), "text": "this"})
    assert [message.as_json() for message in chat] == [
        {"role": "system", "content": 'Be kind. Say {"a": 1}.'},
        *history,
        {"role": "user", "content": "Now rate this"},
    ]
    assert len(Layout().chat(PROMPT, {"history": "", "text": "this"})) == 2
    with pytest.raises(UsageError, match="list of messages"):
        Layout().chat(PROMPT, {"history": "hello", "text": "this"})


def test_an_edit_changes_only_the_messages_text():
    shorter = words(PROMPT).without([0, 1, 2])
    assert [m["content"] for m in json.loads(shorter.saved)] == [
        'Say {"a": 1}.',
        "{history}",
        "rate {text}",
    ]
    assert shorter.reads_back(["history", "text"])


@pytest.mark.parametrize("source", ['["a", "b"] {text}', '[{"a": 1}]', "[user]\n\n{text}", "[]"])
def test_other_text_in_brackets_is_text(source):
    prompt = Prompt.parse(source, ["text"])
    assert (prompt.saved, prompt.is_conversation) == (source, False)


def test_a_message_that_cannot_be_sent_as_written_is_refused():
    with pytest.raises(UsageError, match="Message 1"):
        Prompt.parse('[{"role": "robot", "content": "{text}"}]', ["text"])


def test_a_tool_call_is_a_reply():
    reply = {"choices": [{"message": {"content": None, "tool_calls": [CALL]}}]}
    assert json.loads(read_response(reply).text) == {"name": "find", "arguments": {"order": 7}}
