"""The report's figures that need only trees and metrics."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ctdist.errors import InputError
from ctdist.evaluation import analysis, protocol
from ctdist.evaluation.analysis import Parses

_CURVES = ("loss", "perplexity", "matthews", "accuracy", "right_branching", "agreement_with_start")
_POINTS = 150
_PATTERNS = 5


def parser(name: str, parses: Parses) -> dict[str, Any]:
    return {
        "name": name,
        **protocol.score(parses)._asdict(),
        "interval": analysis.interval(parses),
        "by_length": analysis.by_length(parses),
        "recall": analysis.recall(parses),
    }


def restarts(name: str, every: list[Parses]) -> dict[str, Any]:
    scores = [protocol.score(parses).sentence_f1 for parses in every]
    return {
        "name": name,
        "mean": np.mean(scores),
        "best": max(scores),
        "worst": min(scores),
        "restarts": len(scores),
    }


def crossing(stages: Mapping[str, Parses]) -> list[dict[str, Any]]:
    """Each stage's commonest patterns, followed through all stages."""
    found = {name: {row["tags"]: row for row in analysis.crossing(parses)} for name, parses in stages.items()}
    table = []
    for tags in dict.fromkeys(tags for rows in found.values() for tags in list(rows)[:_PATTERNS]):
        cells, before = {}, 0
        for name, rows in found.items():
            row = rows.get(tags, {"count": 0, "share": 0.0})
            change = 100 * (row["count"] / before - 1) if before else None
            cells[name], before = (
                {"count": row["count"], "share": row["share"], "change": change},
                row["count"],
            )
        example = [rows[tags]["example"] for rows in found.values() if tags in rows][-1]
        table.append({"tags": tags, "example": example, "stages": cells})
    return table


def curves(stage: str, path: Path) -> list[dict[str, Any]]:
    points = defaultdict(list)
    with path.open("rb") as file:
        # A job that is running may be halfway through the last line.
        for number, line in enumerate((line for line in file if line.endswith(b"\n")), 1):
            try:
                record = json.loads(line)
                for name in _CURVES:
                    if name in record and math.isfinite(record[name]):
                        points[name].append((record["step"], record[name]))
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path}:{number}: not a record of a step") from None
    return [
        {
            "stage": stage,
            "name": name,
            "points": [
                [part[-1, 0], part[:, 1].mean()] for part in np.array_split(own, min(_POINTS, len(own)))
            ],
        }
        for name, own in points.items()
    ]
