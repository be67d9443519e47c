"""Trees to train on, in any order."""

from collections.abc import Sequence

import numpy as np

from ctdist.corpus.brackets import stream_trees
from ctdist.corpus.normalize import normalize
from ctdist.trees import Tree, read_trees


class Treebank:
    """Holds each tree as its line of text, which takes far less memory than its objects would."""

    def __init__(self, paths: Sequence[str], encoding: str) -> None:
        self.name = ", ".join(paths)
        self._lines: list[str] = []
        self._lengths: list[int] = []
        for tree, _ in stream_trees(paths, encoding):
            self._lengths.append(len(normalize(tree.words).words))
            spans = (node[1:] for node in tree.nodes)
            self._lines.append(str(Tree.from_spans(tree.words, spans)) if tree.words else "")

    def tree(self, row: int) -> Tree:
        return next(read_trees([(row, self._lines[row])], self.name))[1]

    def __getitem__(self, row: int) -> list[str]:
        return list(self.tree(row).words)

    def lengths(self) -> np.ndarray:
        return np.array(self._lengths)
