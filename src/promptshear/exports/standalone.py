"""Applies a prompt as its run did. Exports copy this file, with the modules that it needs."""

import base64
import json
import math
import os
import re
import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from operator import mul
from typing import Any
from urllib.parse import parse_qsl

from promptshear.models.chat_models import ChatTemplate, load_tokenizer, writer_class
from promptshear.models.local.tool_calls import with_tool_calls
from promptshear.models.matching import match_label, tool_call_line, without_reasoning
from promptshear.models.server.first_tokens import spelled, top_list_scores
from promptshear.prompts.rendering import render_code

Json = dict[str, Any]
Cells = Mapping[str, Any]


class ExportedPrompt:
    """The model is loaded, or the key read, on first use."""

    def __init__(self, config: Json) -> None:
        self.config = config
        self.classes, self.labels = list(config["labels"]), list(config["labels"].values())

    @cached_property
    def model(self) -> "_Server | _Transformer":
        return (_Server if "base_url" in self.config else _Transformer)(self.config)

    def predict(self, row: Cells) -> str | None:
        """The row's class or text. None if the model gave no class."""
        if self.config["ranked"]:
            scores = self._class_scores(row)
            return self.classes[scores.index(max(scores))] if len(set(scores)) > 1 else None
        text = self.model.reply(row)
        end = min((text.index(m) for m in self.config["stop"] if m and m in text), default=None)
        if not self.labels:
            return without_reasoning(text[:end]).strip()
        return None if (index := match_label(text, self.labels)) is None else self.classes[index]

    def probabilities(self, row: Cells) -> dict[str, float]:
        model = self.model
        if isinstance(model, _Server) and not (self.config["ranked"] or model.is_exact):
            scores = model.reply_scores(row, self.labels)
        else:
            scores = self._class_scores(row)
        odds = [math.exp(score - max(scores)) for score in scores]
        return {name: own / sum(odds) for name, own in zip(self.classes, odds, strict=True)}

    def answer_lines(self) -> None:
        for line in filter(bytes.strip, sys.stdin.buffer):
            print(json.dumps(self.predict(json.loads(line))), flush=True)

    def _class_scores(self, row: Cells) -> list[float]:
        if not (readout := self.config["readout"]):
            return self.model.scores(row, self.labels, [])
        words = list({word: None for own in readout["words"].values() for word in own})
        if readout["states"] and isinstance(self.model, _Transformer):
            scores, weights = self.model.features(row, self.labels), self._state_weights
        else:
            scores = self.model.scores(row, self.labels, words)
            own = [readout["words"].get(name, {}) for name in self.classes]
            weights = [[by_word.get(word, 0.0) for word in words] for by_word in own]
        features = scores[len(self.labels) :]
        return [
            readout["label_weight"] * score + readout["bias"][name] + sum(map(mul, own, features))
            for name, score, own in zip(self.classes, scores, weights, strict=False)
        ]

    @cached_property
    def _state_weights(self) -> list[list[float]]:
        weights = array("f", base64.b64decode(self.config["readout"]["states"])).tolist()
        width = len(weights) // len(self.classes)
        return [weights[first : first + width] for first in range(0, len(weights), width)]


def _cell(value: object) -> str:
    """As a run reads a cell: a missing one is empty, and 2.0 is 2."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False)
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _column(row: Cells, name: str) -> str:
    """A dotted path such as user.name leads into a nested value."""
    outer, *path = [name] if name in row else name.split(".")
    value = row[outer]
    try:
        for key in path:
            value = json.loads(value) if isinstance(value, str) else value
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        return ""
    return _cell(value)


def _chat(config: Json, row: Cells, fill: Callable[[str], str] = str, mask: str = "") -> list[Json]:
    """The messages for a row. All of the row's text passes through `fill`."""
    chat = []
    for role, pieces in config["messages"]:
        if role == "placeholder":
            turns = json.loads(_column(row, pieces[0]["column"]).strip() or "[]")
            chat += [turn | {"content": fill(turn.get("content") or "")} for turn in turns]
            continue
        text, outputs = "", _code_outputs(config, pieces, row)
        for piece in pieces:
            if isinstance(piece, str):
                text += piece
            elif "code" in piece:
                text += fill(outputs.pop(0))
            elif piece["column"] in config["inputs"]:
                text += fill(_column(row, piece["column"]))
            else:
                text = _with_mask(text, mask)
        chat.append({"role": role, "content": text})
    return chat


def _code_outputs(config: Json, pieces: list[Any], row: Cells) -> list[str]:
    code = tuple(piece["code"] for piece in pieces if isinstance(piece, dict) and "code" in piece)
    if not code:
        return []
    cells = {name: _column(row, name) for name in config["inputs"]}
    return render_code(code, config["variables"] | cells)


def _with_mask(text: str, mask: str) -> str:
    return f"{text} {mask}" if text[-1:].strip() else text + mask


def _agreed(spellings: list[list[int]]) -> list[int]:
    """The tokens that all begin with."""
    places = zip(*spellings, strict=False)
    return [own[0] for own in takewhile(lambda own: len(set(own)) == 1, places)]


def _joined(chat: list[Json]) -> str:
    return "\n\n".join(message["content"] for message in chat)


class _Server:
    def __init__(self, config: Json) -> None:
        import openai

        address, _, query = config["base_url"].partition("?")
        key = os.environ[name].strip() if (name := config["key_variable"]) else "unset"
        self.client = openai.OpenAI(
            base_url=address, default_query=dict(parse_qsl(query)), api_key=key
        )
        self.config, self.is_exact = config, config["exact_scores"]

    def reply(self, row: Cells) -> str:
        return self._ask(row, self.config["reply_request"])[0]

    def scores(self, row: Cells, labels: Sequence[str], words: Sequence[str]) -> list[float]:
        request, tokens = self.config["scoring_request"], self.config["label_tokens"]
        if not tokens:
            return top_list_scores(self._ask(row, request)[1], labels)[0]
        text = _joined(_chat(self.config, row))
        ids = [tokens[spelled(label, text, self.config["chat"])] for label in labels]
        named = {"logprob_token_ids": ids, "return_tokens_as_token_ids": True}
        top = dict(self._ask(row, request | named)[1])
        return [top[f"token_id:{number}"] for number in ids]

    def reply_scores(self, row: Cells, labels: Sequence[str]) -> list[float]:
        """From the first token of the reply. The label that it states always leads."""
        listing = {k: v for k, v in self.config["scoring_request"].items() if "logprobs" in k}
        text, top = self._ask(row, self.config["reply_request"] | listing)
        scores, index = top_list_scores(top, labels)[0], match_label(text, labels)
        if index is not None and index != scores.index(max(scores)):
            scores[index] = max(scores) + 0.02
        return scores

    def _ask(self, row: Cells, request: Json) -> tuple[str, list[tuple[str, float]]]:
        """The reply, and the tokens that might have begun it, with their log-probabilities."""
        chat = _chat(self.config, row)
        if self.config["chat"]:
            path, body = "/chat/completions", request | {"messages": chat}
        else:
            path, body = "/completions", request | {"prompt": _joined(chat)}
        choice = self.client.post(path, cast_to=object, body=body)["choices"][0]  # type: ignore[index]
        message = choice.get("message") or {"content": choice["text"]}
        text = message.get("content") or ""
        if calls := message.get("tool_calls"):
            text = "\n".join(
                tool_call_line(c["function"]["name"], c["function"].get("arguments")) for c in calls
            )
        elif isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        listed = choice.get("logprobs") or {}
        if steps := listed.get("content"):
            top = [(e["token"], e["logprob"]) for e in steps[0].get("top_logprobs") or []]
        else:
            top = list(((listed.get("top_logprobs") or [{}])[0] or {}).items())
        # Servers write -9999 or less where they have no log-probability.
        return without_reasoning(text), [(t, p) for t, p in top if p is not None and p > -9000]


class _Transformer:
    def __init__(self, config: Json) -> None:
        import torch
        import transformers as hf

        self.config, self.chat, self.masked = config, config["chat"], config["masked"]
        architecture = hf.AutoConfig.from_pretrained(config["model"])
        self.tokenizer = load_tokenizer(config["model"], architecture)
        self.template = ChatTemplate(self.tokenizer, self.config["tools"])
        self.end_of_turn = self.template.end_of_turn if self.chat else None
        kind = hf.AutoModelForMaskedLM if self.masked else writer_class(architecture)
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.model = kind.from_pretrained(config["model"], dtype=config["dtype"])
        self.model.to(device).requires_grad_(False)
        self.batch = lambda ids: torch.tensor([ids], device=device)
        if not self.masked:  # The run used none of the model's own sampling or penalties.
            saved = self.model.generation_config.eos_token_id
            ends = [self.tokenizer.eos_token_id, *(saved if isinstance(saved, list) else [saved])]
            ends += self._ids(self.end_of_turn or "")[-1:]
            self.ends = [end for end in ends if end is not None]
            self.model.generation_config = hf.GenerationConfig(eos_token_id=self.ends)
        added = self.tokenizer.added_tokens_decoder
        self.special = {token.content: i for i, token in added.items() if token.special}
        longest_first = map(re.escape, sorted(self.special, key=len, reverse=True))
        self.special_token = re.compile(f"({'|'.join(longest_first) or '(?!)'})")

    def reply(self, row: Cells) -> str:
        config, ids = self.config, self._encode(row)
        context = getattr(self.model.config.get_text_config(), "max_position_embeddings", 0) or 0
        room = context - len(ids) if context > 0 else math.inf
        how = {"max_new_tokens": min(config["max_tokens"], room), "pad_token_id": self.ends[0]}
        if heat := config["temperature"]:
            how |= {"do_sample": True, "temperature": heat, "top_k": config["top_k"] or 0}
        if stop := [mark for mark in config["stop"] if mark]:
            how["stopping_criteria"] = [
                lambda so_far, _: any(m in self._text(so_far[0, len(ids) :]) for m in stop)
            ]
        whole = self.model.generate(
            self.batch(ids), attention_mask=self.batch([1] * len(ids)), **how
        )
        return with_tool_calls(self._text(whole[0, len(ids) :]), config["tools"])

    def scores(self, row: Cells, labels: Sequence[str], words: Sequence[str]) -> list[float]:
        """The log-probability of each label, and then of each word."""
        ids, at, spelt = self._place(row, labels, words)
        if self.masked:  # With one mask for each of a label's tokens.
            sizes = {len(own) for own in spelt}
            steps = {n: self._run(ids[:at] + [ids[at]] * n + ids[at + 1 :], at, n) for n in sizes}
            return [steps[len(own)][range(len(own)), own].sum().item() for own in spelt]
        leads = {tuple(own[:-1]) for own in spelt}
        runs = {lead: self._run([*ids, *lead], at, len(lead) + 1) for lead in leads}
        return [runs[tuple(own[:-1])][range(len(own)), own].sum().item() for own in spelt]

    def features(self, row: Cells, labels: Sequence[str]) -> list[float]:
        """Each label's logit, the hidden state at the answer, and the mean one from the row on."""
        import torch

        ids, at, spelt = self._place(row, labels, ())
        lead = [] if self.masked else _agreed(spelt)
        ids, at = [*ids, *lead], at + len(lead)
        first = len(_agreed([ids[:-1], self._encode(row, blank=True)]))
        output = self.model(self.batch(ids), output_hidden_states=True)
        layers = torch.cat(output.hidden_states[(len(output.hidden_states) - 1) // 2 : -1]).float()
        states = torch.nn.functional.rms_norm(layers, layers.shape[-1:]).mean(0)
        logits = output.logits[0, at, [own[len(lead)] for own in spelt]].float()
        return torch.cat([logits, states[at], states[first:].mean(0)]).tolist()

    def _place(
        self, row: Cells, labels: Sequence[str], words: Sequence[str]
    ) -> tuple[list[int], int, list[list[int]]]:
        """The tokens to read, the one that predicts the answer, and each label's and word's own."""
        ids, decode = self._encode(row), self.tokenizer.decode
        if self.masked:
            at = ids.index(self.tokenizer.mask_token_id)
            starts_line = decode(ids[:at][-2:], skip_special_tokens=True)[-1:] in "\n"
            _, spelt = self._spell(*(("\n", "") if starts_line else ("a", " ")), labels, words)
            return ids, at, spelt
        ending = decode(ids[-4:], clean_up_tokenization_spaces=False)
        gap = ending[len(ending.rstrip()) :]
        before, space = (ending, "") if self.chat else ("a" + gap, "" if gap else " ")
        merged, spelt = self._spell(before, space, labels, words)
        ids = self._started(ids[: len(ids) - merged])
        return ids, len(ids) - 1, spelt

    def _run(self, ids: list[int], first: int, count: int) -> Any:
        return self.model(self.batch(ids)).logits[0, first : first + count].float().log_softmax(-1)

    def _spell(
        self, ending: str, space: str, labels: Sequence[str], words: Sequence[str]
    ) -> tuple[int, list[list[int]]]:
        """How many of the ending's tokens merge into a label, and each label's and word's own."""
        if any(one != other and other.startswith(one) for one in labels for other in labels):
            end = "." if self.masked else self.end_of_turn or "\n"
            labels = [label + end for label in labels]
        before, joined = self._ids(ending), [self._ids(ending + space + label) for label in labels]
        kept = len(_agreed([before, *joined]))
        single = [self._ids(ending + space + word)[-1:] for word in words]
        return len(before) - kept, [ids[kept:] for ids in joined] + single

    def _render(self, row: Cells, fill: Callable[[str], str]) -> str:
        mask = self.tokenizer.mask_token if self.masked else ""
        chat = _chat(self.config, row, fill, mask)
        if self.chat:
            return self.template.render(chat)
        has_mask = mask in _joined(_chat(self.config, row, lambda _: "", mask))
        return _joined(chat) if has_mask else _with_mask(_joined(chat), mask)

    def _encode(self, row: Cells, blank: bool = False) -> list[int]:
        """Special tokens count in the prompt, but in a row they are spelt out as text."""
        cells: list[str] = []

        def mark(text: str) -> str:
            cells.append(text)
            return f"\ue000{len(cells) - 1}\ue001"

        pieces = self.special_token.split(self._render(row, mark))
        if blank or not any(map(self.special_token.search, cells)):
            ids = self._ids(
                self._render(row, lambda cell: "" if blank else cell),
                add_special_tokens=not self.chat,
            )
        else:
            ids = []
            for piece, following in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
                text = re.sub("\ue000([0-9]+)\ue001", lambda match: cells[int(match[1])], piece)
                text = (
                    text.rstrip(" ")
                    if self.masked and following == self.tokenizer.mask_token
                    else text
                )
                ids += self._ids(text, split_special_tokens=True)
                ids += [self.special[following]] if following else []
            if not self.chat:
                sample = self.tokenizer("a", return_special_tokens_mask=True)
                own = [i for i, added in enumerate(sample["special_tokens_mask"]) if not added]
                ids = sample["input_ids"][: own[0]] + ids + sample["input_ids"][own[-1] + 1 :]
        doubled = not self.chat and ids[:2] == [self.tokenizer.bos_token_id] * 2
        return self._started(ids[1:] if doubled else ids)

    def _started(self, ids: list[int]) -> list[int]:
        start = self.tokenizer.bos_token_id
        return ids or [self.tokenizer.eos_token_id if start is None else start]

    def _ids(self, text: str, **options: bool) -> list[int]:
        return self.tokenizer(text, **{"add_special_tokens": False, **options})["input_ids"]

    def _text(self, written: Any) -> str:
        ids = [token for token in written.tolist() if token not in self.ends]
        return self.tokenizer.backend_tokenizer.decode(ids)
