"""Notice that a server cut a prompt short and answered all the same."""

from promptshear.errors import RunStoppedError
from promptshear.models.server.settings import Dialect
from promptshear.models.server.wire import Request, Response

_FEWEST_WORDS = 64  # Below this, odd ways of counting look like cuts.
_KEPT_TOKENS = 8  # Ollama keeps a few leading tokens besides half the window.


def check_whole(request: Request, response: Response, dialect: Dialect, window: int | None) -> None:
    """Raise unless the server read the whole prompt. `window` is where it is known to cut."""
    read = response.input_tokens
    if read is None:
        return
    words = min(len(request.text.split()), len(request.text) // 5)
    cut = words >= _FEWEST_WORDS and read < 0.9 * words  # No tokenizer beats a token a word.
    if window is not None:
        filled = read >= window - 1 or read + (response.output_tokens or 0) > window
        halved = abs(read - window / 2) <= _KEPT_TOKENS
        cut |= filled or (halved and dialect.expected_tokens(len(request.text)) > 0.75 * window)
    if cut:
        raise RunStoppedError(
            f"The server silently truncated a prompt: it read {read} tokens of "
            f"{len(request.text)} characters. Give it a longer context "
            "(for Ollama, set OLLAMA_CONTEXT_LENGTH and restart it)."
        )
