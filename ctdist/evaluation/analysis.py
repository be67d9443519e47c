"""Where a parser's F1 comes from: lengths, labels, and the brackets that it gets wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ctdist.evaluation.protocol import Gold, sentence_f1
from ctdist.trees import PHRASE, Span, Tree, category

LABELS = ("SBAR", "NP", "VP", "PP", "ADJP", "ADVP")
"""Those of the paper's Tables 5 and 6."""

Parses = Sequence[tuple[Gold, frozenset[Span]]]

_RESAMPLES = 1_000
_GROUPED_TAGS = dict.fromkeys(["VBD", "VBP", "VBZ"], "VBD/P/Z") | dict.fromkeys(["NN", "NNS"], "NN(S)")


def labelled_spans(gold: Gold) -> set[tuple[str, Span]]:
    """The scored spans, each once under each of its labels."""
    nodes = gold.tree.keep(gold.counted).nodes[1:]
    return {(category(label), (start, end)) for label, start, end in nodes if end - start > 1}


def crosses(span: Span, gold: Gold) -> bool:
    start, end = span
    return any(a < start < b < end or start < a < end < b for a, b in gold.spans)


def mark(gold: Gold, start: int, end: int) -> str | None:
    """For a span of the gold's tokens, as in the paper's Figure 1. One that is not scored has none."""
    span = sum(gold.counted[:start]), sum(gold.counted[:end])
    if not 1 < span[1] - span[0] < gold.length:
        return None
    return "correct" if span in gold.spans else "crossing" if crosses(span, gold) else "consistent"


def interval(parses: Parses) -> list[float]:
    """Sentence F1's 95% bootstrap interval. Every parser gets the same resamples."""
    scores, random = np.array([sentence_f1(*parse) for parse in parses]), np.random.default_rng(0)
    means = [random.choice(scores, len(scores)).mean() for _ in range(_RESAMPLES)]
    return np.percentile(means, [2.5, 97.5]).tolist()


def by_length(parses: Parses) -> dict[str, dict[str, float]]:
    bands = defaultdict(list)
    for gold, spans in parses:
        bands[min(4, (gold.length - 1) // 10)].append(sentence_f1(gold, spans))
    names = ["2–10", "11–20", "21–30", "31–40", "over 40"]
    return {
        names[band]: {"sentence_f1": float(np.mean(scores)), "sentences": len(scores)}
        for band, scores in sorted(bands.items())
    }


def recall(parses: Parses) -> dict[str, dict[str, float]]:
    """For each gold label, the paper's first and then the commonest."""
    found: dict[str, list[bool]] = defaultdict(list)
    for gold, spans in parses:
        for label, span in labelled_spans(gold):
            found[label].append(span in spans)
    ranked = sorted(found, key=lambda label: (-len(found[label]), label))
    return {
        label: {"recall": 100 * sum(found[label]) / len(found[label]), "spans": len(found[label])}
        for label in (*LABELS, *ranked)
        if label in found
    }


def crossing(parses: Parses) -> list[dict[str, Any]]:
    """The crossing brackets by their parts of speech, the commonest first, each with its first example."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for gold, spans in parses:
        words, tags = (list(compress(row, gold.counted)) for row in (gold.tree.words, gold.tree.tags))
        for start, end in sorted(span for span in spans - gold.spans if crosses(span, gold)):
            pattern = " ".join(_GROUPED_TAGS.get(tag, tag) for tag in tags[start:end])
            counts[pattern] += 1
            around = [
                *words[max(0, start - 2) : start],
                f"[{' '.join(words[start:end])}]",
                *words[end : end + 2],
            ]
            examples.setdefault(pattern, " ".join(around))
    total = counts.total()
    return [
        {"tags": pattern, "count": count, "share": 100 * count / total, "example": examples[pattern]}
        for pattern, count in counts.most_common()
    ]


def _brackets(tree: Tree) -> Counter[tuple[str, int, int]]:
    nodes = ((category(label), start, end) for label, start, end in tree.nodes)
    return Counter(("ADVP" if label == "PRT" else label, start, end) for label, start, end in nodes)


def labelled_scores(pairs: Iterable[tuple[Gold, Tree]]) -> dict[str, float] | None:
    """As EVALB counts: every node, roots and one-word phrases too. None if the trees have no such labels."""
    shared = predicted = wanted = 0
    ours, theirs = set[str](), set[str]()
    for gold, tree in pairs:
        found = _brackets(tree if len(tree.words) == gold.length else tree.keep(gold.counted))
        expected = _brackets(gold.tree.keep(gold.counted))
        shared, predicted = shared + (found & expected).total(), predicted + found.total()
        wanted += expected.total()
        ours.update(label for label, *_ in found)
        theirs.update(label for label, *_ in expected)
    if not (ours & theirs) - {PHRASE, ""}:
        return None
    f1 = 200 * shared / (predicted + wanted)
    return {"precision": 100 * shared / predicted, "recall": 100 * shared / wanted, "f1": f1}
