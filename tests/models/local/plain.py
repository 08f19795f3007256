"""What stock `transformers` answers, one text at a time, and short ways to ask the engine."""

from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
from scipy.special import softmax
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from promptshear.models.base import Message, Query, ScoreLabels
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts.template import Prompt

PROMPTS = [
    "Review: a sour, nasty film.\nSentiment: terrible\n\nReview: {text}\nSentiment:",
    "Review: a sour film.\nSentiment: terrible\n\nReview: {text}\nSentiment:",
    "{text} All in all it was",
]
ROWS = ["Warm and funny.", "Warm, but far too long for its thin story.", "Un café très raté ☕"]


@lru_cache(maxsize=6)
def engine(name, precision="float32", chat_template=True):
    return LocalModel(Checkpoint.find(name), precision, chat_template=chat_template)


def chat(prompt, row=""):
    return (Message("user", Prompt.parse(prompt, ["text", "mask"]).fill({"text": row})),)


def pairs(prompts=PROMPTS, rows=ROWS):
    return [(prompt, row) for prompt in prompts for row in rows]


def deliver(model, queries):
    (delivery,) = model.prepare(queries).run()
    return [delivery.values[place] for place in range(len(queries))], delivery.usage


def ask(model, cases, question):
    return deliver(model, [Query(chat(*case), question) for case in cases])[0]


def probabilities(model, cases, labels):
    return softmax(np.array(ask(model, cases, ScoreLabels(tuple(labels))), float), axis=1)


@contextmanager
def counting(model):
    """The tokens in each pass."""
    counts, embeddings = [], model.network.model.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, ids: counts.append(ids[0].numel())):
        yield counts


class Plain:
    def __init__(self, name, *, chat=False, masked=False):
        kind = AutoModelForMaskedLM if masked else AutoModelForCausalLM
        self.model = kind.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.chat = chat
        self.masked = masked
        self._log_probabilities = lru_cache(maxsize=2)(self._forward)

    def text(self, prompt, row=""):
        text = prompt.replace("{text}", row)
        if not self.chat:
            return text
        return self.tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], tokenize=False, add_generation_prompt=True
        )

    def ids(self, text):
        return self.tokenizer(text, add_special_tokens=not self.chat).input_ids

    def log_probabilities(self, ids):
        return self._log_probabilities(tuple(ids))

    def _forward(self, ids):
        options = {} if self.masked else {"use_cache": False}
        return self.model(torch.tensor([ids]), **options).logits[0].log_softmax(-1)

    def probabilities(self, cases, labels):
        score = self._at_masks if self.masked else self._of_joined_text
        return softmax([[score(self.text(*c), label) for label in labels] for c in cases], axis=1)

    def _of_joined_text(self, text, label):
        ids = self.ids(text + ("" if self.chat or text[-1].isspace() else " ") + label)
        return self.log_probabilities(ids[:-1])[range(len(ids) - 1), ids[1:]].double().sum().item()

    def _at_masks(self, text, label):
        tokens = self.tokenizer(" " + label, add_special_tokens=False).input_ids
        text = text if "{mask}" in text else text + " {mask}"
        ids = self.ids(text.replace("{mask}", self.tokenizer.mask_token * len(tokens)))
        places = [i for i, token in enumerate(ids) if token == self.tokenizer.mask_token_id]
        return self.log_probabilities(ids)[places, tokens].sum().item()

    def generate(self, text, max_tokens):
        """The greedy continuation's tokens."""
        ids = torch.tensor([self.ids(text)])
        written = self.model.generate(
            ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=max_tokens
        )
        return written[0, ids.shape[1] :].tolist()

    def reply(self, text, max_tokens):
        return self.tokenizer.decode(self.generate(text, max_tokens), skip_special_tokens=True)


def assert_matches(model, plain, cases, labels):
    expected = plain.probabilities(cases, labels)
    found = probabilities(model, cases, labels)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    # Labels of unequal length differ by orders of magnitude, which probabilities would hide.
    np.testing.assert_allclose(np.log(found), np.log(expected), rtol=0, atol=2e-3)
