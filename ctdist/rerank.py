"""`ctdist rerank`: among each sentence's candidate trees, the one with the highest p(x, z)."""

from collections.abc import Iterator
from itertools import islice

from ctdist import hardware
from ctdist.corpus import files
from ctdist.corpus.brackets import Located, print_whole, side_by_side, stream_trees
from ctdist.corpus.passages import Sentence
from ctdist.errors import InputError
from ctdist.generative.language import LanguageModel, words_of
from ctdist.options import RerankOptions
from ctdist.trees import Tree

_RANKED_TOGETHER = 128


def _lists(path: str, options: RerankOptions) -> Iterator[list[Located]]:
    """Neighbours over the same words. A k-best list repeats no tree, so its first again begins another."""
    held: list[Located] = []
    for found in stream_trees([path], options.encoding):
        full = len(held) == options.best if options.best else held and found.tree == held[0].tree
        if full or (held and found.tree.words != held[0].tree.words):
            yield held
            held = []
        held.append(found)
    yield held


def _candidates(options: RerankOptions) -> Iterator[list[Tree]]:
    paths = options.paths or [files.STDIN]
    for lists in side_by_side(paths, [_lists(path, options) for path in paths], lambda held: held[0].where):
        first = lists[0][0]
        for other, *_ in lists:
            if other.tree.words != first.tree.words:
                raise InputError(f"{other.where}: has other tokens than {first.where}")
        words_of(Sentence(list(first.tree.words), "", first.where))
        yield [tree for held in lists for tree, _ in held]


def main(options: RerankOptions) -> None:
    model = LanguageModel.load(
        options.model, hardware.choose(options.precision, options.device, options.kernels)
    )
    candidates = _candidates(options)
    groups = iter(lambda: list(islice(candidates, _RANKED_TOGETHER)), [])
    print_whole(ranked[0][1] for group in groups for ranked in model.rerank(group))
