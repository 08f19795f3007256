"""Label Studio's exports. Each annotated field is a column, beside the task's data."""

from collections import Counter, defaultdict
from collections.abc import Collection

from promptshear.data.cells import cell_text
from promptshear.data.schemas.base import Flatten, ReadingNotes, Record, field_at, objects
from promptshear.data.table import Schema

_BOOKKEEPING = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time"}


def label_studio_reader(first: Record, named: Collection[str]) -> Flatten | None:
    if isinstance(first.get("data"), dict) and "annotations" in first and "data" not in named:
        return _flatten
    if first.keys() >= _BOOKKEEPING and _BOOKKEEPING.isdisjoint(named):  # JSON-MIN, or CSV.
        return lambda record, _: {k: v for k, v in record.items() if k not in _BOOKKEEPING}
    return None


def _flatten(record: Record, found: ReadingNotes) -> Record:
    data = record.get("data")
    row = dict(data) if isinstance(data, dict) else {}
    annotations = [a for a in objects(record.get("annotations")) if not a.get("was_cancelled")]
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    inputs = list(found.schema.inputs)
    for annotation in [a for a in annotations if a.get("ground_truth")] or annotations:
        for result in objects(annotation.get("result")):
            kind = str(result.get("type"))
            if kind not in ("choices", "textarea", "rating", "number"):
                found.skipped[f"{kind[:30]!r} annotation"] += 1
                continue
            value = field_at(result, "value", "text" if kind == "textarea" else kind)
            if isinstance(value, list):
                value = value[0] if len(value) == 1 else sorted(map(cell_text, value))
            votes[str(result.get("from_name"))][cell_text(value)] += 1
            inputs += [name for name in row if name == result.get("to_name")]
    for name, counts in votes.items():
        [(answer, count)] = counts.most_common(1)
        row[name] = answer if 2 * count > counts.total() else ""
        if not row[name]:
            found.skipped["disputed annotation"] += 1
    answers = tuple(dict.fromkeys([*found.schema.answers, *votes]))
    found.schema = Schema("label-studio", tuple(dict.fromkeys(inputs)), answers)
    return row
