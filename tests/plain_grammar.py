"""Every parse of a sentence by brute force, and random grammars to try that on."""

from itertools import combinations, product

import nltk
from hypothesis import strategies as st

NAMES, WORDS = "SABC", "ab"


@st.composite
def grammars(draw):
    """PCFGs as text, with long rules, words within them, and unary rules that make no cycle."""
    symbols = st.sampled_from([*NAMES, *map(repr, WORDS)])
    lines = []
    for at, name in enumerate(NAMES):
        alone = st.tuples(st.sampled_from([*map(repr, WORDS), *NAMES[at + 1 :]]))
        longer = st.lists(symbols, min_size=2, max_size=3).map(tuple)
        rights = [*draw(st.lists(alone, min_size=2, max_size=3, unique=True))]
        rights += draw(st.lists(longer, min_size=1, max_size=3, unique=True))
        weights = [draw(st.integers(1, 50)) for _ in rights]
        lines += [
            f"{name} -> {' '.join(right)} [{weight / sum(weights):.15f}]"
            for right, weight in zip(rights, weights, strict=True)
        ]
    return "\n".join(lines)


SENTENCES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4)


def parses(grammar, words, symbol=None):
    """Pairs of probability and tree, for an nltk grammar."""
    symbol = symbol or grammar.start()
    if isinstance(symbol, str):
        return [(1.0, symbol)] * (list(words) == [symbol])
    found = []
    for rule in grammar.productions(lhs=symbol):
        for cuts in combinations(range(1, len(words)), len(rule.rhs()) - 1):
            parts = zip(rule.rhs(), (0, *cuts), (*cuts, len(words)), strict=True)
            for children in product(*(parses(grammar, words[a:b], part) for part, a, b in parts)):
                chance = rule.prob()
                for own, _ in children:
                    chance *= own
                found.append((chance, nltk.Tree(str(symbol), [tree for _, tree in children])))
    return found


def flat(tree):
    return tree.pformat(margin=10**9)


def spans(tree, start=0):
    yield tree.label(), start, start + len(tree.leaves())
    for child in tree:
        if isinstance(child, nltk.Tree):
            yield from spans(child, start)
        start += len(child.leaves()) if isinstance(child, nltk.Tree) else 1
