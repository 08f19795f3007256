"""How a prompt file was saved, so that an edited copy differs from it only where it was edited."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class FileStyle:
    newline: Literal["\n", "\r\n", "\r"] = "\n"
    final_newline: bool = True
    bom: bool = False
    encoding: str = "utf-8"  # One that adds no BOM of its own.

    @classmethod
    def of(cls, start: bytes, encoding: str, final_newline: bool) -> Self:
        """From the `start` of a file. Of mixed line endings, the commonest counts."""
        encoding = encoding.removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if start.startswith(b"\xff") else "-be"
        text = start.decode(encoding, "ignore")
        both = text.count("\r\n")
        counts: dict[Literal["\n", "\r\n", "\r"], int] = {
            "\n": text.count("\n") - both,
            "\r\n": both,
            "\r": text.count("\r") - both,
        }
        return cls(
            max(counts, key=counts.__getitem__), final_newline, text[:1] == "\ufeff", encoding
        )

    def saved(self, prompt: str) -> StyledText:
        """The text of a file that holds this prompt."""
        text = "\ufeff" * self.bom + prompt + "\n" * self.final_newline
        return StyledText.of(text.replace("\n", self.newline), self)


class StyledText(str):
    """Text that carries the style of its file."""

    style: FileStyle

    @classmethod
    def of(cls, text: str, style: FileStyle) -> Self:
        styled = cls(text)
        styled.style = style
        return styled


def style_of(text: object) -> FileStyle:
    return text.style if isinstance(text, StyledText) else FileStyle()


def file_bytes(text: str) -> bytes:
    """In its file's encoding, or in UTF-8 if an edit brought in a letter which that lacks."""
    try:
        return text.encode(style_of(text).encoding)
    except UnicodeError, LookupError:
        return text.encode()
