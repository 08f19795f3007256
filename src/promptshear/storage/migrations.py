"""Bring a run of format 1, which version 0.2.0 wrote, up to the present format."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from promptshear.config.budget import Budget
from promptshear.data.groups import group_numbers
from promptshear.prompts.prefixes import common_prefix
from promptshear.prompts.template import MASK, Part, Prompt
from promptshear.results.result import FORMAT, Comparison, Result, TaskRecord
from promptshear.search.registry import METHODS
from promptshear.storage.spec import RowSplit, Spec, WarmStart

Json = dict[str, Any]
# What a document that is not as format 1 wrote it can raise. Pydantic's is a ValueError.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
NEW_COLUMNS = (
    "ALTER TABLE answers ADD COLUMN input_tokens INTEGER",
    "ALTER TABLE answers ADD COLUMN output_tokens INTEGER",
)
_VERSION = "0.2.0"
_RANKED_NOTE = (
    "These scores rank the labels' probabilities, and the model's replies may score far lower. "
    "Before you paste the prompt, check it: "
    "`promptshear evaluate DATA --run RUN --use best --answer reply`."
)
# How format 1's `auto` set rows aside to be quoted.
_DONORS_PER_CLASS, _GENERATION_DONORS, _MOST_DONOR_SHARE = 2, 8, 0.1


def migrated_documents(documents: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Those of a store's documents that change."""
    spec = _spec(json.loads(documents["spec"]))
    budgets = [Budget.model_validate(own) for own in json.loads(documents["budgets"])]
    names = [f"result {phase}" for phase in range(len(budgets))]
    results = {n: migrated_result(json.loads(documents[n])) for n in names if n in documents}
    if len(results) < len(names):
        prompt = _best_so_far(folder, spec, list(results.values()))
        warm_start = WarmStart(phase=len(results), parts=list(prompt.parts))
        spec = spec.model_copy(update={"warm_start": warm_start})
    return {name: own.model_dump_json() for name, own in {"spec": spec, **results}.items()}


def migrated_result(old: Json) -> Result:
    model = old["model"]
    settings, notes = _settings(old["settings"])
    task = _record(old["task"], model["dialect"])
    if task.answer == "ranked" and (model["chat"] or model["dialect"]):
        notes.append(_RANKED_NOTE)
    recommended = "tuned" if old["tuned"] else "best"
    change = Comparison.model_validate(old[recommended]["change"])
    entries = {
        name: old[name] | {"unreadable": _unreadable(name, old["notes"])}
        for name in ("start", "best", "tuned")
        if old[name]
    }
    added = {
        "format": FORMAT,
        "version": _VERSION,
        "answer": task.answer,
        "recommended": recommended,
        "proven": change.verdict in ("better", "no worse"),
        "reason": f"`{recommended}` is the default of this earlier run, which version {_VERSION} "
        f"made. Against the start it is {change}.",
        "task": task,
        "settings": settings,
        "notes": [*old["notes"], *notes],
    }
    return Result.model_validate(old | entries | added)


def _spec(old: Json) -> Spec:
    settings, notes = _settings(old["settings"])
    record = _record(old["record"], old["dialects"].get("target"))
    rows = RowSplit(
        **{name: old[name] for name in ("table", "numbers", "search", "validation", "test")},
        groups=group_numbers(old["table"], record.columns, near=False),
        test_groups=group_numbers(old["test"], record.columns),
        data_rows=old.get("data_rows") or len(old["table"]),
        commonest=old["commonest"],
        left_out={n: old["split"][n] for n in ("demonstrations", "test_duplicates", "too_long")},
    )
    added = {"version": _VERSION, "settings": settings, "record": record, "rows": rows}
    return Spec.model_validate(old | added | {"notes": [*old["notes"], *notes]})


def _settings(old: Json) -> tuple[Json, list[str]]:
    """With the defaults of that time spelt out. The notes keep what has no place any more."""
    settings, notes = dict(old), []
    if settings.pop("screening", None) == "int8":
        notes.append(f"Version {_VERSION} screened this run's candidates in int8.")
    if old["task"] == "classify":
        settings["answer"] = "ranked"
    if old["method"] == "auto" and not old["readable"] and old["system"] is None:
        settings["unit"] = old["unit"] or "word"
    if method := METHODS.get(old["method"]):  # A user's own method may not be registered yet.
        known = method.Settings.model_fields
        gone = {n: value for n, value in old["set"].items() if n.replace("-", "_") not in known}
        settings["set"] = {n: value for n, value in old["set"].items() if n not in gone}
        for name, value in gone.items():
            notes.append(f"This run began with --set {name}={json.dumps(value)}, which is gone.")
    return settings, notes


def _record(old: Json, dialect: Json | None) -> TaskRecord:
    reply_tokens = None
    if old["classes"] and dialect and dialect["route"] == "text":
        reply_tokens = dialect["reply_tokens"]
    return TaskRecord.model_validate(old | {"reply_tokens": reply_tokens})


def _unreadable(name: str, notes: Sequence[str]) -> int:
    """Format 1 gave the count only in a note."""
    found = re.search(rf"^{name}: ([\d,]+) test rows? got no readable", "\n".join(notes), re.M)
    return int(found[1].replace(",", "")) if found else 0


def _best_so_far(folder: Path, spec: Spec, results: Sequence[Result]) -> Prompt:
    """From prompt.txt or, if that is lost or no longer this run's, the last known winner."""
    known = results[-1].best.template if results else Prompt(tuple(spec.start))
    path = folder / "prompt.txt"
    try:
        # A link could have any of the user's files sent to a server.
        text = path.read_bytes().decode() if path.is_file() and not path.is_symlink() else ""
    except OSError, UnicodeError:
        return known
    if not text.endswith("\n") or text[:-1] == known.text:
        return known
    return recovered(text[:-1], spec) or known


def recovered(text: str, spec: Spec) -> Prompt | None:
    """A saved prompt with its marks put back. None if it lacks a placeholder or frozen text."""
    start = Prompt(tuple(spec.start))
    pieces: list[Part] = []  # One for each character, so that any stretch can be marked.
    slots = "|".join(re.escape(name) for name in (*spec.columns, MASK))
    for place, piece in enumerate(re.split(rf"\{{({slots})\}}", text)):
        if place % 2:
            pieces += [Part(piece, "slot"), *[Part("", "slot")] * (len(piece) + 1)]
        else:
            pieces += map(Part, piece)
    if not set(start.slots) - {MASK} <= set(Prompt.of(pieces).slots):
        return None
    offset = 0
    for part in start.parts:
        end = offset + len(part.shown)
        if part.kind == "frozen":
            span = _frozen_span(text, pieces, start.text[:offset], part.text, start.text[end:])
            if span is None:
                return None
            pieces[span] = [Part(letter, "frozen") for letter in part.text]
        offset = end
    for span, row in _demonstrations(text, pieces, spec):
        pieces[span] = [p._replace(row=row) if p.kind == "text" else p for p in pieces[span]]
    return Prompt.of(pieces)


def _frozen_span(
    text: str, pieces: Sequence[Part], before: str, frozen: str, after: str
) -> slice | None:
    """The same words may also stand unfrozen, so take those whose neighbours match best."""

    def likeness(span: slice) -> int:
        sides = [text[: span.start][::-1], before[::-1]], [text[span.stop :], after]
        return sum(len(common_prefix(side)) for side in sides)

    spans = (slice(*match.span(1)) for match in re.finditer(f"(?=({re.escape(frozen)}))", text))
    free = (span for span in spans if all(piece.kind == "text" for piece in pieces[span]))
    return max(free, key=likeness, default=None)


def _demonstrations(text: str, pieces: Sequence[Part], spec: Spec) -> Iterator[tuple[slice, int]]:
    """Each paragraph that was made from a row, found by its words since some may be pruned."""
    spans = [slice(*match.span()) for match in re.finditer(r"[^\n]+(?:\n[^\n]+)*", text)]
    queries = [span for span in spans if any(piece.kind == "slot" for piece in pieces[span])]
    template = _words(
        *(part.text for part in spec.start if part.row is None),
        *(text[span] for span in queries),
        *spec.record.label_words,
    )
    cells = [*spec.record.inputs, spec.record.label or ""]
    rows = {
        row: _words(*(spec.rows.table[row].get(name, "") for name in cells))
        for row in [*Prompt(tuple(spec.start)).demonstrations, *_donors(spec)]
    }
    for span in spans:
        if rows and (words := _words(text[span]) - template):
            shared, _, row = max((len(own & words), -len(own), row) for row, own in rows.items())
            if 2 * shared >= len(words):
                yield span, row


def _donors(spec: Spec) -> list[int]:
    """The only rows that a search of format 1 could add to a prompt."""
    rows, record = spec.rows, spec.record
    if spec.settings.method != "auto" or record.label is None:
        return []
    sizes = {row: sum(len(rows.table[row][name]) for name in record.inputs) for row in rows.search}
    usual = median(sizes.values())
    most = _DONORS_PER_CLASS if record.classes else _GENERATION_DONORS
    taken: Counter[str] = Counter()
    chosen = []
    for row in reversed(rows.search):
        kind = rows.table[row][record.label] if record.classes else ""
        if sizes[row] <= usual and taken[kind] < most:
            taken[kind] += 1
            chosen.append(row)
    return chosen[: int(_MOST_DONOR_SHARE * len(rows.search))]


def _words(*texts: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts)))
