"""The folders of a run, each of which holds one trained model."""

from pathlib import Path
from typing import NamedTuple

REALFAKE, REFINE, DISTILL, STUDENT = "realfake", "refine", "distill", "student"
RNNG, URNNG, JOINT_RNNG, JOINT_URNNG = "rnng", "urnng", "joint-rnng", "joint-urnng"
LABELS, RNNG_LABELS = "labels", "rnng-labels"
TITLES = {
    REALFAKE: "real/fake",
    REFINE: "refined",
    DISTILL: "first student",
    STUDENT: "student",
    RNNG: "RNNG",
    URNNG: "URNNG",
    JOINT_RNNG: "joint RNNG",
    JOINT_URNNG: "joint URNNG",
}


class Stage(NamedTuple):
    kind: str
    restart: int = 0
    place: str = ""
    """Where it lies in a run that is not a whole pipeline's."""

    def folder(self, run: Path) -> Path:
        return run / (self.place or self.name)

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.restart}" if self.restart else self.kind

    @property
    def title(self) -> str:
        return TITLES[self.kind] + f" {self.restart}" * bool(self.restart)

    @property
    def is_judge(self) -> bool:
        return self.kind in (REALFAKE, REFINE)


def finished(out: Path, restarts: int) -> list[Stage]:
    """In order of training, within each restart."""
    stages = [Stage(kind, restart) for kind in TITLES for restart in range(restarts)]
    return [stage for stage in stages if (out / stage.name / "model").exists()]
