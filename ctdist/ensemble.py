"""`ctdist ensemble`: each parser's spans vote, and CKY finds the tree with the most votes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from ctdist.charts.cky import best_trees
from ctdist.corpus.brackets import Located, print_whole, side_by_side, stream_trees
from ctdist.corpus.normalize import is_mark, spell
from ctdist.corpus.passages import Sentence, checked
from ctdist.errors import InputError
from ctdist.evaluation.alignment import other_words
from ctdist.options import EnsembleOptions
from ctdist.trees import Span, Tree


def _places(voter: Located, full: Located) -> Sequence[int]:
    """Where the voter's tokens stand among the fullest tree's, of which it may lack punctuation."""
    words, tokens = voter.tree.words, full.tree.words
    if words == tokens:
        return range(len(tokens))
    places: list[int] = []
    for i, token in enumerate(tokens):
        word = words[len(places)] if len(places) < len(words) else ""
        # Treebanks tag US$ and most symbols as punctuation too.
        spared = token.endswith("$") or not any(map(str.isalnum, spell(token)))
        if len(words) == len(tokens) or not spared or spell(word) == spell(token):
            places.append(i)
    if len(places) != len(words):
        fault = f"it has {len(words)} tokens, against {len(tokens)}"
    else:
        fault = other_words(words, [tokens[i] for i in places])
    if fault:
        raise InputError(f"{voter.where}: is not the sentence at {full.where}: {fault}")
    return places


def vote(voters: Sequence[Located]) -> Tree:
    """Parsers differ in where they hang punctuation, so words are bracketed first and marks placed after."""
    full = max(voters, key=lambda voter: len(voter.tree.words))
    tokens = checked(Sentence(list(full.tree.words), "", full.where)).tokens
    placed = [_places(voter, full) for voter in voters]
    common = set(placed[0]).intersection(*placed)
    counted = [i in common and not is_mark(token) for i, token in enumerate(tokens)]
    words, before = np.flatnonzero(counted).tolist(), list(accumulate(counted, initial=0))
    votes = np.zeros((len(words) + 1, len(words) + 1))
    extents: dict[Span, Counter[Span]] = defaultdict(Counter)
    punctuated = 0
    for voter, places in zip(voters, placed, strict=True):
        spans = {(places[start], places[end - 1] + 1) for _, start, end in voter.tree.nodes}
        for span in {(before[start], before[end]) for start, end in spans}:
            votes[span] += 1
        if len(places) == len(tokens):
            punctuated += 1
            for start, end in sorted(spans):
                extents[before[start], before[end]][start, end] += 1

    chosen: list[Span] = []

    def fits(span: Span) -> bool:
        start, end = span
        return not any(a < start < b < end or start < a < end < b for a, b in chosen)

    # Parents come first, and a bracket with no marks at its edges fits in any form of its parent.
    for start, end in best_trees([votes])[0][1:]:
        tight = words[start], words[end - 1] + 1
        forms = [*(span for span, _ in extents[start, end].most_common()), tight]
        chosen.append(next(filter(fits, forms)))
    for counts in extents.values():
        for span, count in counts.items():
            if 2 * count > punctuated and span[1] - span[0] > 1 and span not in chosen and fits(span):
                chosen.append(span)
    return Tree.from_spans(tokens, chosen)


def voted(paths: Sequence[str], encoding: str = "utf-8") -> Iterator[Tree]:
    """Each path is one voter: a file, or a folder of them."""
    streams = [stream_trees([path], encoding) for path in paths]
    return map(vote, side_by_side(paths, streams, lambda voter: voter.where))


def main(options: EnsembleOptions) -> None:
    print_whole(voted(options.paths, options.encoding))
