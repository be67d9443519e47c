"""One entry to every input format, told apart by content."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from ctdist.corpus import files, gigaword, records
from ctdist.corpus.passages import Passage
from ctdist.options import Format, InputOptions
from ctdist.trees import read_trees

_LABEL = r"[^\s()a-z]+"
_SIGNS: dict[Format, re.Pattern[str]] = {
    "gigaword": re.compile(r"<DOC[\s>]"),
    "doc": re.compile(r"<doc>(\n|$)"),
    "jsonl": re.compile(r'\{\s*"[^"]*"\s*:'),
    # Prose may open with "(AP)" or "(AP Photo)", but not with a label inside a label.
    "treebank": re.compile(rf"\(\s*({_LABEL}\s*|(X|NT|S) [^()]+)?(\(\s*)+{_LABEL}(\s+[^\s)]|\()"),
}


def _detect(lines: files.Lines) -> tuple[Format, files.Lines]:
    head = list(islice(lines, 1))
    if head and head[0][1].startswith("("):
        head += islice(lines, 3)
    opening = "\n".join(line[:1_000] for _, line in head)
    found = next((kind for kind, sign in _SIGNS.items() if sign.match(opening)), None)
    return found or "text", chain(head, lines)


def _is_parquet(source: str) -> bool:
    if files.is_stream(source):
        return False
    with Path(source).open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def _treebank_words(lines: files.Lines, name: str) -> Iterator[Passage]:
    """The brackets end here, so no later stage can see them."""
    for line, tree in read_trees(lines, name):
        tree = tree.without_traces()
        yield Passage(name, line, list(tree.words), tags=tree.tags)


def _read(source: str, options: InputOptions, skipped: Counter[str]) -> Iterable[Passage]:
    name, kind = files.display(source), options.format
    if source.startswith(files.DATASET):
        return records.passages(records.read_dataset(source), name, options.column, skipped)
    if Path(source).is_dir():
        from ctdist.corpus.shards import Shards

        return (Passage(name, row, tokens) for row, tokens in enumerate(Shards(Path(source)), 1))
    if kind == "parquet" or (kind == "auto" and _is_parquet(source)):
        return records.passages(records.read_parquet(source, options.column), name, options.column, skipped)
    lines = files.read_lines(source, options.encoding)
    if kind == "auto":
        kind, lines = _detect(lines)
    match kind:
        case "gigaword":
            return gigaword.read_sgml(lines, name, skipped)
        case "doc":
            return gigaword.read_tokenized(lines, name)
        case "jsonl":
            return records.passages(records.read_jsonl(lines, name), name, options.column, skipped)
        case "treebank":
            return _treebank_words(lines, name)
    return (Passage(name, number, line) for number, line in lines)


def read(
    paths: Iterable[str], options: InputOptions, skipped: Counter[str] | None = None
) -> Iterator[Passage]:
    """The inputs' passages, in order. What a format passes over is counted in `skipped`."""
    for source in files.expand(paths):
        for passage in _read(source, options, Counter() if skipped is None else skipped):
            if options.tokenized and isinstance(passage.content, str) and not passage.prose:
                passage = passage._replace(content=passage.content.split())
            yield passage
