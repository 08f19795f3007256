"""How labels are spelt in tokens where they join the prompt."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from promptshear.errors import UsageError
from promptshear.models.base import ReadFeatures, ScoreLabels
from promptshear.models.local.encoding import Encoder
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree, merge, shared_length

_WORD = "a"  # A label after a space is spelt the same after any word.


@dataclass(frozen=True)
class LabelTokens:
    """Each label's tokens, flattened: entry `i` predicts `targets[i]` for label `owners[i]`."""

    retracted: int  # Tokens at the prompt's end that merge into a label's first token.
    lead: Ints  # Tokens that follow the prompt whatever the label.
    tail: PrefixTree  # Every label token that another follows.
    sources: Ints  # The tail node that predicts each entry; -1 for the token before the tail.
    targets: Ints
    owners: Ints


class LabelTokenizer:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._after = lru_cache(maxsize=256)(self._spell)

    def after(self, context: Ints, question: ScoreLabels) -> LabelTokens:
        """Spell the labels as the joined text would, given the tokens before them."""
        decode = self._encoder.tokenizer.decode
        ending = decode(context[-4:].tolist(), clean_up_tokenization_spaces=False)
        if self._encoder.chat:
            return self._after(ending, "", question)
        if ending[-1:].isspace():
            return self._after(_WORD + ending[len(ending.rstrip()) :], "", question)
        return self._after(_WORD, " ", question)

    def at_mask(self, before: Ints, question: ScoreLabels) -> LabelTokens:
        ending = self._encoder.tokenizer.decode(before[-2:].tolist(), skip_special_tokens=True)
        starts_line = not ending or ending.endswith("\n")
        return self._after(*(("\n", "") if starts_line else (_WORD, " ")), question)

    def _spell(self, ending: str, space: str, question: ScoreLabels) -> LabelTokens:
        def ids(text: str) -> Ints:
            return np.array(self._encoder.ids(text), np.int64)

        labels = question.labels
        if any(second.startswith(first) for first, second in pairwise(sorted(labels))):
            labels = tuple(label + self.terminator for label in labels)
        context = ids(ending)
        joined = [ids(ending + space + label) for label in labels]
        if len({tokens.tobytes() for tokens in joined}) < len(joined):
            raise UsageError(
                "The model's tokenizer spells two labels alike, so it cannot tell them apart. "
                "Give them other words with --label-words."
            )
        kept = min(shared_length(context, tokens) for tokens in joined)
        # What all labels begin with tells none apart, unless words are read at the same place.
        agreed = kept
        if len(joined) > 1 and not question.words and not self._encoder.masked:
            agreed = min(shared_length(joined[0], tokens) for tokens in joined)
        stop = agreed + 1 if isinstance(question, ReadFeatures) else None
        spelt = [tokens[agreed:stop] for tokens in joined]
        spelt += [ids(ending + space + word)[-1:] for word in question.words]
        tail, paths, _ = merge([tokens[:-1] for tokens in spelt])
        return LabelTokens(
            retracted=len(context) - kept,
            lead=joined[0][kept:agreed],
            tail=tail,
            sources=np.concatenate([np.append(-1, path) for path in paths]),
            targets=np.concatenate(spelt),
            owners=np.repeat(np.arange(len(spelt)), [len(tokens) for tokens in spelt]),
        )

    @property
    def terminator(self) -> str:
        if self._encoder.masked:
            return "."
        return self._encoder.end_of_turn or "\n"
