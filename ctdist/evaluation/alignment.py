"""Pairing predicted trees with gold ones, by position."""

from collections.abc import Iterable, Sequence
from itertools import compress, product

from ctdist.corpus.brackets import Located
from ctdist.errors import InputError
from ctdist.evaluation.protocol import Gold
from ctdist.trees import Tree

_PLACEHOLDERS = {"n", "<unk>", "unk"}


def align(
    predicted: Sequence[Located], gold: Sequence[Gold], max_words: int | None
) -> list[tuple[Gold, Tree]]:
    """Predictions may cover all the gold, or leave out the sentences that are too long or too short."""
    faults = []
    for longest, shortest in product(dict.fromkeys([None, max_words]), (0, 1, 2)):
        covered = [
            sentence for sentence in gold if shortest <= sentence.length <= (longest or sentence.length)
        ]
        if not (fault := _first_fault(predicted, covered)):
            return [(sentence, tree) for (tree, _), sentence in zip(predicted, covered, strict=True)]
        faults.append(fault)
    # The reading that gets furthest is the one that the user meant.
    _, message = max(faults, key=lambda fault: fault[0])
    totals = f" ({len(predicted):,} predicted trees, {len(gold):,} gold)"
    raise InputError(message + (totals if len(predicted) != len(gold) else ""))


def _first_fault(predicted: Sequence[Located], gold: Sequence[Gold]) -> tuple[int, str] | None:
    for index, ((tree, where), sentence) in enumerate(zip(predicted, gold, strict=False)):
        if fault := _mismatch(tree, sentence):
            return index, f"{where}: does not align with the gold at {sentence.where}: {fault}"
    if len(predicted) > len(gold):
        return len(gold), f"{predicted[len(gold)].where}: this tree has no gold to align with"
    if len(predicted) < len(gold):
        missing = gold[len(predicted)].where
        return len(
            predicted
        ), f"{predicted[-1].where}: the predictions end here, before the gold at {missing}"
    return None


def _mismatch(tree: Tree, gold: Gold) -> str:
    words, tokens = tree.words, gold.tree.words
    if words == tokens:
        return ""
    if len(words) not in (len(tokens), gold.length):
        return f"it has {len(words)} tokens, against {len(tokens)}, or {gold.length} without punctuation"
    ours = words if len(words) == gold.length else compress(words, gold.counted)
    return other_words(ours, compress(tokens, gold.counted))


def other_words(words: Iterable[str], tokens: Iterable[str]) -> str:
    """Other parsers respell a few words, or hide them all. If most differ, this says how."""
    pairs = [
        (word, token)
        for word, token in zip(words, tokens, strict=True)
        if token.isalpha() and word.lower() not in _PLACEHOLDERS
    ]
    different = [(word, token) for word, token in pairs if word.lower() != token.lower()]
    if len({word for word, _ in pairs}) > 1 and 2 * len(different) > len(pairs):
        return "it has {!r} for {!r}".format(*different[0])
    return ""
