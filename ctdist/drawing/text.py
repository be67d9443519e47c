"""Trees as text, growing from the left with a word on each line, so that any length fits a terminal."""

from ctdist.trees import Tree


def draw(tree: Tree) -> str:
    """For example, `(X (X The cat) sat)` is

    ┬─┬─ The
    │ └─ cat
    └─ sat
    """
    lines = [f" {word}" for word in tree.words]
    starts = [*range(len(lines)), *(node.start for node in tree.nodes)]
    for (_, start, end), own in zip(tree.nodes[::-1], tree.children()[::-1], strict=True):
        rows = [starts[child] for child in own]
        joints = dict.fromkeys(rows, "├─") | {rows[-1]: "└─", start: "┬─" if len(rows) > 1 else "──"}
        for row in range(start, end):
            lines[row] = joints.get(row, "│ " if row < rows[-1] else "  ") + lines[row]
    return "\n".join(lines)


def outline(tree: Tree) -> list[tuple[int | None, str]]:
    """A line for each phrase, with its index, and one for each word that has a phrase beside it."""
    children = tree.children()
    lines: list[tuple[int | None, str]] = []
    pending = [(len(tree.words), "", "")]
    while pending:
        item, joint, below = pending.pop()
        if (node := item - len(tree.words)) < 0:
            lines.append((None, joint + tree.words[item]))
            continue
        lines.append((node, joint + " ".join(tree.words[tree.nodes[node].start : tree.nodes[node].end])))
        if max(own := children[node]) >= len(tree.words):
            pending.append((own[-1], below + "└ ", below + "  "))
            pending += [(child, below + "├ ", below + "│ ") for child in reversed(own[:-1])]
    return lines
