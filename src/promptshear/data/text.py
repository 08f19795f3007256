"""Text files, however they were saved."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from charset_normalizer import from_bytes

from promptshear.data.limits import (
    MAX_LINE_CHARACTERS,
    MAX_PROMPT_CHARACTERS,
    check_prompt_length,
)
from promptshear.errors import UsageError

# In order of preference. Left to choose among all code pages, the detector takes Latin-1 for
# its neighbours, and unusual UTF-8 for Latin-1.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
# Whole words of accented letters are another script's code page, such as Cyrillic or Chinese.
_OTHER_SCRIPT = re.compile(rb"[\xb0-\xff]{5}")
_SAMPLE_BYTES = 1 << 16


class TextFile:
    """A file whose lines can be read any number of times, each ending in \\n."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with explaining_failures(path):
            sample = _telling_sample(path)
        allowed = _ENCODINGS[:-1] if _OTHER_SCRIPT.search(sample) else _ENCODINGS
        matches = from_bytes(
            sample, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False
        )
        possible = {name for match in matches for name in match.could_be_from_charset}
        if not possible:
            raise self._not_text()
        self.encoding = min(possible, key=_ENCODINGS.index)

    def lines(self, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        with explaining_failures(self.path), self.path.open(encoding=self.encoding) as file:
            try:
                while line := file.readline(longest + 1):
                    if "\0" in line:
                        raise UsageError(
                            f"{self.path} holds NUL characters, so it is not plain text. "
                            "Remove them, or save it as UTF-8."
                        )
                    if len(line) > longest:
                        raise UsageError(
                            f"{self.path} has a line longer than the limit of {longest:,} "
                            "characters. Shorten it, or save rows one to a line."
                        )
                    yield line.removeprefix("\ufeff")
            except UnicodeError:
                raise self._not_text() from None

    def _not_text(self) -> UsageError:
        return UsageError(f"{self.path} is not text in one known encoding. Save it as UTF-8.")


def read_prompt(path: str | PathLike[str]) -> str:
    """A prompt file's text, less its one final newline."""
    text = ""
    for line in TextFile(Path(path).expanduser()).lines():
        text += line
        if len(text) > MAX_PROMPT_CHARACTERS + 1:
            break
    if not text:
        raise UsageError(f"{path} is empty. Write the prompt in it.")
    prompt = text.removesuffix("\n")
    check_prompt_length(prompt, str(path))
    return prompt


@contextmanager
def explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UsageError(f"There is no file {path}. Check the path.") from None
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror or error}. Give the path of a readable file."
        ) from None


def _telling_sample(path: Path) -> bytes:
    """The first block that is not plain ASCII, which may come late in a long file."""
    if path.is_fifo() or path.is_char_device():
        raise UsageError(f"{path} is a pipe or device. Save its content to a file first.")
    with path.open("rb") as file:
        while (block := file.read(_SAMPLE_BYTES)) and block.isascii():
            pass
        sample = bytearray(block)
        # Read on, so as not to end in the middle of a character.
        while not (sample[-2:].isascii() or sample.endswith(b"\n")) and (more := file.read(4)):
            sample += more
    return bytes(sample)
