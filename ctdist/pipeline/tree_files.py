"""A run's files of trees, which appear whole, and go on from their last tree if they were interrupted."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ctdist.corpus.passages import Sentence
from ctdist.ensemble import voted
from ctdist.folders import sync, whole
from ctdist.models import load_parser
from ctdist.options import ParseOptions, RunOptions
from ctdist.pipeline.stages import Stage
from ctdist.training.ranks import Ranks
from ctdist.trees import Tree

log = logging.getLogger(__name__)


def _draft(path: Path) -> Path:
    return path.with_suffix(".unfinished")


def _resume(paths: Sequence[Path]) -> int:
    """Cuts the drafts back to the trees that all of them hold whole, and returns how many."""
    paths[0].parent.mkdir(exist_ok=True)
    lines = {}
    for draft in map(_draft, paths):
        draft.touch()
        # A machine that dies can leave zeros where the last block should be.
        lines[draft] = draft.read_bytes().partition(b"\0")[0].split(b"\n")[:-1]
    done = min(map(len, lines.values()))
    for draft, held in lines.items():
        os.truncate(draft, sum(map(len, held[:done])) + done)
    return done


def _append(path: Path, trees: list[Tree]) -> None:
    with _draft(path).open("ab") as file:
        file.writelines(f"{tree}\n".encode() for tree in trees)


def _finish(path: Path) -> None:
    sync(_draft(path))
    _draft(path).rename(path)


def write_parses(
    stage: Stage,
    sentences: Sequence[Sentence],
    bonuses: Mapping[Path, float],
    options: RunOptions,
    ranks: Ranks,
) -> None:
    """Fills each file that is missing with the stage's trees under that file's boundary bonus."""
    if not (paths := ranks.first(lambda: [path for path in bonuses if not path.exists()])):
        return
    sentences = sentences[ranks.first(partial(_resume, paths)) :]
    log.info("Parsing %d sentences for %s", len(sentences), paths[-1])
    chosen = ParseOptions(
        exact=options.refine.exact, chart_words=options.evaluate.chart_words if stage.is_judge else None
    )
    machine = ranks.hardware(options)
    parser = load_parser(stage.folder(Path(options.out)), machine, chosen, ranks)
    with parser.progress(sentences, f"parse ({stage.title})") as bar:
        for group in parser.groups(sentences, bar.update):
            for path in paths:
                ranks.first(partial(_append, path, group.trees(bonuses[path])))
    for path in paths:
        ranks.first(partial(_finish, path))


def write_vote(target: Path, voters: Sequence[Path]) -> None:
    with whole(target) as partial_file, partial_file.open("wb") as file:
        file.writelines(f"{tree}\n".encode() for tree in voted(list(map(str, voters))))
