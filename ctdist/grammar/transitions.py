"""A labelled tree as the NT, SHIFT and REDUCE actions of an RNNG (Dyer et al. 2016), and back."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctdist.errors import InputError
from ctdist.trees import Node, Tree

SHIFT, REDUCE = "SHIFT", "REDUCE"

_OPEN = re.compile(r"NT\(([^()]*)\)")


def untagged(tree: Tree) -> Tree:
    """The same brackets, where one around a single word is a phrase and not its part of speech."""
    own = [Node(tag, at, at + 1) for at, tag in enumerate(tree.tags) if tag]
    nodes = sorted([*tree.nodes, *own], key=lambda node: (node.start, -node.end))
    return replace(tree, tags=("",) * len(tree.words), nodes=tuple(nodes))


def to_actions(tree: Tree) -> list[str]:
    opening, closing = defaultdict(list), defaultdict(list)
    for label, start, end in tree.nodes:
        opening[start].append(f"NT({label})")
        closing[end - 1].append(REDUCE)
    return [action for at in range(len(tree.words)) for action in (*opening[at], SHIFT, *closing[at])]


def from_actions(actions: Sequence[str], words: Sequence[str], tags: Sequence[str] = ()) -> Tree:
    nodes: list[Node] = []
    unclosed: list[int] = []
    shifted = 0
    for number, action in enumerate(actions, 1):
        if number > 1 and not unclosed:
            raise InputError(f"action {number}, {action[:40]}, comes after the tree is complete")
        if found := _OPEN.fullmatch(action):
            unclosed.append(len(nodes))
            nodes.append(Node(found[1], shifted, shifted))
        elif action == SHIFT:
            shifted += 1
        elif action != REDUCE:
            raise InputError(f"action {number}, {action[:40]}, is not NT(label), SHIFT or REDUCE")
        elif not unclosed or nodes[(index := unclosed.pop())].start == shifted:
            raise InputError(f"action {number}, REDUCE, closes no words")
        else:
            nodes[index] = nodes[index]._replace(end=shifted)
    if unclosed:
        raise InputError(f"the actions leave {nodes[unclosed[-1]].label} open")
    if shifted != len(words) or len(tags) not in (0, shifted):
        given = f"{len(words)} words" + f" and {len(tags)} tags" * bool(tags)
        raise InputError(f"the actions shift {shifted} words, but there are {given}")
    if not set("()").isdisjoint("".join(tags)):
        raise InputError("a tag holds a round bracket")
    return Tree(tuple(words), tuple(tags or [""] * shifted), tuple(nodes))


def trace(tree: Tree) -> Iterator[tuple[str, str, str]]:
    """The stack and the buffer before each action, and at the end."""
    stack: list[str] = []
    unclosed: list[int] = []
    shifted = 0
    for action in [*to_actions(tree), ""]:
        yield " | ".join(stack), " | ".join(tree.words[shifted:]), action
        if action == SHIFT:
            stack.append(tree.words[shifted])
            shifted += 1
        elif action == REDUCE:
            start = unclosed.pop()
            stack[start:] = [" ".join(stack[start:]) + ")"]
        elif action:
            unclosed.append(len(stack))
            stack.append(action[2:-1])
