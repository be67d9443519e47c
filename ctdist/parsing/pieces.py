"""Cutting a sentence that is too long to chart whole."""

from collections.abc import Callable

from ctdist.trees import Span

_STRENGTH = {".": 3, "?": 3, "!": 3, ";": 3, ":": 2, "--": 2, ",": 1}


def cut(
    words: list[str], fits: Callable[[list[str]], bool], chart_words: int, piece_words: int | None = None
) -> tuple[list[Span], list[Span]]:
    """The pieces to chart, in order, and the spans that join them into a binary tree."""
    pieces, joins = [], []
    pending, longest = [(0, len(words))], chart_words
    while pending:
        start, end = pending.pop()
        if end - start <= 2 or (end - start <= longest and fits(words[start:end])):
            pieces.append((start, end))
            continue
        longest = min(chart_words, piece_words or chart_words)
        # After the strongest punctuation, nearest the middle; the margin keeps the tree shallow.
        margin = max(1, (end - start) // 8)
        _, _, split = max(
            (_STRENGTH.get(words[at - 1], 0), -abs(2 * at - start - end), at)
            for at in range(start + margin, end - margin + 1)
        )
        joins.append((start, end))
        pending += [(split, end), (start, split)]
    return pieces, joins
