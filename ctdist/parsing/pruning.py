"""Finding each sentence's best tree while scoring few of its tests.

Each round decodes a chart of optimistic forecasts, and scores one more test for each span of that
tree. A search ends when its tree is fully scored, and so beats even the hopes of all other trees.
"""

from collections.abc import Sequence

import numpy as np

from ctdist.parsing.chart import Chart, Charting
from ctdist.parsing.forecast import Forecast
from ctdist.trees import Span


class _Search:
    """Sees only its own sentence, so a tree does not depend on its neighbours."""

    def __init__(self, chart: Chart, bonus: float, rows: np.ndarray) -> None:
        self.chart, self.rows = chart, rows
        self.forecast = Forecast(chart.words, chart.tests)
        self.bonuses = np.float32(bonus) * chart.boundaries()
        self.spans = np.empty((0, 2), int)

    def advance(self) -> np.ndarray:
        """Takes in the rows last asked for, and asks for more, or for none if the tree is found."""
        self.forecast.observe(self.rows, self.chart.log_odds[self.rows])
        size, cells = len(self.bonuses), self.forecast.cells
        # Single-precision terms sum without rounding, which would otherwise decide among tied trees.
        hopes, choices = np.ones((size, size), np.float32), np.full((size, size), -1)
        hopes[cells], choices[cells] = self.forecast.outlook()
        self.spans = self.chart.decode(hopes.astype(float) + self.bonuses)[0]
        rows = choices[self.spans[:, 0], self.spans[:, 1]]
        self.rows = rows[rows >= 0]
        return self.rows


def _search(charting: Charting, bonus: float, first: Sequence[np.ndarray] | None) -> list[list[Span]]:
    """Each sentence's tree. The searches start from the `first` rows of each chart, which are scored."""
    charts, team = charting.charts, charting.team
    searches = {
        i: _Search(charts[i], bonus, first[i] if first else np.empty(0, int))
        for i in range(team.index, len(charts), team.size)
    }
    going = set(range(len(charts)))

    def ask() -> dict[int, np.ndarray]:
        return {i: search.advance() for i, search in searches.items() if i in going}

    while going:
        wanted = dict(sorted(asked for hand in team.each(ask) for asked in hand.items()))
        going -= {i for i, rows in wanted.items() if not len(rows)}
        charting.score(wanted)
        charting.skip(wanted.keys() - going)
    hands = team.each(lambda: {i: found.spans for i, found in searches.items()})
    return [list(map(tuple, hands[i % team.size][i].tolist())) for i in range(len(charts))]


def ranked_trees(charting: Charting, bonus: float, count: int) -> list[list[list[Span]]]:
    """Each sentence's best trees, from all of its tests."""
    charting.score({i: np.arange(len(chart.tests)) for i, chart in enumerate(charting.charts)})
    return [
        [list(map(tuple, spans.tolist())) for spans in chart.decode(chart.scores(bonus), count)]
        for chart in charting.charts
    ]


def find_trees(
    charting: Charting, bonus: float, exact: bool, wanted: Sequence[np.ndarray] | None = None
) -> list[list[Span]]:
    """Each sentence's tree, from all of its tests or from few. Its `wanted` rows are scored either way."""
    if exact:
        return [tree for (tree,) in ranked_trees(charting, bonus, 1)]
    charting.score(dict(enumerate(wanted or [])))
    return _search(charting, bonus, wanted)
