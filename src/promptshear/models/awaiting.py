"""Wait for an async function's result from ordinary code, even under a running event loop."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable
from functools import cache
from typing import Any

_STARTING = threading.Lock()


def resolved(value: Any) -> Any:
    """The value or, if it can be awaited, its result."""
    if not inspect.isawaitable(value):
        return value
    with _STARTING:
        loop = _loop()
    result, exit_ = asyncio.run_coroutine_threadsafe(_caught(value), loop).result()
    if exit_:
        raise exit_
    return result


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, because an async client is tied to the loop of its first call."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _caught(value: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """These two would otherwise end the loop, and leave every other call waiting."""
    try:
        return await value, None
    except (SystemExit, KeyboardInterrupt) as exit_:
        return None, exit_
