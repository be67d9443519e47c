"""Text in a field of records: JSON Lines, Parquet and Hugging Face datasets."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ctdist.corpus.files import DATASET, Lines
from ctdist.corpus.passages import Passage
from ctdist.errors import InputError, reason

Records = Iterator[tuple[int, Any]]

_COLUMNS = ("text", "sentence", "words", "tokens")


def _column(present: Iterable[str], chosen: str | None, where: str) -> str:
    present, wanted = list(present), [chosen] if chosen else _COLUMNS
    for name in wanted:
        if name in present:
            return name
    raise InputError(f"{where}: no field {wanted[0]!r}; choose with --column from: {', '.join(present)}")


def passages(records: Records, name: str, column: str | None, skipped: Counter[str]) -> Iterator[Passage]:
    for number, record in records:
        field = _column(record, column, f"{name}:{number}")
        value = record[field]
        if isinstance(value, list) and all(isinstance(token, str) for token in value):
            value = " ".join(value).split()
        elif value is not None and not isinstance(value, str):
            raise InputError(f"{name}:{number}: {field!r} is neither text nor a list of tokens")
        if value and (isinstance(value, list) or not value.isspace()):
            yield Passage(name, number, value)
        else:
            skipped["empty_records"] += 1


def read_jsonl(lines: Lines, name: str) -> Records:
    for number, line in lines:
        try:
            record = json.loads(line)
            if "\\u" in line:
                # JSON can spell half a surrogate pair, which is not text.
                json.dumps(record, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{name}:{number}: not JSON text: {getattr(error, 'msg', reason(error))}"
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{name}:{number}: not a JSON object")
        yield number, record


def read_parquet(name: str, column: str | None) -> Records:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(name) as file:
            columns = [_column(file.schema_arrow.names, column, name)]
            batches = file.iter_batches(1_024, columns=columns)
            yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name}: unreadable Parquet: {reason(error)}") from None


def read_dataset(source: str) -> Records:
    """Streams hf:NAME[:CONFIG[:SPLIT]], so that a sentence limit also limits the download."""
    import datasets

    name, config, split, *_ = [*source.removeprefix(DATASET).split(":"), "", ""]
    try:
        yield from enumerate(
            datasets.load_dataset(name, config or None, split=split or "train", streaming=True), 1
        )
    except Exception as error:  # datasets has no common base class for its errors
        raise InputError(f"{source}: cannot read the dataset: {reason(error)}") from None
