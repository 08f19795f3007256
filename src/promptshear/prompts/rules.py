"""The sentences that a user wrote, and which of them no score may remove."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from promptshear.prompts import fences, label_lists
from promptshear.prompts.template import ROLES, Prompt
from promptshear.prompts.units import sentence_spans, word_count

# Rows seldom exercise such rules, and a program may depend on a format.
VITAL = re.compile(
    r"(?i)\b(?:safe|unsafe|harm|suicid|abus|threat|violen|weapon|emergenc|medic|minors?\b|child"
    r"|priva|personal|confiden|secre|passw|credential|card number|social security|pii\b|disclos"
    r"|reveal|leak|legal|illegal|laws?\b|lawyer|attorney|lawsuit|regulat|complian|gdpr|hipaa"
    r"|inject|jailbreak|(?:ignore|disregard|follow|obey)\b[^.]*\b(?:instruction|command)"
    r"|json|xml|yaml|schema|format|pars(?:e|ing))"
)
_HEADING = re.compile(r"#|.*[:\uff1a]\W*$|(\*\*|__).*\1$|.*</?\w[^<>]*>")
_TAG = re.compile(r"</?\w[^<>]*>")
_BULLET = re.compile(r"[-*•]\s|\d+[.)]\s")
_UNIVERSAL = re.compile(r"(?i)\b(?:always|never|every|all)\b")
_REFERS_BACK = re.compile(r"(?i)\b(?:it|its|this|that|these|those|they|them|then|so|otherwise)\b")


class Sentence(NamedTuple):
    """Two sentences are one rule only if they say the same thing in the same context."""

    text: str
    context: tuple[object, ...]  # Its section, and the sentences that may set its conditions.
    is_vital: bool


def rules(prompt: Prompt, labels: Sequence[str]) -> list[Sentence]:
    """Every sentence outside the demonstrations."""
    if {role for role, _ in prompt.turns()} <= set(ROLES):
        return _rules(prompt, labels)
    # A program's texts go to different calls, so a sentence in one does not repeat another's.
    return [
        rule._replace(context=(name, *rule.context))
        for name, text in prompt.turns()
        for rule in _rules(text, labels)
    ]


def _rules(prompt: Prompt, labels: Sequence[str]) -> list[Sentence]:
    own = (part for part in prompt.parts if part.row is None)
    text = "".join(part.text if part.is_written else "\n\n" for part in own)
    text = label_lists.in_order(text, sorted(labels))
    blocks = [*fences.spans(text), *braced(text)]
    item = re.compile(
        rf"\W*(?:\d+[.)]\W*)?{label_lists.any_label(labels)}\W*?(?:[:=(\u2013\u2014-]|$)"
    )
    found: list[Sentence] = []
    section, opener, before, last = 0, "", "", ""
    for start, stop in sentence_spans(text):
        sentence = " ".join(text[start:stop].split())
        before, last = (before, last) if sentence == last else (last, sentence)
        section += bool(_BULLET.match(sentence) and not _BULLET.match(before))
        opener = "" if not start or text[:start].rstrip(" ").endswith("\n\n") else opener or before
        in_block = _TAG.search(sentence) or any(
            first < stop and start < end for first, end in blocks
        )
        refers_back = _REFERS_BACK.search(sentence) or word_count(sentence) < 3
        scope = "" if _UNIVERSAL.search(sentence) or sentence == opener else opener
        context = (section, scope, before if refers_back else "")
        is_vital = (
            in_block
            or VITAL.search(re.sub(label_lists.any_label(labels), "", sentence))
            or item.match(sentence)
            or label_lists.find_lists(sentence, labels)
        )
        # Equal lines of a schema are no repeats.
        repeats = sum(rule.text == sentence for rule in found) if in_block else 0
        found.append(Sentence(sentence, (*context, repeats), bool(is_vital)))
        section += bool(_HEADING.match(sentence))
    return found


def lost(before: Sequence[Sentence], after: Sequence[Sentence]) -> list[Sentence]:
    """The sentences that are gone, other than repeats of one that stays."""
    fewer = Counter(rule.text for rule in before) - Counter(rule.text for rule in after)
    return [rule for rule in before if rule.text in fewer and rule not in after]


def braced(text: str) -> list[tuple[int, int]]:
    opened, spans = [], []
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            spans.append((opened.pop(), brace.end()))
    return spans
