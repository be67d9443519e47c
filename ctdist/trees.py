"""The one tree type, and its bracket notation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import TYPE_CHECKING, Any, NamedTuple

from ctdist.errors import InputError

if TYPE_CHECKING:
    import nltk

Span = tuple[int, int]

PHRASE, WORD = "X", "T"
MAX_DEPTH = 10_000

# A tagged word is matched whole, which halves the work on a treebank.
_ITEM = re.compile(r"\(([^\s()]+)\s+([^\s()]+)\s*\)|([()])|([^\s()]+)")
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=|].*")


class Node(NamedTuple):
    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Tree:
    """Tagged words and the phrases over them, parents before children.

    `(S (NP (DT the) (NN cat)) (VB sat))` has the nodes `("S", 0, 3)` and `("NP", 0, 2)`.
    Being flat, a tree of any depth needs no recursion.
    """

    words: tuple[str, ...]
    tags: tuple[str, ...]
    nodes: tuple[Node, ...]
    scores: tuple[float | None, ...] = field(default=(), compare=False, repr=False)
    """A parser's belief in each node, from 0 to 1, or None where it had no choice."""
    typed: str = field(default="", compare=False, repr=False)

    @classmethod
    def from_spans(cls, words: Sequence[str], spans: Iterable[Span], typed: str = "") -> Tree:
        """An unlabelled tree from spans that do not cross, which may map to scores. The root is implied."""
        ordered = sorted({(0, len(words)), *spans}, key=lambda span: (span[0], -span[1]))
        nodes = tuple(Node(PHRASE, start, end) for start, end in ordered)
        scores = tuple(map(spans.get, ordered)) if isinstance(spans, Mapping) else ()
        return cls(tuple(words), (WORD,) * len(words), nodes, scores, typed)

    @property
    def text(self) -> str:
        """The sentence as it was typed, or else its tokens between spaces."""
        return self.typed or " ".join(self.words)

    @property
    def offsets(self) -> list[Span]:
        """Where each word lies in `text`."""
        text, offsets, end = self.text, [], 0
        for word in self.words:
            end = text.index(word, end) + len(word)
            offsets.append((end - len(word), end))
        return offsets

    def children(self) -> list[list[int]]:
        """For each node. Words count from 0, and nodes from the number of words."""
        children: list[list[int]] = [[] for _ in self.nodes]
        tops, ends = list(range(len(self.words))), list(range(1, len(self.words) + 1))
        for index, (_, start, end) in reversed(list(enumerate(self.nodes))):
            at = start
            while at < end:
                children[index].append(tops[at])
                at = ends[at]
            tops[start], ends[start] = len(self.words) + index, end
        return children

    def keep(self, wanted: Sequence[bool]) -> Tree:
        """This tree without the unwanted words, and without phrases left empty."""
        before = list(accumulate(wanted, initial=0))
        nodes = tuple(
            Node(label, before[start], before[end])
            for label, start, end in self.nodes
            if before[start] < before[end]
        )
        return Tree(tuple(compress(self.words, wanted)), tuple(compress(self.tags, wanted)), nodes)

    def without_traces(self) -> Tree:
        if "-NONE-" not in self.tags:
            return self
        return self.keep([tag != "-NONE-" for tag in self.tags])

    def to_nltk(self) -> nltk.Tree:
        import nltk

        return nltk.Tree.fromstring(str(self))

    def to_dict(self) -> dict[str, Any]:
        """As plain data, for JSON or a column of a dataset."""
        offsets, scores = self.offsets, self.scores or [None] * len(self.nodes)
        spans = [
            {
                "label": label,
                "start": start,
                "end": end,
                "characters": [offsets[start][0], offsets[end - 1][1]],
                "score": score,
            }
            for (label, start, end), score in zip(self.nodes, scores, strict=True)
        ]
        words = {"words": list(self.words), "offsets": list(map(list, offsets))}
        return {"text": self.text, "tree": str(self), **words, "spans": spans}

    def _repr_svg_(self) -> str:
        """What a notebook shows."""
        from ctdist.drawing.svg import picture

        return str(picture(self))

    def __str__(self) -> str:
        tagged = zip(self.tags, map(_escape, self.words), strict=True)
        items = [f"({tag} {word})" if tag else word for tag, word in tagged]
        for label, start, end in reversed(self.nodes):
            items[start] = f"({label} {items[start]}"
            items[end - 1] += ")"
        return " ".join(items)


def category(label: str) -> str:
    """NP, for NP-SBJ-1."""
    return _FUNCTION_TAGS.sub("", label)


def _escape(word: str) -> str:
    word = word.replace("(", "-LRB-").replace(")", "-RRB-")
    # nltk would read a backslash as escaping the closing bracket.
    return word + " " if word.endswith("\\") else word


def read_trees(lines: Iterable[tuple[int, str]], name: str, bare: str = WORD) -> Iterator[tuple[int, Tree]]:
    """Each tree in the numbered lines, with the line that it starts on. An untagged word's tag is `bare`."""
    words: list[str] = []
    tags: list[str] = []
    labels: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    unclosed: list[int] = []
    first_line, wants_label = 0, False
    for number, line in lines:
        for tag, word, bracket, atom in _ITEM.findall(line):
            if not unclosed:
                if atom or bracket == ")":
                    fault = (
                        f"{atom[:40]!r} is outside any tree" if atom else "unbalanced brackets: an extra ')'"
                    )
                    raise InputError(f"{name}:{number}: {fault}")
                first_line = number
            if word:
                words.append(word)
                tags.append(tag)
            elif bracket == "(":
                if len(unclosed) == MAX_DEPTH:
                    raise InputError(f"{name}:{number}: brackets nest deeper than {MAX_DEPTH:,}")
                unclosed.append(len(labels))
                labels.append("")
                starts.append(len(words))
                ends.append(0)
            elif bracket:
                node = unclosed.pop()
                ends[node] = len(words)
                if starts[node] == len(words):
                    raise InputError(f"{name}:{number}: a bracket holds no word")
                if node == len(labels) - 1 and starts[node] == len(words) - 1 and not tags[-1]:
                    # A tag and its word, wrapped over two lines.
                    tags[-1] = labels.pop()
                    del starts[-1], ends[-1]
            elif wants_label:
                labels[-1] = atom
            else:
                words.append(atom)
                tags.append("")
            wants_label = bracket == "("
            if not unclosed:
                nodes = tuple(map(Node, labels, starts, ends))
                yield first_line, Tree(tuple(words), tuple(tag or bare for tag in tags), nodes)
                words, tags, labels, starts, ends = [], [], [], [], []
    if unclosed:
        raise InputError(f"{name}:{first_line}: unbalanced brackets: this tree is never closed")
