"""Trees for LaTeX's forest package."""

from ctdist.trees import PHRASE, Tree

_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def forest(tree: Tree) -> str:
    # In braces, a comma, a bracket or an equals sign is text, and not one of forest's options.
    items = [f"[{{{word.translate(_ESCAPES)}}}, tier=word]" for word in tree.words]
    for label, start, end in reversed(tree.nodes):
        head = ", coordinate" if label == PHRASE else f"{{{label.translate(_ESCAPES)}}}"
        items[start] = f"[{head} {items[start]}"
        items[end - 1] += "]"
    return rf"\begin{{forest}} {' '.join(items)} \end{{forest}}"
