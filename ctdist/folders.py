"""Output that appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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
        for path in [*partial.rglob("*"), partial]:
            sync(path)
        partial.replace(target)
    finally:
        remove(partial)


def sync(path: Path) -> None:
    """Puts a file or folder on disk, lest a machine that dies leave its name without its content."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def bundled(folder: str) -> Path:
    """A wheel holds configs/, launch/ and slurm/ inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    return package / folder if (package / "configs").is_dir() else package.parent / folder


def named_file(name: str, folder: str, kind: str) -> Path:
    """The YAML file of that name in a bundled folder, or else the file at that path."""
    shipped = {path.stem: path for path in bundled(folder).glob("*.yaml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"{name}: no such {kind}; name a file or one of {', '.join(sorted(shipped))}")
    return path


def occupied(path: Path) -> bool:
    """Whether `whole` would meet a file, or a folder with something in it."""
    return path.exists() and (path.is_file() or any(path.iterdir()))


def write_text(target: Path, text: str) -> None:
    # A pipe or a device, such as /dev/stdout, must not be replaced.
    special = target.exists() and not target.is_file()
    with nullcontext(target) if special else whole(target) as path:
        path.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_version(path: Path, found: object, known: int) -> None:
    if found != known:
        raise InputError(f"{path}: has format version {found}, and this ctdist reads version {known}")
