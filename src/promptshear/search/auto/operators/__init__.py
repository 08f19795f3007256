"""The kinds of edit, by the names that a task's search plan uses."""

from promptshear.search.auto.operators import (
    demonstrations,
    example_edits,
    layouts,
    pruning,
    sentences,
    templates,
)
from promptshear.search.auto.operators.base import Operator

OPERATORS: dict[str, Operator] = {
    # These keep a prompt readable.
    "layouts": layouts.Layouts(),
    "more-examples": example_edits.MoreExamples(),
    "fewer-examples": example_edits.FewerExamples(),
    "example-order": example_edits.ExampleOrder(),
    "label-order": sentences.LabelOrder(),
    "hints": sentences.Hints(),
    "sentence-drops": sentences.SentenceDrops(),
    # These edit freely.
    "drops": pruning.Drops(),
    "scattered-drops": pruning.ScatteredDrops(),
    "paragraph-drops": pruning.ParagraphDrops(),
    "returns": pruning.Returns(),
    "demonstrations": demonstrations.Demonstrations(),
    "frames": templates.Frames(),
    "endings": templates.Endings(),
    "ending-words": templates.EndingWords(40),
    "many-ending-words": templates.EndingWords(150),
    "label-mentions": templates.LabelMentions(),
    "telling-words": templates.TellingWords(),
}
