"""The shard format: Arrow files laid out as `datasets.load_from_disk` expects, and a manifest."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ctdist.corpus.files import MANIFEST
from ctdist.errors import InputError, reason
from ctdist.folders import check_version

FORMAT_VERSION = 1
SHARD_SENTENCES = 500_000
SCHEMA = pa.schema([("words", pa.list_(pa.string())), ("length", pa.int32())])
"""`words` holds the tokens as typed, and `length` counts those that the judge sees."""


def write_shards(folder: Path, batches: Iterable[pa.RecordBatch], fingerprint: str) -> list[dict[str, Any]]:
    """Streams the batches into a new folder, and returns each file's name and sentence count."""
    folder.mkdir()
    shards: list[dict[str, Any]] = []
    remaining = iter(batches)
    for first in remaining:
        name, count = f"data-{len(shards):05}.arrow", 0
        with pa.ipc.new_stream(folder / name, SCHEMA) as writer:
            for batch in chain([first], remaining):
                writer.write_batch(batch)
                count += len(batch)
                if count >= SHARD_SENTENCES:
                    break
        shards.append({"file": name, "sentences": count})
    state: dict[str, Any] = {
        "_data_files": [{"filename": shard["file"]} for shard in shards],
        "_fingerprint": fingerprint,
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    (folder / "state.json").write_text(json.dumps(state))
    (folder / "dataset_info.json").write_text("{}")
    return shards


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: damaged manifest: {reason(error)}") from None
    check_version(path, manifest.get("format_version"), FORMAT_VERSION)
    return manifest


class Shards:
    """The sentences of a shard folder, memory-mapped."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, str(folder)
        self._batches = [batch for shard in read_manifest(folder)["shards"] for batch in self._open(shard)]
        self._words = [batch["words"] for batch in self._batches]
        self._starts = [0, *accumulate(map(len, self._batches))]

    def _open(self, shard: dict[str, Any]) -> list[pa.RecordBatch]:
        path = self.folder / shard["file"]
        try:
            batches = list(pa.ipc.open_stream(pa.memory_map(str(path))))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: damaged or missing shard: {reason(error)}") from None
        if sum(map(len, batches)) != shard["sentences"]:
            raise InputError(f"{path}: truncated shard: it should hold {shard['sentences']:,} sentences")
        return batches

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        # A spawned worker maps the files itself, instead of receiving a copy of them.
        return Shards, (self.folder,)

    def __getitem__(self, row: int) -> list[str]:
        batch = bisect_right(self._starts, row) - 1
        return self._words[batch][row - self._starts[batch]].as_py()

    def __iter__(self) -> Iterator[list[str]]:
        return chain.from_iterable(words.to_pylist() for words in self._words)

    def lengths(self) -> np.ndarray:
        return np.concatenate([batch["length"].to_numpy() for batch in self._batches])
