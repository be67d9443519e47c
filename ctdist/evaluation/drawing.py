"""Trees as text, growing from the left with a word on each line, so that any length fits a terminal."""

from ctdist.trees import Tree


def draw(tree: Tree) -> str:
    """For example, `(X (X The cat) sat)` is

    ┬─┬─ The
    │ └─ cat
    └─ sat
    """
    lines = [f" {word}" for word in tree.words]
    # Where each finished child starts, and where it ends.
    ends = list(range(1, len(lines) + 1))
    for _, start, end in reversed(tree.nodes):
        children = [start]
        while ends[children[-1]] < end:
            children.append(ends[children[-1]])
        for row in range(start, end):
            if row in children:
                joint = (
                    "──"
                    if len(children) == 1
                    else "┬─"
                    if row == start
                    else "└─"
                    if row == children[-1]
                    else "├─"
                )
            else:
                joint = "│ " if row < children[-1] else "  "
            lines[row] = joint + lines[row]
        ends[start] = end
    return "\n".join(lines)
