"""A simulation: a scripted target, a scripted rewriter, and labels that follow ten hidden rules.

Each rule sets one of three flags when a message holds a word, so several rules give the same
feedback. The target follows every rule in its prompt, and slips on 1% of the flags.

The rewriter thinks alike for both optimizers, and only from the cases that it is shown. Each
failure reveals its cause with the same chance, so a group of like failures teaches no more than
unlike ones. With no insight it blames one word that the cases do not clear. It never loses or pads
a rule. It gives GEPA every edit that it found, and promptshear only the one that is asked for.
"""

import json
import random
import re
import zlib
from collections import Counter

START = 'Flag the message. Reply in JSON, with "urgent", "escalate" and "refund" each yes or no.'
FLAGS = ("urgent", "escalate", "refund")
RULES = 10
_SLIPS = 0.01
_WORDS = [start + end for start in ("ba", "de", "fi", "go", "ku", "la", "me", "ni", "po", "ru")
          for end in ("bat", "dor", "fen", "gil", "lum", "nok", "rat", "sev")]  # fmt: skip
_RULE = re.compile(r"If the message mentions (\w+), set (\w+) to yes\.")


def rules_in(prompt):
    return list(dict.fromkeys(_RULE.findall(prompt)))


def sentence(rule):
    return "If the message mentions {}, set {} to yes.".format(*rule)


def _flags(rules, text):
    raised = {flag for word, flag in rules if word in text.split()}
    return {flag: "yes" if flag in raised else "no" for flag in FLAGS}


class World:
    def __init__(self, seed, insight):
        """`insight` is the chance that the rewriter sees why one flag of one case is wrong."""
        rng = random.Random(seed)
        words = rng.sample(_WORDS, len(_WORDS))
        self.hidden = [(word, FLAGS[n % len(FLAGS)]) for n, word in enumerate(words[:RULES])]
        # A rule's word is no commoner than any other.
        weights = [rng.uniform(0.4, 1.6) for _ in words]
        texts = [" ".join(dict.fromkeys(rng.choices(words, weights, k=8))) for _ in range(400)]
        rows = [{"text": t, "answer": json.dumps(_flags(self.hidden, t))} for t in texts]
        self.rows, self.test = rows[:200], rows[200:]
        self._insight, self._rng = insight, rng

    def target(self, prompt, text):
        flags = _flags(rules_in(prompt), text)
        for flag, value in flags.items():
            if zlib.crc32(f"{flag} {prompt} {text}".encode()) < _SLIPS * 2**32:
                flags[flag] = "no" if value == "yes" else "yes"
        return json.dumps(flags)

    def rewriter(self, request):
        ours = re.search(r"<prompt>\n(.*?)\n</prompt>", request, re.DOTALL)
        prompt = (ours or re.search(r"```\n(.*?)\n```", request, re.DOTALL))[1]
        edits = self._edits(prompt, [row["text"] for row in self.rows if row["text"] in request])
        if ours:
            old, new = next(iter(edits), (None, None))
            old, new = (sentence(rule) if rule else "none" for rule in (old, new))
            return f"Diagnosis: A rule is wrong or missing.\nOld rule: {old}\nNew rule: {new}"
        for old, new in edits:
            prompt = prompt.replace(f" {sentence(old)}", "") if old else f"{prompt} {sentence(new)}"
        return f"```\n{prompt}\n```"

    def answer(self, messages):
        """As a server's one model, which is both."""
        texts = [message["content"] for message in messages]
        if any(opening in texts[0] for opening in ("<prompt>", "I provided an assistant")):
            return self.rewriter(texts[0])
        return self.target("".join(texts[:-1]), texts[-1])

    def _edits(self, prompt, texts):
        """Rules to remove and to add, those that explain the most failures first."""
        held, rng = rules_in(prompt), self._rng
        explained, seen, guesses = Counter(), set(), []
        for text in texts:
            given, right = json.loads(self.target(prompt, text)), _flags(self.hidden, text)
            for flag in (flag for flag in FLAGS if given[flag] != right[flag]):
                applying = [(word, flag) for word in text.split()]
                causes = [(None, r) for r in applying if r in self.hidden and r not in held]
                causes += [(r, None) for r in applying if r in held and right[flag] == "no"]
                explained.update(causes)
                if causes and rng.random() < self._insight:
                    seen.add(rng.choice(causes))
                cleared = " ".join(t for t in texts if _flags(self.hidden, t)[flag] == "no").split()
                guesses += [(None, r) for r in applying if r[0] not in cleared and r not in held]
        found = [edit for edit, _ in explained.most_common() if edit in seen]
        return found or rng.sample(guesses, min(1, len(guesses)))
