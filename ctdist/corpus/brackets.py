"""Reading files of bracketed trees, for the commands that need their brackets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ctdist.corpus import files
from ctdist.errors import InputError
from ctdist.trees import Tree, read_trees

_WRAPPERS = {"TOP", "ROOT", ""}


class Located(NamedTuple):
    tree: Tree
    where: str


def stream_trees(paths: Sequence[str], encoding: str = "utf-8") -> Iterator[Located]:
    """The trees in files or folders, without traces or wrapper roots."""
    found = False
    for source in files.expand(paths):
        name = files.display(source)
        for line, tree in read_trees(files.read_lines(source, encoding), name):
            nodes = tree.nodes
            if len(nodes) > 1 and nodes[0].label in _WRAPPERS and nodes[0][1:] == nodes[1][1:]:
                tree = replace(tree, nodes=nodes[1:])
            found = True
            yield Located(tree.without_traces(), f"{name}:{line}")
    if not found:
        raise InputError(f"{', '.join(map(files.display, paths))}: no trees")
