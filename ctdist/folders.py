"""Output that appears whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctdist.errors import InputError

PARTIAL = ".partial-"


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """A hidden path to write a file or folder to, which becomes `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(PARTIAL + uuid.uuid4().hex[:8])
    try:
        yield partial
        partial.replace(target)
    finally:
        remove(partial)


def write_text(target: Path, text: str) -> None:
    with whole(target) as partial:
        partial.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_version(path: Path, found: object, known: int) -> None:
    if found != known:
        raise InputError(f"{path}: has format version {found}, and this ctdist reads version {known}")
