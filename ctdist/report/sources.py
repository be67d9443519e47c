"""What a folder holds to report on: a whole run, one stage's, or the runs of a Slurm pipeline."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctdist.corpus import files
from ctdist.errors import InputError
from ctdist.options import (
    SAMPLE_TREES,
    ComputeOptions,
    RefineOptions,
    ReportOptions,
    RunOptions,
    ScoringOptions,
    shared,
)
from ctdist.pipeline.stages import REALFAKE, REFINE, RNNG, STUDENT, TITLES, URNNG, Stage
from ctdist.training import runs
from ctdist.training.metrics import METRICS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    options: RunOptions
    """Enough of them to parse with its stages. Its `gold` is empty if there is none."""
    begun: list[Stage]
    trees: Path
    """The folder for its parses of that gold."""
    restart: int
    """Among a Slurm pipeline's runs."""

    def folder(self, stage: Stage) -> Path:
        return stage.folder(Path(self.options.out))

    @property
    def finished(self) -> list[Stage]:
        return [stage for stage in self.begun if (self.folder(stage) / "model").exists()]

    def title(self, title: str) -> str:
        return f"{title} (restart {self.restart})" if self.restart else title


def _stages(held: dict[str, Any]) -> list[Stage]:
    match held["command"]:
        case "run":
            return [Stage(kind, restart) for kind in TITLES for restart in range(held.get("restarts", 1))]
        case "rnng":
            last = RNNG if held["stage"] == "supervised" else URNNG
            return [Stage(RNNG, place="supervised"), Stage(last, place=".")]
    return [Stage({"realfake": REALFAKE, "refine": REFINE, "distill": STUDENT}[held["command"]], place=".")]


def _gold(out: Path, held: dict[str, Any], options: ReportOptions) -> list[str]:
    own = held["fingerprints"].get("gold")
    if options.gold or not own:
        return options.gold
    if own == files.fingerprint([SAMPLE_TREES]):
        return [SAMPLE_TREES]
    try:
        files.expand(held["gold"])
    except InputError as error:
        fault = f"the run's gold is not where it was ({error}); name it with --gold"
        if (out / "report.json").exists():
            raise InputError(f"{fault}, or remove report.json for a report without scores") from None
        log.warning("%s: %s", out, fault)
        return []
    return held["gold"]


def _source(out: Path, restart: int, options: ReportOptions) -> Source:
    held = runs.read(out)
    gold = _gold(out, held, options)
    digest = files.fingerprint(gold)
    own = digest == held["fingerprints"].get("gold")
    scoring = ScoringOptions(**held.get("evaluate", {}))
    scoring.judges = options.judges
    chosen = RunOptions(
        out=str(out),
        gold=gold,
        model=held.get("model") if held["command"] in ("run", "refine") else None,
        encoding=held["encoding"] if own else options.encoding,
        evaluate=scoring,
        refine=RefineOptions(exact=held.get("refine", held).get("exact", False)),
        **shared(options, ComputeOptions),
    )
    begun = [stage for stage in _stages(held) if (stage.folder(out) / METRICS).exists()]
    return Source(chosen, begun, out / ("trees" if own else f"trees-{digest[:8]}"), restart)


def find(out: Path, options: ReportOptions) -> list[Source]:
    if not out.is_dir():
        raise InputError(f"{out}: no such folder")
    places = {out: 0}
    if not (out / runs.CONFIG).exists():
        numbers = sorted(int(name) for path in out.glob("restart-*") if (name := path.name[8:]).isdecimal())
        places = {out / "judge": 0} | {out / f"restart-{number}": number for number in numbers}
    sources = [
        _source(path, number, options) for path, number in places.items() if (path / runs.CONFIG).exists()
    ]
    if not sources:
        raise InputError(f"{out}: is not a run (no {runs.CONFIG})")
    return sources
