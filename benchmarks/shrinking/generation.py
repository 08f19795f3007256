"""Greedy replies from plain `transformers`, so that the product does not grade itself."""

import hashlib
import json
import re
from functools import cached_property
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH = 12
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
        self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    @cached_property
    def model(self):
        return AutoModelForCausalLM.from_pretrained(self.name, dtype=torch.bfloat16)

    def length(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def replies(self, system: str, inputs: list[str], limit: int) -> list[str]:
        texts = [self._rendered(system, text) for text in inputs]
        missing = [text for text in texts if not self._path(text, limit).exists()]
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            for text, reply in zip(batch, self._generate(batch, limit), strict=True):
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
        key = hashlib.sha256(json.dumps([self.name, text, limit]).encode()).hexdigest()
        return self.cache / f"{key}.json"

    def _generate(self, texts: list[str], limit: int) -> list[str]:
        batch = self.tokenizer(texts, padding=True, add_special_tokens=False, return_tensors="pt")
        output = self.model.generate(
            input_ids=batch.input_ids,
            attention_mask=batch.attention_mask,
            do_sample=False,
            max_new_tokens=limit,
            pad_token_id=self.tokenizer.pad_token_id,
        )
        written = output[:, batch.input_ids.shape[1] :]
        return self.tokenizer.batch_decode(written, skip_special_tokens=True)
