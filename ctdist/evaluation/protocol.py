"""Unlabelled F1 as Kim et al. (2019) compute it, which published figures follow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctdist.corpus.brackets import Located, stream_trees
from ctdist.errors import InputError
from ctdist.trees import Span, Tree

IGNORED_TAGS = frozenset("-NONE- , : . `` '' -LRB- -RRB- $ #".split())


@dataclass(frozen=True)
class Gold:
    tree: Tree
    """Without traces or a wrapper root."""
    where: str
    counted: list[bool]
    """Which tokens are words, and not punctuation."""
    length: int
    spans: frozenset[Span]

    def is_scored(self, max_words: int | None) -> bool:
        return 2 <= self.length <= (max_words or self.length)


class Scores(NamedTuple):
    sentence_f1: float
    corpus_f1: float
    sentences: int


def read_treebank(paths: Sequence[str], encoding: str = "utf-8") -> list[Located]:
    return list(stream_trees(paths, encoding))


def read_gold(paths: Sequence[str], encoding: str = "utf-8") -> list[Gold]:
    gold = []
    for tree, where in read_treebank(paths, encoding):
        counted = [tag not in IGNORED_TAGS for tag in tree.tags]
        # The root goes only once, so a unary chain under it keeps the whole sentence as a span.
        spans = frozenset((start, end) for _, start, end in tree.keep(counted).nodes[1:] if end - start > 1)
        gold.append(Gold(tree, where, counted, sum(counted), spans))
    return gold


def choose(gold: Sequence[Gold], max_words: int | None) -> list[Gold]:
    """The sentences to score."""
    chosen = [sentence for sentence in gold if sentence.is_scored(max_words)]
    if not chosen:
        wanted = f"2 to {max_words} words" if max_words else "2 words or more"
        raise InputError(f"{gold[0].where.rpartition(':')[0]}: the gold has no sentence of {wanted}")
    return chosen


def predicted_spans(tree: Tree, gold: Gold) -> frozenset[Span]:
    """The spans of a tree over the gold's tokens, or over its words alone."""
    if tree == gold.tree:
        return gold.spans
    if len(tree.words) != gold.length:
        tree = tree.keep(gold.counted)
    # Where a parser hangs punctuation must not earn or cost it the whole sentence's span.
    return frozenset((start, end) for _, start, end in tree.nodes if 1 < end - start < gold.length)


def _f1(shared: int, predicted: int, gold: int) -> float:
    return 200 * shared / (predicted + gold) if predicted + gold else 100.0


def sentence_f1(gold: Gold, spans: frozenset[Span]) -> float:
    return _f1(len(spans & gold.spans), len(spans), len(gold.spans))


def score(pairs: Iterable[tuple[Gold, frozenset[Span]]]) -> Scores:
    counts = [(len(spans & gold.spans), len(spans), len(gold.spans)) for gold, spans in pairs]
    totals = map(sum, zip(*counts, strict=True))
    return Scores(sum(_f1(*row) for row in counts) / len(counts), _f1(*totals), len(counts))
