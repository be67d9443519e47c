"""Pairing predicted trees with gold ones, by position."""

from collections.abc import Sequence
from itertools import compress

from ctdist.errors import InputError
from ctdist.evaluation.protocol import Gold, Located
from ctdist.trees import Tree

_PLACEHOLDERS = {"n", "<unk>", "unk"}


def align(
    predicted: Sequence[Located], gold: Sequence[Gold], max_words: int | None
) -> list[tuple[Gold, Tree]]:
    """Predictions may cover all the gold, or leave out the sentences that are too long or too short."""
    subsets = [
        [sentence for sentence in gold if shortest <= sentence.length <= (longest or sentence.length)]
        for longest in (None, max_words)
        for shortest in (0, 1, 2)
    ]
    attempts = [subset for subset in subsets if len(subset) == len(predicted)] or [gold]
    covered = attempts[0]
    totals = (
        "" if len(covered) == len(predicted) else f" ({len(predicted):,} predicted trees, {len(gold):,} gold)"
    )
    for (tree, where), sentence in zip(predicted, covered, strict=False):
        if fault := _mismatch(tree, sentence):
            raise InputError(f"{where}: does not align with the gold at {sentence.where}: {fault}{totals}")
    if len(predicted) > len(covered):
        raise InputError(f"{predicted[len(covered)].where}: this tree has no gold to align with{totals}")
    if len(predicted) < len(covered):
        missing = covered[len(predicted)].where
        raise InputError(
            f"{predicted[-1].where}: the predictions end here, before the gold at {missing}{totals}"
        )
    return [(sentence, tree) for (tree, _), sentence in zip(predicted, covered, strict=True)]


def _mismatch(tree: Tree, gold: Gold) -> str:
    words, tokens = tree.words, gold.tree.words
    if words == tokens:
        return ""
    if len(words) not in (len(tokens), gold.length):
        return f"it has {len(words)} tokens, against {len(tokens)}, or {gold.length} without punctuation"
    ours = words if len(words) == gold.length else compress(words, gold.counted)
    # Other parsers respell some words, or all as one placeholder; most being different means another sentence.
    pairs = [
        (word, token)
        for word, token in zip(ours, compress(tokens, gold.counted), strict=True)
        if token.isalpha() and word.lower() not in _PLACEHOLDERS
    ]
    different = [(word, token) for word, token in pairs if word.lower() != token.lower()]
    if len({word for word, _ in pairs}) > 1 and 2 * len(different) > len(pairs):
        return "it has {!r} for {!r}".format(*different[0])
    return ""
