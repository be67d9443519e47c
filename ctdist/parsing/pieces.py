"""Cutting a sentence that is too long to chart whole, since a chart costs its length cubed."""

from collections.abc import Sequence

from ctdist.judge.vocabulary import Vocabulary
from ctdist.trees import Span

PIECE_WORDS = 20

_STRENGTH = {".": 3, "?": 3, "!": 3, ";": 3, ":": 2, "--": 2, ",": 1}


def fits(words: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whether the encoder can take each test whole. Coordination at most doubles the sentence."""
    return len(vocabulary.encode([*words, "it", "was", "that", *words])) < vocabulary.max_length


def cut(words: list[str], vocabulary: Vocabulary, chart_words: int) -> tuple[list[Span], list[Span]]:
    """The pieces to chart, in order, and the spans that join them into a binary tree."""
    pieces, joins = [], []
    pending, longest = [(0, len(words))], chart_words
    while pending:
        start, end = pending.pop()
        if end - start <= 2 or (end - start <= longest and fits(words[start:end], vocabulary)):
            pieces.append((start, end))
            continue
        longest = min(chart_words, PIECE_WORDS)
        # After the strongest punctuation, nearest the middle; the margin keeps the tree shallow.
        margin = max(1, (end - start) // 8)
        _, _, split = max(
            (_STRENGTH.get(words[at - 1], 0), -abs(2 * at - start - end), at)
            for at in range(start + margin, end - margin + 1)
        )
        joins.append((start, end))
        pending += [(split, end), (start, split)]
    return pieces, joins
