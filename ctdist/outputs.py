"""The forms in which `parse` prints trees."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctdist.corpus.normalize import CLOSING_QUOTES, OPENING_QUOTES, spell
from ctdist.corpus.passages import Sentence
from ctdist.drawing import latex, svg
from ctdist.options import Output
from ctdist.trees import WORD, Node, Tree

_TAGS = {
    mark: tag
    for tag, marks in {
        ",": ",", ".": ".?!", ":": [*":;-", "--", "..."], "``": OPENING_QUOTES, "''": [*CLOSING_QUOTES, '"'],
        "-LRB-": "([{", "-RRB-": ")]}", "$": "$", "#": "#",
    }.items()
    for mark in marks
}  # fmt: skip


def _for_evalb(sentence: Sentence, tree: Tree) -> Tree:
    """EVALB deletes punctuation by each file's own tags, and rejects a sentence if the two disagree."""
    tags = sentence.tags or tuple(_TAGS.get(spell(word), WORD) for word in tree.words)
    return replace(tree, tags=tags, nodes=(Node("TOP", 0, len(tags)), *tree.nodes), scores=())


def line(output: Output, sentence: Sentence, tree: Tree) -> str:
    match output:
        case "jsonl":
            return json.dumps({"source": sentence.where, **tree.to_dict()}, ensure_ascii=False)
        case "evalb":
            return str(_for_evalb(sentence, tree))
        case "latex":
            return latex.forest(tree)
    return str(tree)


def blocks(output: Output, groups: Iterable[list[tuple[Sentence, Tree]]]) -> Iterator[str]:
    """The text to print after each group. An SVG file begins with its size, so it waits for the last."""
    if output == "svg":
        yield f"{svg.stack([svg.picture(tree) for group in groups for _, tree in group])}\n"
    else:
        yield from ("".join(f"{line(output, *parsed)}\n" for parsed in group) for group in groups)
