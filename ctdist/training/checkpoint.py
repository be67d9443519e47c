"""The checkpoint format: whole tensors by name, dealt over a safetensors file a rank.

Nothing in it depends on the back end or the number of ranks. Data and randomness follow
from the step, and need no saving.
"""

from __future__ import annotations

import json
import shutil
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ctdist.errors import InputError, reason
from ctdist.folders import check_version, sync, whole

FORMAT_VERSION = 1
MANIFEST = "checkpoint.json"
WEIGHT = "weight"
SELECTION = "selection"

_MODEL_FILES = "model-files"

Tensors = dict[str, Tensor]
Receipts = dict[str, list[int]]
"""Each file's size and CRC-32."""


class Damaged(InputError):
    pass


def listed(folder: Path) -> list[Path]:
    """The complete checkpoints in a folder, oldest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 9))


def name_of(step: int) -> str:
    return f"step-{step:09}"


def _receipt(path: Path) -> list[int]:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            checksum = zlib.crc32(block, checksum)
    return [path.stat().st_size, checksum]


def _save(tensors: dict[str, Tensor], path: Path) -> None:
    # safetensors leaves its file readable by the owner alone, whatever the umask.
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(tensors, path, {"format": "pt"})
        path.chmod(mode)
    except SafetensorError as error:
        raise OSError(0, reason(error), str(path)) from None


def write_shard(
    folder: Path, rank: int, tensors: Mapping[tuple[str, str], Tensor], files: Mapping[str, bytes]
) -> Receipts:
    """Writes one rank's tensors, keyed by name and kind, and any files of the model's folder."""
    (folder / _MODEL_FILES).mkdir(parents=True, exist_ok=True)
    paths = [folder / f"rank-{rank:05}.safetensors"]
    _save({f"{kind}/{name}": tensor for (name, kind), tensor in tensors.items()}, paths[0])
    for name, content in files.items():
        paths.append(folder / _MODEL_FILES / name)
        paths[-1].write_bytes(content)
    for path in paths:
        sync(path)
    return {path.relative_to(folder).as_posix(): _receipt(path) for path in paths}


def commit(folder: Path, step: int, receipts: Iterable[Receipts]) -> None:
    """Gives the folder its name, from which moment it counts."""
    files = {name: receipt for some in receipts for name, receipt in some.items()}
    (folder / MANIFEST).write_text(
        json.dumps({"format_version": FORMAT_VERSION, "step": step, "files": files})
    )
    for path in (folder / MANIFEST, folder / _MODEL_FILES, folder):
        sync(path)
    folder.rename(folder.with_name(name_of(step)))
    sync(folder.parent)


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            version = manifest["format_version"]
            if version == FORMAT_VERSION:
                self.step, self._files = int(manifest["step"]), dict(manifest["files"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise Damaged(f"{folder / MANIFEST} is missing or damaged") from None
        check_version(folder / MANIFEST, version, FORMAT_VERSION)
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in self._files):
            raise Damaged(f"{folder / MANIFEST} names a file outside the checkpoint")
        self._shards: dict[str, safe_open] = {}

    def verified(self) -> Checkpoint:
        for name, (size, checksum) in self._files.items():
            path = self.folder / name
            if not path.exists():
                raise Damaged(f"{path} is missing")
            if path.stat().st_size < size:
                raise Damaged(f"{path} is truncated: {path.stat().st_size:,} of {size:,} bytes")
            if _receipt(path) != [size, checksum]:
                raise Damaged(f"{path} is damaged: its checksum has changed")
        return self

    def _keys(self) -> dict[str, safe_open]:
        if not self._shards:
            for name in self._files:
                if name.startswith("rank-"):
                    shard = safe_open(self.folder / name, "pt")
                    self._shards |= dict.fromkeys(shard.keys(), shard)
        return self._shards

    def tensor(self, name: str, kind: str) -> Tensor:
        key = f"{kind}/{name}"
        return self._keys()[key].get_tensor(key)

    def weights(self) -> dict[str, Tensor]:
        keys = (key.split("/", 1) for key in self._keys())
        return {name: self.tensor(name, kind) for kind, name in keys if kind == WEIGHT}

    def export(self, target: Path, adjust: Callable[[Tensors], Tensors] = dict) -> None:
        """Writes the plain model folder."""
        with whole(target) as folder:
            folder.mkdir()
            for name in self._files:
                if name.startswith(_MODEL_FILES):
                    shutil.copy(self.folder / name, folder)
            _save(adjust(self.weights()), folder / "model.safetensors")


def newest_good(folder: Path) -> tuple[Checkpoint | None, dict[Path, str]]:
    """The newest checkpoint that is whole, and what is wrong with each newer one."""
    faults: dict[Path, str] = {}
    for path in reversed(listed(folder)):
        try:
            return Checkpoint(path).verified(), faults
        except Damaged as error:
            faults[path] = str(error)
    if faults:
        # Starting over could throw days away for a fault that a second copy would mend.
        raise InputError(
            f"{next(iter(faults.values()))}, and no earlier checkpoint is whole; "
            f"restore the file, or delete {folder} to start again"
        )
    return None, faults
