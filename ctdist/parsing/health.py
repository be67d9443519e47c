"""Signs of drift in refinement that need no labels: how the judge's trees for a few sentences change."""

import logging
from collections.abc import Callable, Iterable

from ctdist.parsing.chart import Charting
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.units import Units

log = logging.getLogger(__name__)

Brackets = set[tuple[int, int, int]]
"""The sentence, start and end of each span of two `Units` or more, but for whole sentences."""


def _brackets(charting: Charting) -> tuple[Brackets, Brackets]:
    """The spans inside the sentences, and their roots. With no bonus, they show the judge's own leaning."""
    spans, roots = set(), set()
    for i, (chart, tree) in enumerate(zip(charting.charts, find_trees(charting, 0.0, False), strict=True)):
        units = Units.of(chart.words)
        spans |= {(i, start, end) for start, end in units.from_tokens(tree).tolist()}
        roots.add((i, 0, len(units)))
    return spans - roots, roots


def branching(spans: Brackets, roots: Iterable[tuple[int, int, int]]) -> tuple[float, float]:
    """The shares of spans that are left children and right children. Those share a start, or an end."""
    every, count = {*spans, *roots}, max(1, len(spans))
    starts, ends = {(i, start) for i, start, _ in every}, {(i, end) for i, _, end in every}
    return (len(every) - len(starts)) / count, (len(every) - len(ends)) / count


class Health:
    def __init__(self, charting: Callable[[], Charting], every: int) -> None:
        """`charting` gives blank charts of the same sentences, under the judge as it then is."""
        self._charting, self._every = charting, every
        self._start = _brackets(charting()) if every else (set(), set())
        self.figures: dict[str, float] = {}

    def check(self, step: int, last: bool) -> None:
        """Sets the figures for a step that is about to be taken. Every member of the team must call."""
        self.figures = {}
        if not self._every or (step % self._every and not last):
            return
        spans, roots = _brackets(self._charting()) if step else self._start
        left, right = branching(spans, roots)
        agreement = len(spans & self._start[0]) / len(spans) if spans else 1.0
        self.figures = {"left_branching": left, "right_branching": right, "agreement_with_start": agreement}
        drifted = left > max(right, branching(*self._start)[0])
        log.info(
            "After %d steps, %.0f%% of spans branch left and %.0f%% right; %.0f%% are the starting judge's%s",
            step, 100 * left, 100 * right, 100 * agreement,
            ". English branches right, so this is drift: try a larger --boundary-bonus" * drifted,
        )  # fmt: skip
