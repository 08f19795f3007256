"""The run folder's files."""

import errno
import json
import os
from itertools import count
from pathlib import Path

from promptshear.data.file_style import FileStyle, file_bytes
from promptshear.errors import RunStoppedError, UsageError
from promptshear.results.result import FORMAT, Result
from promptshear.storage.migrations import MALFORMED, migrated_result
from promptshear.storage.store import FILE_NAME, NeverBeganError, Store, check_format, write_advice

PROMPT_FILE = "prompt.txt"
RESULT_FILE = "result.json"


def check_free(folder: Path) -> None:
    if (folder / FILE_NAME).exists():
        try:
            Store.open(folder, migrate=False).close()
        except NeverBeganError:
            if all(path.name.startswith(FILE_NAME) for path in folder.iterdir()):
                return
        except UsageError:
            pass
        raise UsageError(
            f"{folder} already holds a run. Continue it with `promptshear resume`, or choose "
            "another --out."
        )
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists and is not empty. Choose another --out.")


def claim(folder: Path | None, stem: str) -> Path:
    """Make the folder, by default the first free `runs/<stem>-<n>`. Its store settles any race."""
    for number in count(1):
        path = folder or Path("runs") / f"{stem}-{number}"
        try:
            path.mkdir(parents=True, exist_ok=folder is not None)
            break
        except OSError as error:
            if not folder and os.path.lexists(path):
                continue
            raise UsageError(
                f"Cannot create {path} ({error.strerror}). Choose another --out."
            ) from None
    return path


def write_file(path: Path, text: str) -> None:
    """Whole or not at all, and never through a link that came with the folder."""
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.unlink(missing_ok=True)
        draft.write_bytes(file_bytes(text))
        draft.replace(path)
    except OSError as error:
        advice = write_advice(is_read_only=error.errno in (errno.EACCES, errno.EPERM, errno.EROFS))
        raise RunStoppedError(f"Cannot write {path} ({error.strerror}). {advice}") from None


def write_prompt(folder: Path, prompt: str, style: FileStyle = FileStyle()) -> None:  # noqa: B008
    write_file(folder / PROMPT_FILE, style.saved(prompt))


def write_result(result: Result) -> None:
    task, prompt = result.task, result.best.prompt
    suffix = task.prompt_files[0].document.suffix if task.prompt_files else ".txt"
    if not isinstance(prompt, str):  # A program's named texts.
        prompt, suffix = task.layout.saved(result.best.template), ".json"
    for name in {PROMPT_FILE, f"prompt{suffix}"}:
        write_file(result.folder / name, task.prompt_style.saved(prompt))
    write_file(result.folder / RESULT_FILE, result.model_dump_json(indent=2) + "\n")


def read_result(folder: Path) -> Result:
    """It writes nothing, not even for an earlier format, so the folder may be read-only."""
    path = folder / RESULT_FILE
    if not path.is_file():
        if (folder / FILE_NAME).is_file():
            raise UsageError(f"{folder} has no result yet. Finish it with `promptshear resume`.")
        raise UsageError(f"{folder} is not a run folder: it has no {RESULT_FILE}. Check the path.")
    try:
        document = json.loads(path.read_bytes())
        check_format(document.get("format"), folder)
        read = Result.model_validate if document["format"] == FORMAT else migrated_result
        return read({**document, "folder": folder})
    except UsageError:
        raise
    except MALFORMED:
        raise UsageError(f"{path} is damaged. `promptshear resume` writes it again.") from None
