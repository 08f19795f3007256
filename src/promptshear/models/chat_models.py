"""Load a chat model, and apply its template alike on any day. Exports copy this file."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

Messages = list[dict[str, Any]]

_TODAY = datetime(2025, 1, 1)  # For templates that hold the date, or scores would change overnight.
_DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_OPEN_REASONING = re.compile(r"<((?:\w+:)?(?:think|thinking|thought|reasoning))>(\s*)\Z")
_SAMPLE = [{"role": "user", "content": "Ping"}, {"role": "assistant", "content": "Pong"}]


class ChatTemplate:
    def __init__(self, tokenizer: Any, tools: Sequence[Any] = ()) -> None:
        self._tokenizer = tokenizer
        self._tools = list(tools) or None

    def render(self, messages: Messages) -> str:
        """Some templates open a reasoning block whatever they are told, so it is closed."""
        if messages[-1]["role"] == "assistant" and messages[-1]["content"]:  # A prefill.
            return self._apply(messages, self._needs_parts, continue_final_message=True)
        text = self._apply(messages, self._needs_parts, add_generation_prompt=True)
        if self._opens_reasoning and (tag := _OPEN_REASONING.search(text)):
            return text + (f"\n</{tag[1]}>\n\n" if tag[2] else f"</{tag[1]}>")
        return text

    @cached_property
    def end_of_turn(self) -> str | None:
        """The token after a reply. In Gemma and Phi, it is not the `eos_token`."""
        after = self._sample(2, self._needs_parts).partition("Pong")[2].lstrip()
        tokens = [t for t in self._tokenizer.get_added_vocab() if t.strip() and after.startswith(t)]
        return max(tokens, key=len, default=self._tokenizer.eos_token)

    @cached_property
    def _opens_reasoning(self) -> bool:
        """Asked of a sample, since a user's own text may end with such a tag."""
        return bool(_OPEN_REASONING.search(self._sample(1, self._needs_parts)))

    @cached_property
    def _needs_parts(self) -> bool:
        """Some multimodal templates drop any content that is not a list of typed parts."""
        return "Ping" not in self._sample(1, False) and "Ping" in self._sample(1, True)

    @cached_property
    def _with_fixed_date(self) -> str | None:
        """The source is edited, since `transformers` lets no function of ours into a template."""
        source, calls = _DATE_CALL.subn(
            lambda call: repr(_TODAY.strftime(call[2])),
            self._tokenizer.get_chat_template(tools=self._tools),
        )
        return source if calls else None

    def _sample(self, turns: int, in_parts: bool) -> str:
        try:
            return self._apply(_SAMPLE[:turns], in_parts, add_generation_prompt=turns == 1)
        except Exception:  # A template is a program, and may refuse the sample in any way.
            return ""

    def _apply(self, messages: Messages, in_parts: bool, **ending: bool) -> str:
        if in_parts:
            messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        text: str = self._tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            tools=self._tools,
            enable_thinking=False,
            chat_template=self._with_fixed_date,
            **ending,
        )
        return text


def load_tokenizer(name: str, config: Any) -> Any:
    """A multimodal checkpoint may keep its chat template in a file for its processor only."""
    from transformers import AutoTokenizer
    from transformers.utils import cached_file

    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if hasattr(config, "vision_config") and not tokenizer.chat_template:
        path = cached_file(name, "chat_template.json", _raise_exceptions_for_missing_entries=False)
        tokenizer.chat_template = path and json.loads(Path(path).read_bytes())["chat_template"]
    return tokenizer


def writer_class(config: Any) -> Any:
    """The `transformers` class that loads the model with a head that writes text, if any does."""
    import transformers as hf
    from transformers.models.auto import modeling_auto as auto

    if config.model_type in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return hf.AutoModelForCausalLM
    multimodal = config.model_type in auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return hf.AutoModelForImageTextToText if multimodal else None
