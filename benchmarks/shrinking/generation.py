"""Greedy replies from plain `transformers`, so that the product does not grade itself."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from promptshear.models.local.engine.kernels import bfloat16_is_fast, keep_freed_memory
from promptshear.prompts.prefixes import common_prefix

BATCH = 40
_EVERY_ROW = -1
PRECISION = "bfloat16" if bfloat16_is_fast(torch.device("cpu")) else "float32"
# Some chat templates print the date, which would change replies and their keys overnight.
DATE_CALL, DATE = re.compile(r"strftime_now\([^)]*\)"), '"15 September 2025"'


def save(path: Path, value: object) -> None:
    """A run that is killed leaves the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=1), encoding="utf-8")
    partial.replace(path)


def load(path: Path):
    return json.loads(path.read_text(encoding="utf-8"))


class Chat:
    """A model whose replies are cached by content. It is loaded at the first one that is not."""

    def __init__(self, name: str, cache: Path) -> None:
        self.name, self.cache = name, cache
        self.tokenizer = AutoTokenizer.from_pretrained(name)

    @cached_property
    def model(self):
        return AutoModelForCausalLM.from_pretrained(self.name, dtype=PRECISION)

    def length(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def replies(self, system: str, inputs: list[str], limit: int) -> list[str]:
        texts = [self._rendered(system, text) for text in inputs]
        missing = [text for text in texts if not self._path(text, limit).exists()]
        for text, reply in self._generate(missing, limit):
            save(self._path(text, limit), reply.strip())
        return [load(self._path(text, limit)) for text in texts]

    def _rendered(self, system: str, text: str) -> str:
        messages = [{"role": "system", "content": system}] if system else []
        return self.tokenizer.apply_chat_template(
            [*messages, {"role": "user", "content": text}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=DATE_CALL.sub(DATE, self.tokenizer.get_chat_template()),
        )

    def _path(self, text: str, limit: int) -> Path:
        key = hashlib.sha256(json.dumps([self.name, PRECISION, text, limit]).encode()).hexdigest()
        return self.cache / f"{key}.json"

    @torch.inference_mode()
    def _generate(self, texts: list[str], limit: int) -> Iterator[tuple[str, str]]:
        """Each text and its reply. The tokens that all texts begin with are read once."""
        if not texts:
            return
        keep_freed_memory()
        ids = self.tokenizer(texts, add_special_tokens=False).input_ids
        shared = common_prefix([tuple(own[:-1]) for own in ids])
        cache = DynamicCache(config=self.model.config)
        self.model(torch.tensor([shared]), cache=cache, use_cache=True, logits_to_keep=1)
        for row, written in self._decode(cache, [own[len(shared) :] for own in ids], limit):
            yield texts[row], self.tokenizer.decode(written, skip_special_tokens=True)

    def _decode(self, cache, rests, limit: int) -> Iterator[tuple[int, list[int]]]:
        """The rows go in one sequence, masked from each other. One that ends makes way for another.

        `generate` would copy the prompt's keys for each row, and keep computing finished ones.
        """
        ends = torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist()
        owners = torch.full([cache.get_seq_length()], _EVERY_ROW)
        waiting, unread, written = enumerate(rests), {}, [[] for _ in rests]
        while unread := unread | dict(islice(waiting, BATCH - len(unread))):
            sizes = torch.tensor([len(own) for own in unread.values()])
            rows = torch.tensor(list(unread)).repeat_interleave(sizes)
            earlier, owners = len(owners), torch.cat([owners, rows])
            sees = ((owners == _EVERY_ROW) | (owners == rows[:, None])).tril(earlier)
            logits = self.model(
                torch.tensor([[token for own in unread.values() for token in own]]),
                attention_mask=sees[None, None],
                position_ids=sees.sum(1)[None] - 1,
                cache=cache,
                use_cache=True,
                logits_to_keep=sizes.cumsum(0) - 1,
            ).logits[0]
            for row, token in zip(list(unread), logits.argmax(1).tolist(), strict=True):
                unread[row] = [] if token in ends else [token]
                written[row] += unread[row]
                if token in ends or len(written[row]) == limit:
                    del unread[row]
                    yield row, written[row]
            if not (kept := torch.isin(owners, torch.tensor([_EVERY_ROW, *unread]))).all():
                owners = owners[kept]
                for layer in cache.layers:
                    layer.keys, layer.values = layer.keys[:, :, kept], layer.values[:, :, kept]
