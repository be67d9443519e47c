"""`ctdist export`: a checkpoint as a plain model folder, with no cluster."""

import logging
from pathlib import Path

from ctdist.errors import InputError
from ctdist.folders import occupied
from ctdist.options import ExportOptions
from ctdist.pipeline.stages import TITLES
from ctdist.training import checkpoint

log = logging.getLogger(__name__)


def _find(path: Path) -> checkpoint.Checkpoint:
    if not path.is_dir():
        raise InputError(f"{path}: no such folder")
    if (path / checkpoint.MANIFEST).exists() or path.name.startswith("step-"):
        return checkpoint.Checkpoint(path).verified()
    # A folder of checkpoints, a stage's run, or a whole pipeline's.
    stages = (*reversed(TITLES), "supervised")
    for inner in ("", "checkpoints", *(f"{stage}/checkpoints" for stage in stages)):
        found, faults = checkpoint.newest_good(path / inner)
        for fault in faults.values():
            log.warning("%s; using an earlier checkpoint", fault)
        if found:
            return found
    raise InputError(f"{path}: holds no checkpoint")


def main(options: ExportOptions) -> None:
    out = Path(options.out)
    if len(options.paths) > 1:
        raise InputError("export takes one checkpoint or run")
    if occupied(out):
        raise InputError(f"{out}: already holds something; choose another --out")
    found = _find(Path(options.paths[0]))
    found.export(out)
    log.info("Wrote %s from %s", out, found.folder)
