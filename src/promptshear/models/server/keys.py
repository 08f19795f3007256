"""Which key a server gets, and keeping it out of everything else."""

import os
from collections.abc import MutableMapping

from promptshear.errors import UsageError
from promptshear.models.server.settings import ServerSettings

_HARMLESS_HEADERS = {
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}
_SHORTEST_SECRET = 8  # Local servers take stand-ins such as "none", which also occur in replies.


def is_openai(settings: ServerSettings) -> bool:
    return settings.host == "api.openai.com" and settings.base_url.startswith("https://")


class Key:
    """The key for one server, if it has one."""

    def __init__(self, settings: ServerSettings) -> None:
        self._for_openai = is_openai(settings)
        variable = settings.api_key_env or ("OPENAI_API_KEY" if self._for_openai else None)
        self._secret = os.environ.get(variable, "").strip() if variable else ""
        if variable is None:
            self.advice = "Put its key in a variable and name that with --api-key-env."
            return
        # A name in mixed case may be the key itself, pasted in the wrong place.
        shown = variable if variable.isupper() else "named by --api-key-env"
        self.advice = f"Check the environment variable {shown}."
        if not self._secret:
            raise UsageError(f"The environment variable {shown} is empty. Set it to the key.")
        if not (self._secret.isascii() and self._secret.isprintable()):
            raise UsageError(f"The key holds characters that HTTP cannot carry. {self.advice}")
        if self.hidden_in_reply(saved := settings.model_dump_json()) != saved:
            raise UsageError(
                "The key is also in --base-url or a request option, which are saved with the run. "
                "Take it out of them."
            )

    def sign(self, headers: MutableMapping[str, str]) -> None:
        """Add the key, and for other hosts drop whatever the SDK took from OPENAI_* variables."""
        if not self._for_openai:
            for name in [name for name in headers if name.lower() not in _HARMLESS_HEADERS]:
                del headers[name]
        if self._secret:
            headers["Authorization"] = f"Bearer {self._secret}"

    def hidden_in(self, text: str) -> str:
        return text.replace(self._secret, "[key]") if self._secret else text

    def hidden_in_reply(self, text: str) -> str:
        return self.hidden_in(text) if len(self._secret) >= _SHORTEST_SECRET else text
