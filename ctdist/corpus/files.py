"""Finding input files, and reading them as numbered lines."""

import gzip
import hashlib
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ctdist.errors import InputError

STDIN = "-"
DATASET = "hf:"
MANIFEST = "manifest.json"
MAX_LINE = 10_000_000

Lines = Iterator[tuple[int, str]]

# Corpora ship with these beside their text.
_NOT_TEXT = re.compile(r"\..*|(readme|licen[cs]e)(\..*)?|.*\.(log|dtd)", re.IGNORECASE)
_SECTIONS = re.compile(r"(.+)@(train|dev|test|\d\d(-\d\d)?(,\d\d(-\d\d)?)*)")
_STANDARD = {"train": "02-21", "dev": "22", "test": "23"}
_WSJ_FILE = re.compile(r"wsj_(\d\d)\d\d\.mrg(\.gz)?", re.IGNORECASE)
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def is_shards(path: Path) -> bool:
    return (path / MANIFEST).is_file() and (path / "state.json").is_file()


def is_stream(source: str) -> bool:
    """Whether the source can be read only once."""
    path = Path(source)
    return source == STDIN or (path.exists() and not path.is_file() and not path.is_dir())


def expand(paths: Iterable[str]) -> list[str]:
    """The sources that the paths name, with each folder's in order of name."""
    sources = []
    for name in paths:
        if name == STDIN or name.startswith(DATASET):
            sources.append(name)
        elif not Path(name).exists() and (found := _SECTIONS.fullmatch(name)) and Path(found[1]).is_dir():
            sources += _sections(Path(found[1]), _STANDARD.get(found[2], found[2]))
        elif not name or not Path(name).exists():
            raise InputError(f"{name}: no such file or folder")
        else:
            sources += map(str, _walk(Path(name)))
    return sources


def _sections(folder: Path, chosen: str) -> list[str]:
    """LDC's files wsj_SSNN.mrg, for the sections SS of a list such as 02-21,23."""
    paths = sorted(_walk(folder), key=lambda path: path.name)
    numbered = [(found[1], str(path)) for path in paths if (found := _WSJ_FILE.fullmatch(path.name))]
    sources = []
    for part in chosen.split(","):
        for section in range(int(part[:2]), max(int(part[:2]), int(part[-2:])) + 1):
            if not (own := [path for number, path in numbered if int(number) == section]):
                raise InputError(f"{folder}: has no section {section:02}: no file wsj_{section:02}NN.mrg")
            sources += own
    return sources


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir() or is_shards(path):
        yield path
        return
    for child in sorted(path.iterdir()):
        if not _NOT_TEXT.fullmatch(child.name):
            yield from _walk(child)


def fingerprint(paths: Iterable[str]) -> str:
    """A digest of the inputs' content, so that they may move but not change."""
    digest = hashlib.sha256()
    for source in expand(paths):
        path = Path(source)
        if is_stream(source):
            raise InputError(f"{source}: a pipe cannot be checked against a rerun; save the text to a file")
        if source.startswith(DATASET):
            digest.update(source.encode())
        else:
            # A shard folder's state.json holds the digest of its own inputs and settings.
            with (path / "state.json" if path.is_dir() else path).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def display(source: str) -> str:
    return "standard input" if source == STDIN else source


def read_lines(source: str, encoding: str = "utf-8", comment: str = "") -> Lines:
    """The lines of a file, gzipped or not, stripped and numbered, without the blank ones.

    Those that begin with `comment` may hold any bytes.
    """
    name, number = display(source), 0
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a known encoding") from None
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if source == STDIN else stack.enter_context(Path(source).open("rb"))
        if raw.peek(2)[:2] == b"\x1f\x8b":
            raw = gzip.GzipFile(fileobj=raw)
        # Escaping bad bytes, instead of failing on a whole block, lets the error name its line.
        text = io.TextIOWrapper(raw, encoding, "surrogateescape")
        stack.callback(text.detach)
        try:
            while line := text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise InputError(f"{name}:{number}: the line is longer than {MAX_LINE:,} characters")
                undecoded = ("\0" in line or not line.isascii()) and _UNDECODED.search(line)
                if undecoded and ("\0" in line or not (comment and line.lstrip().startswith(comment))):
                    raise UnicodeError
                if line := line.lstrip("\ufeff").strip():
                    yield number, line
        except UnicodeError:
            raise InputError(
                f"{name}:{max(number, 1)}: not {encoding} text; name its encoding with --encoding"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{name}:{number + 1}: the gzip file is truncated or damaged") from None
