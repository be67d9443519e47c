"""`ctdist shard`: one process reads the inputs in order, and workers split and tokenise them."""

import json
import logging
import multiprocessing
import os
import signal
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import fields
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ctdist.corpus import files, readers, shards
from ctdist.corpus.normalize import normalize
from ctdist.corpus.passages import Passage
from ctdist.corpus.tokens import MAX_TOKENS
from ctdist.errors import InputError, Stopped
from ctdist.folders import occupied, whole
from ctdist.options import CorpusOptions, ShardOptions
from ctdist.processes import cores, die_with

log = logging.getLogger(__name__)

_CHUNK_SIZE = 400_000
_CHUNKS_WORTH_A_POOL = 8


def _chunks(passages: Iterable[Passage]) -> Iterator[list[Passage]]:
    chunk, size = [], 0
    for passage in passages:
        chunk.append(passage)
        size += len(passage.content) * (1 if isinstance(passage.content, str) else 5)
        if size >= _CHUNK_SIZE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _tokenize(chunk: list[Passage]) -> pa.RecordBatch:
    words = [sentence.tokens for passage in chunk for sentence in passage.sentences(prose=True)]
    lengths = [len(normalize(tokens).words) for tokens in words]
    return pa.record_batch([words, lengths], schema=shards.SCHEMA)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with(parent)


def _tokenize_in_order(chunks: Iterator[list[Passage]], workers: int) -> Iterator[pa.RecordBatch]:
    yield from map(_tokenize, islice(chunks, _CHUNKS_WORTH_A_POOL if workers > 1 else None))
    pending: deque[Future[pa.RecordBatch]] = deque()
    # Forking a process that already runs torch's or Arrow's threads can deadlock.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(max(workers, 1), context, _start_worker, (os.getpid(),)) as pool:
        for chunk in chunks:
            pending.append(pool.submit(_tokenize, chunk))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def _select(
    batches: Iterable[pa.RecordBatch], options: CorpusOptions, counts: Counter[str]
) -> Iterator[pa.RecordBatch]:
    with tqdm(desc="shard", unit=" sentences", total=options.limit, disable=None, leave=False) as bar:
        for batch in batches:
            lengths = batch["length"].to_numpy()
            tokens = batch["words"].value_lengths().to_numpy()
            verdicts = np.select(
                [
                    lengths == 0,
                    lengths < options.min_words,
                    (lengths > options.max_words) | (tokens > MAX_TOKENS),
                ],
                ["no_words", "too_short", "too_long"],
                "kept",
            )
            kept = np.flatnonzero(verdicts == "kept")
            full = options.limit is not None and counts["kept"] + len(kept) >= options.limit
            if options.limit is not None and full:
                kept = kept[: options.limit - counts["kept"]]
                verdicts = verdicts[: kept[-1] + 1]
            counts.update(verdicts.tolist())
            bar.update(len(kept))
            if len(kept):
                yield batch.take(kept)
            if full:
                return


def refuse_nesting(paths: Iterable[str], out: Path) -> None:
    for path in paths:
        if Path(path).is_dir() and out.resolve().is_relative_to(Path(path).resolve()):
            raise InputError(
                f"{out}: lies inside the input {path}, which it would change; choose another --out"
            )


def shard(paths: list[str], out: Path, options: CorpusOptions) -> None:
    """Writes the inputs' sentences to `out`, unless it holds these very shards already."""
    refuse_nesting(paths, out)
    chosen = {
        spec.name: getattr(options, spec.name) for spec in fields(CorpusOptions) if not spec.metadata["free"]
    }
    fingerprint = sha256(json.dumps([files.fingerprint(paths), chosen]).encode()).hexdigest()[:32]
    if files.is_shards(out) and shards.read_manifest(out)["fingerprint"] == fingerprint:
        shards.Shards(out)
        log.info("%s holds these shards already", out)
        return
    if occupied(out):
        held = "shards of other inputs or settings" if files.is_shards(out) else "something else"
        raise InputError(f"{out}: already holds {held}; choose another --out")

    counts: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    workers = min(cores(), 16) if options.workers is None else options.workers
    batches = _tokenize_in_order(_chunks(readers.read(paths, options, skipped)), workers)
    with whole(out) as folder:
        written = shards.write_shards(folder, _select(batches, options, counts), fingerprint)
        kept = counts.pop("kept", 0)
        why = ", ".join(
            f"{count:,} {cause.replace('_', ' ')}" for cause, count in chain(counts.items(), skipped.items())
        )
        if not kept:
            wanted = f" of {options.min_words} to {options.max_words} words (dropped: {why})" if why else ""
            raise InputError(f"{', '.join(paths)}: the corpus is empty: no sentences{wanted}")
        manifest = {
            "format_version": shards.FORMAT_VERSION,
            "fingerprint": fingerprint,
            "inputs": paths,
            "settings": chosen,
            "kept": kept,
            "dropped": dict(counts),
            "skipped": dict(skipped),
            "limit_reached": kept == options.limit,
            "shards": written,
        }
        (folder / files.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    log.info("Kept %s sentences in %s%s", f"{kept:,}", out, f"; dropped {why}" if why else "")


def main(options: ShardOptions) -> None:
    def stop(number: int, _: object) -> None:
        raise Stopped(number, "nothing was written")

    # As an exception, the signal removes the partial output on its way up.
    previous = signal.signal(signal.SIGTERM, stop)
    try:
        shard(options.paths, Path(options.out), options)
    finally:
        signal.signal(signal.SIGTERM, previous)
