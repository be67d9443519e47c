"""From tokens to a grammar's words, and the classes that stand for unknown ones."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from ctdist.corpus.normalize import CLOSING_QUOTES, OPENING_QUOTES, is_mark, spell

UNKNOWN = "<unk>"

_ENDING = re.compile(r"(?<=..)(ing|ed|ly|ion|er|est|al|ity|ive|ic|ble|ous|y|(?<![siu])s)$")
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_CLASS_SIZE = 8
"""Rare words that a class needs."""
_SELDOM, _BORROWED, _LEAST_SHARE = 10, 0.5, 0.03
"""A word seen at most so often borrows so many sightings, shared among the tags with so much of its class."""


def as_written(token: str, known: Container[str]) -> str:
    """For a written grammar, which has no classes."""
    spellings = token, token.translate(_STRAIGHT), token.replace("'", "’")
    return next((word for word in spellings if word in known), token)


def spellings(tokens: Sequence[str]) -> list[str]:
    """With one spelling for each mark, so that typed text meets a treebank's words."""
    words, quoting = [], False
    for token in tokens:
        if token in ('"', "“", "”", "``", "''"):
            quoting = not quoting if token == '"' else token in OPENING_QUOTES
            words.append("''" if token in CLOSING_QUOTES or not quoting else "``")
        else:
            word = spell(token) if is_mark(token) else unicodedata.normalize("NFC", token)
            # A word in a rule cannot hold both kinds of quote.
            words.append(word.translate(_STRAIGHT).replace('"', "''"))
    return words


def classes(word: str, first: bool) -> list[str]:
    """From the narrowest to the widest."""
    if any(map(str.isdigit, word)):
        traits = ["digit", *["letter"] * any(map(str.isalpha, word))]
    elif word.isupper():
        traits = ["upper"]
    elif word[0].isupper():
        traits = ["first" if first else "capital"]
    else:
        traits = ["lower" if word.islower() else "other"]
    traits += ["hyphen"] * ("-" in word) + _ENDING.findall(word)
    return [f"<{'-'.join(['unk', *traits[:kept]])}>" for kept in range(len(traits), -1, -1)]


def as_known(tokens: Sequence[str], known: Container[str]) -> list[str]:
    """Each token's word, or else its narrowest class that is known."""
    words = spellings(tokens)
    for at, word in enumerate(words):
        if word not in known:
            first = at == 0 or words[at - 1] == "``"
            others = [word.lower()] * first + classes(word, first)
            words[at] = next((other for other in others if other in known), word)
    return words


def vocabulary(sentences: Iterable[Sequence[str]], rare: int) -> set[str]:
    """The words seen more than `rare` times, and the classes that enough of the others fall in."""
    spelled = list(map(spellings, sentences))
    counts = Counter(word for words in spelled for word in words)
    sizes = Counter(
        name
        for words in spelled
        for at, word in enumerate(words)
        if counts[word] <= rare
        for name in classes(word, at == 0 or words[at - 1] == "``")
    )
    known = {word for word, count in counts.items() if count > rare}
    return known | {name for name, size in sizes.items() if size >= _CLASS_SIZE} | {UNKNOWN}


def smoothed(tagged: Mapping[str, Counter[str]]) -> dict[str, dict[str, float]]:
    """Counts of each word's tags, where a word seldom seen may also take its class's commoner ones."""
    classed = [word for word in tagged if word.startswith(UNKNOWN[:-1])]
    widest = Counter[str]()
    for word in classed or tagged:
        widest.update(tagged[word])
    # The widest class is always there, so that every token has a tag.
    lenders = {UNKNOWN: (widest, 0.0)}
    for word in tagged.keys() - classed:
        if tagged[word].total() <= _SELDOM and not is_mark(word):
            like = next((tagged[name] for name in classes(word, False)[:-1] if name in tagged), widest)
            lenders[word] = like, _LEAST_SHARE
    result: dict[str, dict[str, float]] = {word: dict(own) for word, own in tagged.items()}
    for word, (like, least) in sorted(lenders.items()):
        own, total = result.setdefault(word, {}), like.total()
        for tag, count in like.items():
            if count >= least * total:
                own[tag] = own.get(tag, 0) + _BORROWED * count / total
    return result
