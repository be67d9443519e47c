"""All that a judge thought of one sentence: every span's tests, and the tree that they led to."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import torch

from ctdist.corpus.passages import Sentence
from ctdist.errors import InputError
from ctdist.parsing.chart import Charting
from ctdist.parsing.constituency import TESTS
from ctdist.parsing.judging import JudgeParser
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.restore import restore, token_edges
from ctdist.trees import Span, Tree


class Test(NamedTuple):
    name: str
    sentence: str
    judgment: float


class Reasons(NamedTuple):
    text: str
    score: float
    """The tests' mean. The decoder adds the bonus, and takes off the penalty."""
    bonus: float
    penalty: float
    chosen: bool
    tests: list[Test]


@dataclass(frozen=True)
class Explanation:
    tree: Tree
    units: list[Span]
    """The tokens of each of the chart's words."""
    spans: dict[Span, Reasons]
    """Those that have tests, by their tokens."""


def explain(parser: JudgeParser, sentence: Sentence) -> Explanation:
    job = parser.job(sentence)
    words = job.normalized.words
    if not words:
        raise InputError(f"{sentence.where}: has no words")
    if job.joins:
        raise InputError(
            f"{sentence.where}: {len(words)} words are too many to chart whole; "
            f"the limits are --chart-words {parser.chart_words} and the encoder's length"
        )
    charting = Charting(parser.scorer, [words], rules=parser.rules)
    (best,), (chart,) = find_trees(charting, parser.boundary_bonus, exact=True), charting.charts
    tree, edges = restore(sentence, job.normalized, chart.judged(best)), token_edges(sentence, job.normalized)
    units = list(pairwise(range(len(words) + 1)))
    if chart.units:
        units = list(zip(chart.units.starts.tolist(), chart.units.ends[1:].tolist(), strict=False))
    firsts, lasts = ({unit[side]: i + side for i, unit in enumerate(units)} for side in (0, 1))

    names, means, offsets, spans = [*TESTS, *chart.templates], chart.scores(), tree.offsets, {}
    judgments = torch.from_numpy(chart.log_odds).sigmoid().tolist()
    rows = zip(chart.tests.tolist(), chart.sentences(slice(None)), judgments, strict=True)
    for (start, end), own in groupby(rows, lambda row: row[0][:2]):
        spans[edges[start], edges[end]] = Reasons(
            tree.text[offsets[edges[start]][0] : offsets[edges[end] - 1][1]],
            float(means[start, end]),
            parser.boundary_bonus * bool(chart.boundaries()[end]),
            float(chart.penalties[firsts[start], lasts[end]]) if chart.units else 0.0,
            (start, end) in best,
            [Test(names[row[2]], " ".join(test), judgment) for row, test, judgment in own],
        )
    return Explanation(tree, [(edges[start], edges[end]) for start, end in units], spans)
