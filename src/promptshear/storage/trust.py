"""A run folder may come from anyone. Its servers and its code are used only with consent."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from promptshear.config.in_memory import is_in_memory
from promptshear.config.settings import Settings, TaskSettings
from promptshear.errors import UsageError


def grant(folder: Path, settings: TaskSettings) -> None:
    """Remember, outside the folder, that this user named these servers and files for it."""
    for action in _actions(settings):
        with suppress(OSError):  # Without a home to write to, the user is asked each time.
            _marker(folder, action).parent.mkdir(parents=True, exist_ok=True)
            _marker(folder, action).touch()


def require(folder: Path, settings: TaskSettings, trusted: bool) -> None:
    if trusted:
        grant(folder, settings)
    elif unknown := [a for a in _actions(settings) if not _marker(folder, a).exists()]:
        raise UsageError(
            f"{folder} was not made here by you, and using it would {' and '.join(unknown)}. If "
            "that is what you want, add --trust (in Python, trust=True)."
        )


def _actions(settings: TaskSettings) -> list[str]:
    servers = [settings.server, *(server for _, server in settings.helpers.values())]
    actions = [
        f"send rows to {server.base_url!r}"
        + (f" with the key in {server.api_key_env}" if server.api_key_env else "")
        for server in servers
        if server
    ]
    if isinstance(settings, Settings) and settings.ray_address:
        actions.append(f"send rows to the Ray cluster at {settings.ray_address!r}")
    if ":" in (settings.metric or "") and not is_in_memory(settings.metric):
        actions.append(f"run the code {settings.metric!r}")
    return actions


def state_folder() -> Path:
    """Where this user's own records are kept, outside any run."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "promptshear"


def _marker(folder: Path, action: str) -> Path:
    name = hashlib.sha256(repr((str(folder.resolve()), action)).encode()).hexdigest()
    return state_folder() / "trusted" / name
