from promptshear.loop.result_builder import _changes
from promptshear.prompts.template import Part, Prompt


def test_new_demonstrations_are_not_listed_as_added_text():
    row = [Part("user", "turn"), Part("text", "slot")]
    shown = [Part("user", "turn", 3), Part("A dull film.", "text", 3)]
    shown += [Part("assistant", "turn", 3), Part("negative", "text", 3)]
    start = Prompt((Part("system", "turn"), Part("Rate it. Be kind."), *row))
    best = Prompt((Part("system", "turn"), Part("Rate it. Use one word."), *shown, *row))
    assert _changes(start, best) == (["Be kind."], ["Use one word."])
