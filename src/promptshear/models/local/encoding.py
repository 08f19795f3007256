"""Chats as token ids, exactly as a plain call to the tokenizer would give them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from jinja2 import TemplateError
from tokenizers import Tokenizer

from promptshear.errors import UsageError
from promptshear.models.base import Chat, Message
from promptshear.models.chat_models import ChatTemplate
from promptshear.models.local.engine.prefix_tree import Ints
from promptshear.models.local.prefix_tokenizer import LEAST_CHARACTERS, encode_alike
from promptshear.prompts.template import Span

_ROW_MARK = "\ue000{}\ue001"  # Private-use characters, which no template rewrites.
_ROW_MARKS = re.compile("\ue000([0-9]+)\ue001")


class Encoder:
    def __init__(
        self, tokenizer: Any, *, chat: bool, masked: bool, tools: Sequence[Any] = ()
    ) -> None:
        self.tokenizer = tokenizer
        self.chat = chat
        self.masked = masked
        self._template = ChatTemplate(tokenizer, tools)
        self._start_token = tokenizer.bos_token_id
        self._backend: Tokenizer = tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self.length = lru_cache(4096)(lambda text: len(self.ids(text)))
        added = self._backend.get_added_tokens_decoder()
        self._special_ids = {token.content: i for i, token in added.items() if token.special}
        longest_first = sorted(self._special_ids, key=len, reverse=True)
        self._special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def is_plain(self, text: str) -> bool:
        return not self._special.search(text)

    def takes_system(self) -> bool:
        """Some chat templates refuse a system message, and some drop it."""
        chat = (Message("system", (Span("Be brief."),)), Message("user", (Span("Hello."),)))
        try:
            return "Be brief." in self.render(chat)
        except UsageError:
            return False

    @property
    def end_of_turn(self) -> str | None:
        return self._template.end_of_turn if self.chat else None

    def ids(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def split(self, text: str) -> list[str]:
        # Tokens that share a character stay together, so that every piece is valid text.
        offsets = self._backend.encode(text, add_special_tokens=False).offsets
        cuts = sorted({0, len(text), *(end for start, end in offsets if end > start)})
        return [text[start:end] for start, end in pairwise(cuts)]

    def render(self, chat: Chat) -> str:
        """The text that the model reads."""
        return self._render(chat, None)

    def encode(self, chats: Sequence[Chat], suffixes: Sequence[str] = ()) -> list[Ints]:
        suffixes = suffixes or [""] * len(chats)
        texts = [self.render(chat) + suffix for chat, suffix in zip(chats, suffixes, strict=True)]
        groups: dict[str, list[int]] = defaultdict(list)
        for place, chat in enumerate(chats):
            spans = (span for message in chat for span in message.spans)
            opening = "".join(s.text for s in takewhile(lambda span: span.kind != "row", spans))
            groups[opening if len(opening) >= LEAST_CHARACTERS else ""].append(place)
        found: dict[int, Ints] = {}
        for places in groups.values():
            own = encode_alike(self._encode_texts, [texts[place] for place in places])
            found.update(zip(places, own, strict=True))
        for place, chat in enumerate(chats):
            if not self._rows_are_plain(chat):
                found[place] = np.array(self._guard(chat, suffixes[place]), np.int64)
        return [self.started(self._single_start(found[place])) for place in range(len(chats))]

    def _encode_texts(self, texts: list[str]) -> list[Ints]:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=not self.chat)
        return [np.array(encoding.ids, np.int64) for encoding in encodings]

    def started(self, ids: Ints) -> Ints:
        """A model cannot continue nothing, so an empty text is read as the start token."""
        if len(ids):
            return ids
        start = self._start_token
        return np.array([self.tokenizer.eos_token_id if start is None else start], np.int64)

    def encode_with_offsets(self, chat: Chat) -> tuple[str, list[tuple[int, int]]]:
        """The rendered text and where each token lies in it."""
        text = self.render(chat)
        encoding = self._backend.encode(text, add_special_tokens=not self.chat)
        doubled = len(encoding.ids) - len(self._single_start(np.array(encoding.ids)))
        return text, encoding.offsets[doubled:]

    @cached_property
    def whole_words(self) -> dict[int, str]:
        """Tokens that spell a word by themselves where a label would stand."""
        texts = self._backend.decode_batch([[i] for i in range(self._backend.get_vocab_size())])
        words = sorted({word for text in texts if (word := text.strip()).isalpha()})
        lead = "\n" if self.chat else "a "
        skip = len(self.ids(lead.rstrip(" ")))
        spelt = self._backend.encode_batch_fast([lead + w for w in words], add_special_tokens=False)
        return {e.ids[-1]: w for w, e in zip(words, spelt, strict=True) if len(e.ids) == skip + 1}

    def _render(self, chat: Chat, rows: list[str] | None) -> str:
        """Given `rows`, row text is moved there and marks stand in for it."""
        texts = []
        for message in chat:
            pieces: list[str] = []
            for span in message.spans:
                if span.kind == "mask":
                    pieces.append(self._mask(pieces[-1] if pieces else ""))
                elif span.kind == "row" and rows is not None:
                    pieces.append(_ROW_MARK.format(len(rows)))
                    rows.append(span.text)
                else:
                    pieces.append(span.text)
            texts.append("".join(pieces))
        if self.chat:
            return self._through_template(chat, texts)
        text = "\n\n".join(texts)
        return text + self._mask(text) if self.masked and not self._has_mask(chat) else text

    def _through_template(self, chat: Chat, texts: list[str]) -> str:
        messages = [message.as_json(text) for message, text in zip(chat, texts, strict=True)]
        try:
            return self._template.render(messages)
        except TemplateError as error:
            raise UsageError(
                f"The model's chat template refused the messages ({error}). Put the whole prompt "
                "in --prompt, or use --no-chat-template."
            ) from error

    def _mask(self, before: str) -> str:
        if not self.masked:
            raise UsageError(
                "{mask} needs a masked model. Remove it; the label follows the prompt."
            )
        space = "" if before[-1:].isspace() or not before else " "
        return f"{space}{self.tokenizer.mask_token}"

    def _has_mask(self, chat: Chat) -> bool:
        return any(
            span.kind == "mask"
            or (span.kind == "template" and self.tokenizer.mask_token in span.text)
            for message in chat
            for span in message.spans
        )

    def _rows_are_plain(self, chat: Chat) -> bool:
        return all(self.is_plain(s.text) for m in chat for s in m.spans if s.kind == "row")

    def _guard(self, chat: Chat, suffix: str) -> list[int]:
        """Encode so that special tokens count in the template but are spelt out in rows."""
        rows: list[str] = []
        pieces = self._special.split(self._render(chat, rows) + suffix)
        ids: list[int] = []
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
            if piece in self._special_ids:
                ids.append(self._special_ids[piece])
                continue
            text = _ROW_MARKS.sub(lambda mark: rows[int(mark[1])], piece)
            if self.masked and following == self.tokenizer.mask_token:
                text = text.rstrip(" ")
            ids += self._literal.encode(text, add_special_tokens=False).ids
        if self.chat:
            return ids
        sample = self._backend.encode("a")
        own = [i for i, added in enumerate(sample.special_tokens_mask) if not added]
        return sample.ids[: own[0]] + ids + sample.ids[own[-1] + 1 :]

    @cached_property
    def _literal(self) -> Tokenizer:
        literal = Tokenizer.from_str(self._backend.to_str())
        literal.encode_special_tokens = True
        return literal

    def _single_start(self, ids: Ints) -> Ints:
        """A prompt that spells out its own start token must not get a second."""
        doubled = not self.chat and ids[:2].tolist() == [self._start_token] * 2
        return ids[1:] if doubled else ids
