"""A run's folder: claimed by one job at a time, and only for the run that it already holds."""

import fcntl
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import yaml

from ctdist.corpus import files
from ctdist.corpus.sharding import refuse_nesting, shard
from ctdist.corpus.shards import Shards
from ctdist.errors import InputError
from ctdist.folders import PARTIAL, check_version, remove, write_text
from ctdist.options import CorpusOptions, Options, settings
from ctdist.training.ranks import Ranks

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
CONFIG = "config.yaml"
_LOCK = ".lock"
_LOCK_SECONDS = 2


@contextmanager
def claim(
    out: Path,
    command: str,
    options: Options,
    inputs: Mapping[str, list[str]],
    model: str,
    ranks: Ranks,
    later: Mapping[str, str] | None = None,
) -> Iterator[None]:
    """Holds `out` for the run that these options, inputs and starting model's fingerprint define.

    Each `later` section of the options, and each input named `section.x`, may still change until the
    folder given for that section exists.
    """
    with ExitStack() as stack:
        ranks.first(lambda: stack.enter_context(_hold(out, command, options, inputs, model, later or {})))
        yield


@contextmanager
def _hold(
    out: Path,
    command: str,
    options: Options,
    inputs: Mapping[str, list[str]],
    model: str,
    later: Mapping[str, str],
) -> Iterator[None]:
    for paths in inputs.values():
        refuse_nesting(paths, out)
    fingerprints = {name: files.fingerprint(paths) for name, paths in inputs.items()} | {"model": model}
    header = {"format_version": FORMAT_VERSION, "command": command, "fingerprints": fingerprints}
    existed = out.exists()
    if existed and not (out / CONFIG).exists() and (out.is_file() or _contents(out)):
        raise InputError(f"{out}: already holds something that is not a run; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    with (out / _LOCK).open("a") as lock:
        _take(lock, out)
        new = not (out / CONFIG).exists()
        try:
            if new:
                write_text(out / CONFIG, yaml.safe_dump(header | settings(options), sort_keys=False))
            else:
                held = read(out)
                unbegun = {key: settings(options)[key] for key in later if not (out / later[key]).exists()}
                unread = {
                    name: digest for name, digest in fingerprints.items() if name.partition(".")[0] in unbegun
                }
                updated = held | unbegun | {"fingerprints": held["fingerprints"] | unread}
                _compare(out, updated, header, options)
                if updated != held:
                    write_text(out / CONFIG, yaml.safe_dump(updated, sort_keys=False))
            for leftover in list(out.glob(f"**/{PARTIAL}*")):
                remove(leftover)
            yield
        except (InputError, OSError):
            # A run that failed before its first step must not block the corrected command.
            if new and not any(path.stat().st_size for path in out.glob("**/metrics.jsonl")):
                for path in _contents(out) if existed else [out]:
                    remove(path)
            raise


def _take(lock: IO[str], out: Path) -> None:
    """A POSIX lock, since it works over NFS, dies with its holder, and is not inherited by workers."""
    # A job that was just killed takes a moment to go.
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except (BlockingIOError, PermissionError):
            if time.monotonic() > deadline:
                raise InputError(f"{out}: another job is using this run") from None
            time.sleep(0.1)
        except OSError as error:
            raise InputError(f"{out}: its file system cannot lock the run: {error.strerror}") from None


def finished(out: Path, ranks: Ranks) -> bool:
    if done := ranks.first((out / "model").exists):
        log.info("This stage is finished already: %s", out / "model")
    return done


def _contents(out: Path) -> list[Path]:
    return [path for path in out.iterdir() if path.name != _LOCK and not path.name.startswith(PARTIAL)]


def read(out: Path) -> dict[str, Any]:
    try:
        held = yaml.safe_load((out / CONFIG).read_bytes())
    except yaml.YAMLError:
        held = None
    if not isinstance(held, dict) or "command" not in held:
        raise InputError(f"{out / CONFIG}: not a run's settings; choose another --out")
    check_version(out / CONFIG, held.get("format_version"), FORMAT_VERSION)
    return held


def _compare(out: Path, held: dict[str, Any], header: dict[str, Any], options: Options) -> None:
    wanted = header | settings(options, defining=True)
    if changes := list(_differences(held, wanted, settings(type(options)()))):
        shown = changes[:1] if held["command"] != wanted["command"] else changes
        raise InputError(f"{out}: holds a different run ({'; '.join(shown)}); choose another --out")


def _differences(
    held: dict[str, Any], wanted: dict[str, Any], defaults: dict[str, Any], prefix: str = ""
) -> Iterator[str]:
    """A setting that is newer than the run counts as having had its default."""
    held = defaults | held
    for key, value in wanted.items():
        if isinstance(value, dict):
            yield from _differences(held.get(key) or {}, value, defaults.get(key, {}), f"{prefix}{key}.")
        elif held.get(key) != value and prefix == "fingerprints.":
            yield f"other {key} data" if key != "model" else "another starting model"
        elif held.get(key) != value:
            yield f"{prefix}{key} was {held.get(key)}, not {value}"


def shards_of(paths: list[str], folder: Path, options: CorpusOptions, ranks: Ranks) -> Shards:
    """Shards are read where they lie. Anything else is sharded into `folder`, once."""
    if len(paths) == 1 and files.is_shards(Path(paths[0])):
        return Shards(Path(paths[0]))
    ranks.first(lambda: None if files.is_shards(folder) else shard(paths, folder, options))
    return Shards(folder)
