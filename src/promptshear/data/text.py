"""Text files, however they were saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import chardet

from promptshear.data.file_style import FileStyle, StyledText
from promptshear.data.limits import (
    MAX_LINE_CHARACTERS,
    MAX_PROMPT_CHARACTERS,
    check_prompt_length,
)
from promptshear.errors import UsageError

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Those that spreadsheets and editors save. Given all, chardet mistakes Windows-1252 more often.
_LEGACY = [
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1257))),
    *("big5hkscs", "euc-jp", "gb18030", "iso8859-2", "koi8-r", "mac-roman"),
]
_PRIOR = {"cp1252": 2}  # By far the commonest, which matters where a file has few letters to go by.
_SAMPLE_BYTES = 1 << 16


class TextFile:
    """A file whose lines can be read any number of times, each ending in \\n.

    `encoding` is for a file that is not Unicode, so that a UTF-8 prompt goes with any data.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        try:
            "a".encode(encoding or "utf-8")
        except LookupError, ValueError:
            raise UsageError(
                f"There is no encoding {encoding!r}. Give --encoding a name such as cp1250."
            ) from None
        with explaining_failures(path):
            sample = _telling_sample(path)
        guesses = chardet.detect_all(
            sample,
            ignore_threshold=True,
            max_bytes=_SAMPLE_BYTES * 2,
            include_encodings=_UNICODE if encoding else _UNICODE + _LEGACY,
            no_match_encoding=None,
            compat_names=False,
        )
        found = max(guesses, key=lambda g: g["confidence"] * _PRIOR.get(g["encoding"] or "", 1))
        self.encoding = found["encoding"] or encoding or "utf-8"
        doubt = "" if encoding else " If letters look wrong, name the encoding with --encoding."
        note = f"Read {path} as {self.encoding}.{doubt * (self.encoding not in _UNICODE)}"
        self.notes = () if self.encoding.startswith("utf-8") else (note,)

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
                raise UsageError(
                    f"{self.path} is not all {self.encoding} text. Name its encoding with "
                    "--encoding, or save it as UTF-8."
                ) from None


def read_prompt(path: str | PathLike[str], encoding: str | None = None) -> StyledText:
    """A prompt file's text as a clean file would hold it, less its one final newline."""
    text, file = "", TextFile(Path(path).expanduser(), encoding)
    for note in file.notes:
        warnings.warn(note, stacklevel=2)
    for line in file.lines():
        text += line
        if len(text) > MAX_PROMPT_CHARACTERS + 1:
            break
    if not text:
        raise UsageError(f"{path} is empty. Write the prompt in it.")
    prompt = text.removesuffix("\n")
    check_prompt_length(prompt, str(path))
    with explaining_failures(file.path), file.path.open("rb") as binary:
        style = FileStyle.of(binary.read(_SAMPLE_BYTES), file.encoding, prompt != text)
    return StyledText.of(prompt, style)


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
        return block + file.read(_SAMPLE_BYTES * 2)
