"""The paper's Table 6: how often each test passes, by the label of its span, on a sample of spans."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from random import Random
from typing import Any

import numpy as np

from ctdist.corpus.normalize import normalize
from ctdist.evaluation.analysis import LABELS, labelled_spans
from ctdist.evaluation.protocol import Gold
from ctdist.judge.scorer import Scorer
from ctdist.parsing import constituency
from ctdist.parsing.rules import Rules
from ctdist.parsing.units import PREFIXES
from ctdist.trees import Span

PHRASES, OTHERS = "any phrase", "not a phrase"

_MAX_WORDS = 40
# Nine spans in ten are not phrases, so a test's F1 turns on how seldom it passes them.
_SAMPLES = {PHRASES: 2, OTHERS: 4}

Sample = dict[str, tuple[int, list[tuple[Gold, Span]]]]
"""For each label: how many spans it has, and some of them."""


def sample(gold: Sequence[Gold], count: int) -> Sample:
    totals, drawn, random = defaultdict[str, int](int), defaultdict[str, list](list), Random(0)
    for sentence in (sentence for sentence in gold if sentence.length <= _MAX_WORDS):
        spans = {
            (a, b) for a, b in combinations(range(sentence.length + 1), 2) if 1 < b - a < sentence.length
        }
        labelled = {
            (label, span) for label, span in labelled_spans(sentence) if label in LABELS and span in spans
        }
        labelled |= {(PHRASES if span in sentence.spans else OTHERS, span) for span in spans}
        for label, span in sorted(labelled):
            # A reservoir, since a treebank has millions of spans.
            totals[label] += 1
            if len(own := drawn[label]) < count * _SAMPLES.get(label, 1):
                own.append((sentence, span))
            elif (place := random.randrange(totals[label])) < len(own):
                own[place] = sentence, span
    return {label: (totals[label], drawn[label]) for label in (*LABELS, PHRASES, OTHERS) if label in totals}


def _tests(gold: Gold, span: Span, rules: Rules) -> tuple[list[int], list[list[str]]]:
    """Which tests apply to a span of the gold's words, and their sentences."""
    normalized, places = normalize(gold.tree.words), np.flatnonzero(gold.counted)
    start, end = np.searchsorted(normalized.positions, [places[span[0]], places[span[1] - 1] + 1])
    start -= bool(start and normalized.words[start - 1] in PREFIXES)
    rows = constituency.plan(normalized.words, [*constituency.TESTS, *rules.templates])
    rows = rows[(rows[:, 0] == start) & (rows[:, 1] == end)]
    return rows[:, 2].tolist(), list(constituency.build(normalized.words, rows, rules.templates))


def table(scorer: Scorer, rules: Rules, spans: Sample) -> dict[str, Any]:
    """A test that does not apply, such as moving a span to where it is, counts as failed."""
    names, rates = [*constituency.TESTS, *rules.templates], {}
    for label, (_, own) in spans.items():
        kinds, sentences = zip(*(_tests(gold, span, rules) for gold, span in own), strict=True)
        passed = scorer.log_odds(test for tests in sentences for test in tests) > 0
        rates[label] = np.bincount(np.concatenate(kinds).astype(int), passed, len(names)) / len(own)
    found, wrong = (spans[key][0] * rates[key] if key in spans else np.zeros(len(names)) for key in _SAMPLES)
    f1 = 200 * found / np.maximum(1, found + wrong + (spans[PHRASES][0] if PHRASES in spans else 0))
    labels = {
        label: {
            "sampled": len(spans[label][1]),
            "passed": dict(zip(names, (100 * rate).tolist(), strict=True)),
        }
        for label, rate in rates.items()
    }
    return {"used": rules.names, "labels": labels, "f1": dict(zip(names, f1.tolist(), strict=True))}
