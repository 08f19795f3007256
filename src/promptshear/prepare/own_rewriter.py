"""A server's model as the rewriter of its own prompt."""

import re

from promptshear.config.settings import Settings, method_settings
from promptshear.models.server.model import ServerModel
from promptshear.models.server.providers import LIMIT_OPTIONS
from promptshear.prepare.backends import Backend
from promptshear.search.auto.method import AutoSettings

# These shape the task's replies. The others, such as a choice of provider, hold for every call.
_FOR_THE_TASK = re.compile(
    r"tool|function|format|guided|structured|schema|grammar|logit_bias|prediction|^stop$|^temperature$"
)


def rewrites_itself(settings: Settings) -> bool:
    """Decided when a run begins, and stored with it."""
    own = method_settings(settings)
    is_wanted = isinstance(own, AutoSettings) and own.rewrites > 0 and own.wording
    return (
        is_wanted and bool(settings.base_url) and settings.chat_template and not settings.rewriter
    )


def own_rewriter(target: Backend) -> ServerModel:
    server, dialect = target.server, target.dialect
    assert server and dialect
    options = {
        name: value
        for name, value in server.options.items()
        if name not in LIMIT_OPTIONS and not _FOR_THE_TASK.search(name)
    }
    overhead = max(0, dialect.overhead_tokens - server.tool_tokens)
    return ServerModel(
        target.search.info.name,
        server.model_copy(update={"options": options}),
        dialect.model_copy(update={"overhead_tokens": overhead}),
    )
