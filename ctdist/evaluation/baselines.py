"""Trees that need no parser."""

from collections.abc import Sequence

from ctdist.evaluation.protocol import Gold, Scores, score
from ctdist.options import Baseline
from ctdist.trees import Span


def _split(kind: Baseline, start: int, end: int, gold: Gold) -> int:
    if kind == "oracle":
        # Peeling off the first child crosses no gold bracket.
        return next((at for at in range(end - 1, start, -1) if (start, at) in gold.spans), start + 1)
    return {"right": start + 1, "left": end - 1, "balanced": (start + end) // 2}[kind]


def baseline_spans(kind: Baseline, gold: Gold) -> frozenset[Span]:
    spans, pending = set(), [(0, gold.length)]
    while pending:
        start, end = pending.pop()
        if end - start > 1:
            spans.add((start, end))
            split = _split(kind, start, end, gold)
            pending += [(start, split), (split, end)]
    return frozenset(spans - {(0, gold.length)})


def score_baseline(kind: Baseline, gold: Sequence[Gold]) -> Scores:
    return score((sentence, baseline_spans(kind, sentence)) for sentence in gold)
