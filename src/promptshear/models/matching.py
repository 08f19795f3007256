"""Read which label a model's reply names."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence

_TAG = r"(?:think|thinking|thought|reasoning)"
_REASONING = re.compile(rf"<({_TAG})>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Some chat templates open the block themselves, so the reply only closes it.
_UNOPENED_REASONING = re.compile(rf"\A.*</{_TAG}>", re.DOTALL | re.IGNORECASE)

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese put no spaces between words.
_LETTERS = rf"[^\W_{_UNSPACED}]+"
_WORD = re.compile(
    rf"[{_UNSPACED}]"
    rf"|(?:(?<![\w-])-)?\d+(?:\.\d+)?(?!{_LETTERS})"  # -1 and 1.5 are not 1.
    rf"|{_LETTERS}(?:['\u2019]{_LETTERS})*[+#]*"  # C++ is not C, and I'd holds no D.
)
_ARTICLE = re.compile(
    r"(?:\ba|(?:^|(?<=[.!?] ))[AI]) (?!(?:is|was|because|since|seems|fits)\b)(?=[^\W_])",
    re.MULTILINE,
)
_JSON_START = re.compile(r'\{\s*"')
_JSON_KEY = re.compile(r'"[^"\n]*"\s*:')
_ANSWER_KEYS = {"label", "answer", "class", "category", "classification", "prediction", "result"}


def without_reasoning(text: str) -> str:
    """Drop reasoning blocks, closed or not.

    >>> without_reasoning("<think>It could be spam.</think> ham")
    'ham'
    """
    visible = _UNOPENED_REASONING.sub("", _REASONING.sub("", text))
    return text if visible == text else visible.strip()


def match_label(reply: str, labels: Sequence[str]) -> int | None:
    """The index of the label that a reply names, or None if it names none.

    A first line or JSON value that is a label and nothing else decides. Otherwise the longest
    label found as whole words wins, and of equals the first.

    >>> match_label("I would say: NOT spam!", ["spam", "not spam"])
    1
    """
    text = without_reasoning(reply).strip()
    fields = _json_fields(text)
    answers = [value for key, value in fields if _ANSWER_KEYS.intersection(_words(key))]
    values = [value for _, value in fields]
    if not fields and _JSON_START.search(text):
        text = _JSON_KEY.sub(" ", text)  # JSON that was cut off: its keys are still no answers.
    for passages in (answers, values) if fields else ([text.partition("\n")[0], text],):
        for passage in passages:
            if (index := _whole_label(passage, labels)) is not None:
                return index
        if (index := _longest_label("\n".join(passages), labels)) is not None:
            return index
    outside_json = text[: text.find("{")] + " " + text[text.rfind("}") + 1 :]
    return _longest_label(outside_json, labels) if fields else None


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return _WORD.findall(plain.casefold())


def _whole_label(text: str, labels: Sequence[str]) -> int | None:
    if text.strip() in labels:
        return labels.index(text.strip())
    words = _words(text)
    same = [index for index, label in enumerate(labels) if words and _words(label) == words]
    return max(same, key=lambda index: (labels[index] in text, len(labels[index])), default=None)


def _longest_label(text: str, labels: Sequence[str]) -> int | None:
    spaced = f" {' '.join(_words(text))} "
    without_articles = f" {' '.join(_words(_ARTICLE.sub('', text)))} "
    ranks = {}
    for index, label in enumerate(labels):
        phrase = " ".join(_words(label))
        if phrase:
            place = (without_articles if len(phrase) == 1 else spaced).find(f" {phrase} ")
        else:
            place = text.find(label)  # An emoji or a sign.
        if place >= 0:
            # The last two tell apart labels that differ only in case or punctuation.
            ranks[index] = (len(phrase or label), -place, label in text, len(label))
    return max(ranks, key=ranks.__getitem__, default=None)


def _json_fields(text: str) -> list[tuple[str, str]]:
    """The keys and values of a reply's JSON object, wherever in the reply it stands."""
    if not (start := _JSON_START.search(text)):
        return []
    try:
        document, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start())
    except (ValueError, RecursionError):
        return []
    return list(_leaves("", document))


def _leaves(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(name, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(key, inner)
    else:
        yield key, value if isinstance(value, str) else json.dumps(value)
        if value is True:
            yield "", key  # {"spam": true}
