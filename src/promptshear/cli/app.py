"""The `promptshear` command."""

import gc
import io
import os
import sys
from collections import Counter
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

import promptshear
from promptshear.cli import commands
from promptshear.errors import PromptshearError, UsageError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The parser would keep only the last value of a flag that takes one."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                raise UsageError(f"{flag.opts[0]} takes one value, but has {count}. Give it once.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Give it labelled rows and a model; get a shorter, more accurate prompt, with held-out "
    "evidence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    commands.demo,
    commands.optimize,
    commands.shrink,
    commands.resume,
    commands.evaluate,
    commands.compare,
    commands.predict,
    commands.report,
    commands.explain,
    commands.export,
):
    app.command(cls=_Command)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"promptshear {promptshear.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Searching torch's objects for garbage while importing takes seconds.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app(prog_name="promptshear")
    except PromptshearError as error:
        _stop(f"Error: {error}", error, 2 if isinstance(error, UsageError) else 1)
    except MemoryError as error:
        _stop("Error: Out of memory. Free some, or use fewer rows or a smaller model.", error, 1)
    except OSError as error:
        _stop(f"Error: {error}. Check the path, and that the disk is not full.", error, 1)
    except SystemExit as end:
        # Typer turns Ctrl-C into an exit, and the interrupt says how to resume.
        cause: BaseException | None = end
        while cause and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__context__
        if cause:
            _stop("Stopped.", cause, 130)
        raise


def _stop(message: str, error: BaseException, status: int) -> NoReturn:
    from promptshear.cli.terminal import printable

    print(printable("\n".join([message, *getattr(error, "__notes__", [])])), file=sys.stderr)
    sys.exit(status)
