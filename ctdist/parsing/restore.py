"""From spans over the judge's words to a tree over every token as typed."""

from collections.abc import Mapping
from itertools import pairwise

from ctdist.corpus.normalize import CLOSING_QUOTES, OPENING_QUOTES, Normalized
from ctdist.corpus.passages import Sentence
from ctdist.trees import Span, Tree

Scored = Mapping[Span, float | None]


def restore(sentence: Sentence, normalized: Normalized, spans: Scored) -> Tree:
    """Quotation marks join the word that they touch, and final punctuation hangs from the root."""
    edges = token_edges(sentence, normalized)
    quoted = dict.fromkeys(span for span in pairwise(edges) if span[1] - span[0] > 1)
    inner = {(edges[a], edges[b]): score for (a, b), score in spans.items() if b - a < len(edges) - 1}
    return Tree.from_spans(sentence.tokens, quoted | inner, sentence.text)


def token_edges(sentence: Sentence, normalized: Normalized) -> list[int]:
    """Where each gap between normalised words lies among the tokens."""
    if not normalized.positions:
        return []
    opening, edges = _opening_quotes(sentence, normalized), [0]
    for left, right in pairwise(normalized.positions):
        edges.append(next((i for i in range(left + 1, right) if i in opening), right))
    return [*edges, normalized.end]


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
