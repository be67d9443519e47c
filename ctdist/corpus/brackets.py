"""Reading and printing files of bracketed trees, for the commands that need their brackets."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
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


def side_by_side[T](
    paths: Sequence[str], streams: Sequence[Iterator[T]], where: Callable[[T], str]
) -> Iterator[tuple[T, ...]]:
    """What each path's stream has for each sentence."""
    if paths.count(files.STDIN) > 1:
        raise InputError("standard input can be read only once")
    for number, row in enumerate(zip_longest(*streams)):
        if None in row:
            short, longer = files.display(paths[row.index(None)]), where(next(filter(None, row)))
            raise InputError(f"{short}: ends after {number:,} sentences, but there is another at {longer}")
        yield row


def print_whole(trees: Iterable[Tree]) -> None:
    """All or nothing, since files that turn out to differ in length must not leave trees that look right."""
    with tempfile.TemporaryFile() as held:
        held.writelines(f"{tree}\n".encode() for tree in trees)
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)
