"""Read the answer that a model's reply states. Exports copy this file, so it needs no package.

Prose is first reduced to an outline: lower-case words and punctuation, each followed by a space,
in which `@2` stands for the label with index 2, or `#2` if that label is a number. Patterns then
strike out the labels that are only mentioned, and look for a statement among the rest.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

_THINK = r"(?:think|thinking|thought|reasoning)"
_REASONING = re.compile(rf"<({_THINK})>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Some chat templates open the block themselves, so the reply only closes it.
_UNOPENED_REASONING = re.compile(rf"\A.*</{_THINK}>", re.DOTALL | re.IGNORECASE)

_ANSWER = "answer|label|class|category|classification|prediction|result|verdict|decision|output"
_ASIDE = (
    "reasons?|reasoning|why|explanation|rationale|analysis|justification|thoughts?|notes?|evidence"
    "|confidence|probability|id|options|alternatives?|scratchpad"
)
_TAGGED = re.compile(
    r"<(?P<key>\w+)>(?P<value>[^<]*)(?:</(?P=key)>|\Z)|\\boxed\{(?P<boxed>[^}]*)\}"
)
_JSON_START = re.compile(r"""\{\s*["']""")
_STRING = r""""(?:[^"\\]|\\.)*"?|'[^']*'?"""  # A reply may be cut off inside one.
_JSON_FIELD = re.compile(rf"""["']([^"'\n]*)["']\s*:\s*({_STRING}|\[[^\]{{]*(?:\]|\Z)|[\w.+-]+)""")

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese put no spaces between words.
_LETTERS = rf"[^\W_{_UNSPACED}]+"
_TOKEN = re.compile(
    rf"(?P<word>[{_UNSPACED}]"
    rf"|(?:(?<![\w-])-)?\d+(?:\.\d+)?(?!{_LETTERS})"  # -1 and 1.5 are not 1.
    rf"|(?i:e\.g|i\.e)\.|{_LETTERS}(?:'{_LETTERS})*[+#]*)"  # C++ is not C, and I'd holds no D.
    r"|\S|\n"
)
_SIGNS = str.maketrans("\u2212\u2019“”。、\u2013\u2014→|&", '-\'"".,--://', "\ufe0f")
_BREAKS = ".,;:!?\n"
# A label that is also an everyday word is that word where another follows it: "no doubt".
_EVERYDAY = re.compile(
    r"I (?!is|because|or\b|and\b)\w|(?<!more )(?i:other than)"
    r"|(?:a|^A|(?<=[.!?:] )A|(?i:no|other)|(?<=.)(?<!\n)\d+) (?!(?:is|was|because|since|as|seems"
    r"|fits|or|nor|and|but|to|out|stars?|points?|for|would|should|it|this|the|there|I|on|with|here"
    rf"|given|based|being|means|if|rather|than|not|way|rating|{_ANSWER})\b)"
    rf"[^\W\d_{_UNSPACED}]",
    re.MULTILINE,
)

_L = r"(?:[@#]\d+ )"
_NUMBER = r"(?:#?-?\d+(?:\.\d+)? )"
_WORD = r"(?:[\w@#][^ ]* )"
_START = r"(?:^ |(?<=[.!?\n] ))"  # Of a sentence.
_LINK = "but|so|because|since|as|which|therefore|thus|hence|however|though|although|given|due|not"
_END = rf"(?=$|[.,;:!\n()-] |(?:{_LINK}) )"
_FILLER = (
    r"(?:(?:[:=(\n-]|is|are|was|be|would|should|must|will|seems|appears|to|it|this|that|an?|the"
    r"|about|as|under|of|for|here|then|i|think|say|most|more|very|likely|option|letter|still"
    r"|best|overall|[a-z]+(?<!on)ly) ){0,7}"
)
_HEDGE = rf"(?:(?:maybe|perhaps|could|might|may|also|even|else) |{_FILLER}){{0,2}}"
_CORRECTION = rf"correction|wait|second thought|{_START}actually"
_IN_CLAUSE = rf"(?:(?!(?:but|so|because|since|which|therefore|thus|hence|and) ){_WORD})"


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^ ])(?:{'|'.join(choices)})")


_MENTIONED = _pattern(
    rf"{_START}[^.!?\n]*\? ",  # A question.
    rf"{_START}(?:is|does) (?:this|it|the) [^.,:\n]*",
    rf"{_START}(?:text|ticket|review|input|question|message|email|sentence) : {_WORD}{{3}}[^\n]*",
    r"(?:if [^.!\n]{0,80}(?:were|was|had)|otherwise) [^.!\n]*"
    r"(?:would|could) (?:be|have been) [^.!\n]*",
    rf"(?:if|whether|unless|although|though|while|whereas|despite|except|unlike)"
    rf" {_IN_CLAUSE}*",
    rf"(?:than|instead of|opposed to|apart from|at first|initially) {_IN_CLAUSE}{{0,6}}?{_L}",
    rf"with (?:some|a few|a hint of|a touch of) {_L}",
    rf"{_NUMBER}(?:to|through|-) {_NUMBER}|between {_NUMBER}and {_NUMBER}",  # A scale.
    rf"{_NUMBER}\( {_WORD}+\) to {_NUMBER}|(?:out of|(?<=\d )/) {_NUMBER}|{_NUMBER}- point ",
    rf"(?:where|with) {_NUMBER}(?:is|being|means|=) [^.,)\n]*|{_NUMBER}(?:being|=) ",
    rf"{_L}(?=: {_L}(?:$|[.\n]))",  # A heading that happens to be a label.
)
_NEGATED = _pattern(
    r"(?:not(?! only| just| sure)|never|neither|nor|nothing(?! but)|hardly|far from|rules? out"
    r"|(?:no|without)(?! doubt| a doubt| question| it | this | the | i )|unrelated|unlikely"
    rf"|anything but|nicht|kein|pas|não|不|非(?! 常)) {_IN_CLAUSE}{{0,6}}?{_L}"
    rf"(?:(?:, {_L})*(?:, )?(?:or|nor|/) {_FILLER}{_L})*",
    rf"non (?:- )?{_L}|{_L}- free |{_L}[:=-] (?:no|false) (?!{_WORD})",
    rf"{_L}(?:\) |(?!it |this |there |i ){_WORD})?(?:is|are|was|does|would|seems|can) (?:not|be )?"
    r"(?:(?<=not) |wrong|incorrect|irrelevant|unlikely|ruled out)",
)
_OPTIONS = _pattern(
    rf"{_L}(?:, {_L})*(?:(?:\) |{_WORD})?(?:[.,(] )?(?:or|and|vs|versus|/) {_HEDGE}{_L})+",
    rf"{_L}(?:, (?:maybe |perhaps |possibly )?{_L})+(?!{_WORD})",
    rf"{_L}(?:, )?(?:or|and|/) {_HEDGE}$",
    rf"(?:^ |(?<=\n ))(?:(?:[(-] |\d+ [.)] )?{_L}(?:[:.)(-] [^\n]*)?(?:\n |$)){{2,}}",
    rf"(?:{_L}[.)] (?:(?!{_L})[^ \n]+ ){{1,8}}){{3,}}",
)
_REFUSAL = _pattern(
    r"i (?:can not|could not|will not|am unable|am not|do not (?:know|have)|need more|apologize) ",
    r"(?:sorry|unable to|as an ai|not enough|insufficient|unclear|not sure|hard to (?:say|tell)) ",
    r"(?:can not be determined|please provide) ",
)
# Each has the answer as its only label. Earlier patterns outrank later ones. The flag says that
# the last match counts; otherwise the first does.
_STATEMENTS = (
    (True, _pattern(rf"(?:final answer|{_CORRECTION}) (?:, |no )*{_FILLER}{_L}")),
    (False, _pattern(rf"^ (?:(?:{_ANSWER}) : )?{_L}(?:[.!] )?(?:\n|$)")),
    (True, _pattern(rf"(?:{_ANSWER}|conclusion|choice) (?=is |[:=\n-] |\w+ be ){_FILLER}{_L}")),
    (False, _pattern(rf"^ (?:[(-] )?{_L}(?:{_END}|(?=(?:it|this|the|there|i) ))")),
    (
        True,
        _pattern(
            rf"(?:classif|categori|label|rat|rout|assign|mark)\w* {_WORD}{{0,3}}?(?:as|to) "
            rf"{_FILLER}{_L}",
            rf"(?:choose|pick|select|go with|say|give|rate|belongs (?:in|to)) {_FILLER}{_L}",
            rf"{_L}(?:\) )?(?:fits|(?:is|seems) {_FILLER}(?:correct|right|best|better|{_ANSWER})) ",
            rf"(?:so|therefore|thus|hence|overall|but|however|instead) (?:, )?{_FILLER}{_L}"
            rf"(?={_WORD}?(?:$|[.,;!\n()] |(?:because|since) ))",
        ),
    ),
    (False, _pattern(rf"(?:[:=] |{_START})(?:[(\n-] )*{_L}(?=$|[.;!\n()-] |, (?!but))")),
)
# These count only in a reply that neither refuses nor breaks off after a "but".
_PREDICATE = _pattern(
    rf"(?:is|are|(?:should|must|would) be|seems|falls|expresses|conveys) {_FILLER}{_L}",
    rf"(?:(?:goes|go|sent|relate[ds]|pertains) to|has an?) {_FILLER}{_L}",
    rf"(?:[,;-] |it ){_L}(?=$|[.!] )",
)
_TURNS = _pattern(r"(?:but|however|yet) [^.!\n@#]*$")
_BREAKS_OFF = re.compile(
    rf"{_L}(?:[^.!\n@#]* )?(?:[,:]|the|an?|and|or|of|to|is|was|that|with|for|in|so) $"
    rf"|{_L}(?:(?:[a-z,_]+ ){{4,}}|[^@#]*[.!] (?:[a-z,_]+ )+)$"
)
_REASON = _pattern(r"(?:because|since|due to|given|(?<=, )as) [^.,;!\n]*")


def tool_call_line(name: str, arguments: object) -> str:
    """A call as a line of JSON, so that metrics and the reading of labels apply to it."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments)
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def without_reasoning(text: str) -> str:
    """Drop reasoning blocks, closed or not.

    >>> without_reasoning("<think>It could be spam.</think> ham")
    'ham'
    """
    visible = _UNOPENED_REASONING.sub("", _REASONING.sub("", text))
    return text if visible == text else visible.strip()


def match_label(reply: str, labels: Sequence[str]) -> int | None:
    """The index of the label that a reply gives as its answer, or None if it gives none.

    >>> match_label("Not shipping, it is billing.", ["billing", "shipping"])
    0
    >>> match_label("It could be billing or shipping.", ["billing", "shipping"])
    """
    return _reader(tuple(labels)).read(reply)


class _LabelReader:
    def __init__(self, labels: tuple[str, ...]) -> None:
        self._labels = [_normal(label) for label in labels]
        self._bare = {label.casefold(): index for index, label in enumerate(labels)}
        self._bare |= {label: index for index, label in enumerate(labels)}
        self._spelt: dict[tuple[str, ...], list[int]] = {}
        for index, label in enumerate(self._labels):
            tokens = list(_TOKEN.finditer(label.casefold()))
            words = [t[0] for t in tokens if t["word"]] or [t[0] for t in tokens]  # Or an emoji.
            self._spelt.setdefault(tuple(words), []).append(index)
        self._begun = {words[:end] for words in self._spelt for end in range(len(words) + 1)}
        self._opposites = {
            self._spelt[words[1:]][0]: own[0]
            for words, own in self._spelt.items()
            if words[1:] in self._spelt and words[0] in ("not", "non", "no")
        }

    def read(self, reply: str) -> int | None:
        for bare in (reply.strip(), reply.strip(' \n.!?*"').casefold()):
            if bare in self._bare:
                return self._bare[bare]
        fields, rest = _fields(without_reasoning(reply))
        answers = [key for key in fields if _names(_ANSWER, key) and not _names(_ASIDE, key)]
        answers.sort(key=lambda key: not re.fullmatch(f"(final.?)?({_ANSWER})", key))
        others = [key for key in fields if key not in answers and not _names(_ASIDE, key)]
        # A field that is only a label outranks one that has a label among its words.
        whole = [k for k in others if re.fullmatch(rf" {_L}(\W )*", self._outline(fields[k]))]
        keys = answers + whole + ([] if answers else others)
        found = (self._read_prose(text) for text in [*map(fields.__getitem__, keys), rest])
        return next((index for index in found if index is not None), None)

    def _read_prose(self, text: str) -> int | None:
        outline = self._outline(text)
        if not _labels_in(outline):
            return None
        refuses = bool(_REFUSAL.search(outline))
        outline = _MENTIONED.sub(_struck, outline)
        negated = [index for match in _NEGATED.findall(outline) for index in _labels_in(match)]
        outline = _NEGATED.sub(_struck, outline)
        if not re.search(r"(?<![@#\d])\w", outline):  # Nothing but labels.
            return _only(_labels_in(outline))
        plain = _OPTIONS.sub(lambda m: m[0] if _repeats(m[0]) else _struck(m), outline)
        for last, pattern in _STATEMENTS:
            if stated := _labels_in("".join(pattern.findall(plain))):
                return stated[-1 if last else 0]
        if refuses or _TURNS.search(plain):
            return None
        main = _REASON.sub(_struck, plain)
        for sentence in re.split(r" [.!\n](?= )", main):
            if stated := _labels_in("".join(_PREDICATE.findall(f"{sentence} "))):
                return _only(stated)
        if plain != outline or _BREAKS_OFF.search(main):
            return None
        opposites = [self._opposites[index] for index in negated if index in self._opposites]
        return _only(_labels_in(main) or opposites or _labels_in(plain))

    def _outline(self, text: str) -> str:
        text = _normal(text).strip()
        tokens, pieces, at = list(_TOKEN.finditer(text)), [], 0
        while at < len(tokens):
            token = tokens[at]
            at, index = self._label_at(text, tokens, at)
            if index is not None:
                pieces.append(f"{'#' if self._labels[index].lstrip('-').isdigit() else '@'}{index}")
            elif token["word"] or token[0] in f'{_BREAKS}()/="-':
                pieces.append(token[0].casefold().replace(".", "" if token["word"] else "."))
        outline = f" {' '.join(pieces)} "
        for written, meant in (("can't|cannot", "can not"), ("won't", "will not"), ("n't", " not")):
            outline = re.sub(written, meant, outline)
        for written, meant in (("'s ", " is "), ("'m ", " am "), ("'d ", " would ")):
            outline = outline.replace(written, meant)
        # Several words in quotation marks are the row's own, unless they are the whole reply.
        outline = re.sub(r'" [^"\n]*" ', lambda m: "_ " if _is_quotation(m) else m[0], outline)
        return re.sub(r"(\n )+", "\n ", outline.replace('" ', ""))

    def _label_at(
        self, text: str, tokens: Sequence[re.Match[str]], first: int
    ) -> tuple[int, int | None]:
        """The longest label that starts at a token: where the next token is, and its index."""
        start = tokens[first].start()
        words: tuple[str, ...] = ()
        breaks: set[str] = set()
        found: tuple[int, int | None] = (first + 1, None)
        for at in range(first, len(tokens)):
            word, end = tokens[at][0].casefold(), tokens[at].end()
            if (*words, word) not in self._begun:
                word = word.removesuffix(".0")
            if (*words, word) not in self._begun:
                if tokens[at]["word"] or not words:
                    break
                breaks |= {word} & set(_BREAKS)  # Any other sign may join a label's words.
                continue
            words += (word,)
            fits = [i for i in self._spelt.get(words, []) if breaks <= set(self._labels[i])]
            # Part of a longer name, such as card in card_arrival, is not the label.
            in_name = re.fullmatch(r"[^\W_]_", text[max(0, start - 2) : start]) or (
                text[end : end + 1] == "_" and text[start - 1 : start] != "_"
            )
            if fits and not in_name and not (at == first and _EVERYDAY.match(text, start)):
                # Some labels differ only in case or punctuation.
                near = text[max(0, start - 2) : end + 2]
                ranks = {i: (self._labels[i] in near) * len(self._labels[i]) for i in fits}
                found = (at + 1, max(ranks, key=ranks.__getitem__))
        return found


_reader = lru_cache(maxsize=16)(_LabelReader)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_SIGNS)


def _names(kind: str, key: str) -> bool:
    return bool(re.search(rf"(?<![a-z])(?:{kind})(?![a-z])", key))


def _labels_in(outline: str) -> list[int]:
    return [int(index) for index in re.findall(r"(?<![^ ])[@#](\d+)", outline)]


def _only(indexes: Sequence[int]) -> int | None:
    return indexes[0] if len(set(indexes)) == 1 else None


def _struck(match: re.Match[str]) -> str:
    return re.sub(_L, "_ ", match[0])


def _repeats(options: str) -> bool:
    """Whether what looks like a list is one label, said again."""
    indexes = _labels_in(options)
    return len(indexes) > 1 and len(set(indexes)) == 1


def _is_quotation(match: re.Match[str]) -> bool:
    return len(re.findall(_WORD, match[0])) > 2 and match[0].strip() != match.string.strip()


def _fields(text: str) -> tuple[dict[str, str], str]:
    """The text under each JSON key or tag, and what stands outside them."""
    fields: dict[str, str] = {}
    if start := _JSON_START.search(text):
        closed = text.count("}") >= text.count("{")
        end = text.rindex("}") + 1 if closed else len(text)
        for key, value in _json_fields(text[start.start() : end]):
            fields[key] = f"{fields[key]}, {value}" if key in fields else value
        text = f"{text[: start.start()]}\n{text[end:]}"
    for tag in _TAGGED.finditer(text):
        fields[(tag["key"] or "answer").casefold()] = tag["value"] or tag["boxed"] or ""
    return fields, _TAGGED.sub("\n", text)


def _json_fields(text: str) -> Iterator[tuple[str, str]]:
    """By pattern, since models also write JSON that is cut off, or has single quotes."""
    for key, value in _JSON_FIELD.findall(text):
        with suppress(ValueError):
            value = json.loads(value, strict=False) if value[0] == '"' else value
        yield key.casefold(), value
        if value.casefold() in ("true", "false"):  # {"spam": true}
            yield "", "not " * (value.casefold() == "false") + key.removeprefix("is_")
