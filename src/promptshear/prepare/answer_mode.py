"""How a class is read: from the model's reply, or by ranking the labels' probabilities."""

import math
from collections.abc import Sequence
from typing import cast

from promptshear.config.settings import Answer, Settings, TaskSettings
from promptshear.errors import UsageError
from promptshear.models.asking import ask_directly
from promptshear.models.base import Chat, Complete, Model, ModelInfo, Query, Reply
from promptshear.models.matching import match_label
from promptshear.models.server.probe import SAMPLES
from promptshear.models.server.scores import begins_with_label
from promptshear.prepare.backends import Backend
from promptshear.search.registry import METHODS

_STEP = 16  # Token limits are multiples of this.
_SPARE_TOKENS = 8  # For a few words around the label.
_FIRST_LOOK, _LONG_LOOK = 32, 384


def is_from_paper(settings: TaskSettings) -> bool:
    return isinstance(settings, Settings) and METHODS[settings.method].from_paper


def wanted_answer(settings: TaskSettings, model: ModelInfo) -> Answer:
    if settings.answer == "ranked":
        return "ranked"
    if not (settings.answer or settings.max_tokens):
        return "reply" if (model.chat or model.billed) and not is_from_paper(settings) else "ranked"
    if Complete not in model.questions:
        raise UsageError(f"{model.name} cannot reply. Leave out --answer reply and --max-tokens.")
    return "reply"


def reply_tokens(
    settings: TaskSettings, target: Backend, labels: Sequence[str], samples: Sequence[Chat] = ()
) -> int | None:
    """The longest reply, or None if labels are ranked. A local model is tried on the `samples`."""
    dialect, model = target.dialect, target.search
    must_reply = dialect and dialect.route == "text"
    if not labels or (wanted_answer(settings, model.info) == "ranked" and not must_reply):
        return None
    if settings.max_tokens:
        return settings.max_tokens
    if dialect:
        return dialect.reply_tokens
    tokens = max(max(map(model.length, labels)) + _SPARE_TOKENS, _needed(model, samples, labels))
    return _STEP * math.ceil(tokens / _STEP)


def _needed(model: Model, samples: Sequence[Chat], labels: Sequence[str]) -> int:
    """Twice the longest reply that gives its label late, as JSON and reasoning do."""

    def late(chats: Sequence[Chat], limit: int) -> list[tuple[Chat, Reply]]:
        replies = (
            ask_directly(model, [Query(chat, Complete(limit)) for chat in chats]) if chats else []
        )
        pairs = zip(chats, cast(list[Reply], replies), strict=True)
        return [(chat, reply) for chat, reply in pairs if not begins_with_label(reply.text, labels)]

    found = late(samples[:SAMPLES], _FIRST_LOOK)
    found += late([chat for chat, reply in found if not reply.finished][:1], _LONG_LOOK)
    # A reply that rambles until it is cut off names labels only by accident.
    read = [r.text for _, r in found if r.finished and match_label(r.text, labels) is not None]
    return 2 * max(map(model.length, read), default=0)
