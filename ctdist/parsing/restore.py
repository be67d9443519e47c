"""From spans over the judge's words to a tree over every token as typed."""

from collections.abc import Iterable
from itertools import pairwise

from ctdist.corpus.normalize import CLOSING_QUOTES, OPENING_QUOTES, Normalized
from ctdist.corpus.passages import Sentence
from ctdist.trees import Span, Tree


def restore(sentence: Sentence, normalized: Normalized, spans: Iterable[Span]) -> Tree:
    """Quotation marks join the word that they touch, and final punctuation hangs from the root."""
    positions = normalized.positions
    if not positions:
        return Tree.from_spans(sentence.tokens, [])
    opening = _opening_quotes(sentence, normalized)
    edges = [0]
    for left, right in pairwise(positions):
        edges.append(next((i for i in range(left + 1, right) if i in opening), right))
    edges.append(normalized.end)
    quoted = [(start, end) for start, end in pairwise(edges) if end - start > 1]
    inner = [(edges[start], edges[end]) for start, end in spans if end - start < len(positions)]
    return Tree.from_spans(sentence.tokens, quoted + inner)


def _opening_quotes(sentence: Sentence, normalized: Normalized) -> set[int]:
    """The removed tokens that belong with the word after them."""
    tokens, text = sentence.tokens, f" {sentence.text} "
    kept, opening, unclosed = set(normalized.positions), set(), set()
    offset = 0
    for i, token in enumerate(tokens[: normalized.end]):
        if sentence.text:
            offset = text.index(token, offset) + len(token)
        if i in kept:
            continue
        kind = token in "'`‘’"
        if sentence.text and text[offset].isspace() != text[offset - len(token) - 1].isspace():
            opens = not text[offset].isspace()
        elif token in OPENING_QUOTES | CLOSING_QUOTES:
            opens = token in OPENING_QUOTES
        else:
            # Nothing else tells: straight marks alternate.
            opens = kind not in unclosed
        if opens:
            opening.add(i)
            unclosed.add(kind)
        else:
            unclosed.discard(kind)
    return opening
