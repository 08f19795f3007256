"""Hugging Face data sets, as objects or by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from promptshear.data.formats.records import Records
from promptshear.errors import UsageError
from promptshear.messages import listed

PREFIX = "hf:"


def named_records(source: str) -> Records:
    """Read `hf:NAME[:SPLIT]`, where NAME is on the hub or is a folder."""
    try:
        import datasets
    except ImportError:
        raise UsageError(
            f"ScoringPlan {source} needs the datasets package. Run: pip install datasets"
        ) from None
    name, split = source.removeprefix(PREFIX), None
    if ":" in name and not Path(name).exists():
        name, split = name.rsplit(":", 1)
    try:
        if any(Path(name, file).exists() for file in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(name)
            loaded = saved[split] if split else saved
        else:
            loaded = datasets.load_dataset(name, split=split)
    except Exception as error:  # Its failures share no base class.
        raise UsageError(
            f"Cannot load {source} ({type(error).__name__}: {error}). Check the name, the split "
            "and the network, or save the rows to a file."
        ) from None
    return dataset_records(loaded, source)


def dataset_records(dataset: Any, name: str) -> Records:
    notes: tuple[str, ...] = ()
    if isinstance(dataset, Mapping):
        splits = [str(split) for split in dataset]
        if len(splits) != 1 and "train" not in splits:
            raise UsageError(
                f"{name} has the splits {listed(splits)}. Choose one, as in hf:NAME:SPLIT or "
                'dataset["SPLIT"].'
            )
        if len(splits) > 1:
            notes = (f"Read the train split of {name}, which has {listed(splits)}.",)
        dataset = dataset["train" if "train" in splits else splits[0]]
    features = dataset.features or {}
    classes = {key: value.names for key, value in features.items() if hasattr(value, "names")}
    return Records(enumerate(with_class_names(dataset.with_format(None), classes), 1), (), notes)


def with_class_names(
    rows: Iterable[dict[str, Any]], classes: Mapping[str, Sequence[str]]
) -> Iterator[dict[str, Any]]:
    for row in rows:
        for column, names in classes.items():
            if isinstance(index := row.get(column), int):
                # A withheld label is -1.
                row[column] = names[index] if 0 <= index < len(names) else None
        yield row
