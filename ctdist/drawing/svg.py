"""Trees as SVG, with their words in a row, and curves."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from itertools import accumulate
from typing import NamedTuple

from ctdist.trees import PHRASE, Tree

SIGNS = {"correct": "✓", "consistent": "~", "crossing": "✗"}
_STROKES = {
    "correct": 'stroke="#1b62a8" stroke-width="1.6"',
    "consistent": 'stroke="#1b62a8" stroke-width="1.6" stroke-dasharray="5 3"',
    "crossing": 'stroke="#b3261e" stroke-width="3.5"',
}
# The font is monospace, so that a word's width is known without measuring it.
_CHARACTER, _GAP, _LEVEL = 8.5, 14, 30
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")


class Picture(NamedTuple):
    width: float
    height: float
    body: str
    title: str

    def __str__(self) -> str:
        width, height = f"{self.width:.0f}", f"{self.height:.0f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" font-family="monospace" font-size="14" '
            f'text-anchor="middle" fill="#1a1a1a"><title>{_text(self.title)}</title>'
            f'<rect width="100%" height="100%" fill="white"/>{self.body}</svg>'
        )


def _text(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text))


def _width(text: str) -> float:
    return _CHARACTER * sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def picture(tree: Tree, marks: Sequence[str | None] = ()) -> Picture:
    """A phrase shows its score or its label, and its mark against the gold."""
    widths = [max(_width(word), 3 * _CHARACTER) + _GAP for word in tree.words]
    xs = [end - width / 2 + _GAP for width, end in zip(widths, accumulate(widths), strict=True)]
    count, children = len(tree.words), tree.children()
    xs, levels = xs + [0.0] * len(children), [0] * (count + len(children))
    for at, own in reversed(list(enumerate(children, count))):
        xs[at], levels[at] = (xs[own[0]] + xs[own[-1]]) / 2, 1 + max(levels[child] for child in own)
    ys = [(max(levels) - level) * _LEVEL + 24 for level in levels]
    parts = [
        f'<text x="{xs[i]:.0f}" y="{ys[i] + 4}">{_text(word)}</text>' for i, word in enumerate(tree.words)
    ]
    for index, (node, own) in enumerate(zip(tree.nodes, children, strict=True)):
        mark, score = marks[index] if marks else None, tree.scores[index] if tree.scores else None
        label = node.label * (node.label != PHRASE) if score is None else f"{score:.2f}"
        x, y = xs[count + index], ys[count + index]
        # A line stops above a child's word or label.
        drops = "".join(f"M{xs[child]:.0f} {y}V{ys[child] - (11 if child < count else 0)}" for child in own)
        stroke = _STROKES.get(mark or "", 'stroke="#555"')
        path = f"M{xs[own[0]]:.0f} {y}H{xs[own[-1]]:.0f}{drops}"
        parts.append(
            f'<g data-span="{node.start}-{node.end}"><path d="{path}" '
            f'fill="none" {stroke}/><text x="{x + 4:.0f}" y="{y - 5}" font-size="13" text-anchor="start">'
            f"{_text(label + SIGNS.get(mark or '', ''))}</text></g>"
        )
    return Picture(sum(widths) + 3 * _GAP, max(ys) + 16, "".join(parts), " ".join(tree.words))


def stack(pictures: Sequence[Picture]) -> Picture:
    tops = list(accumulate((one.height for one in pictures), initial=0))
    body = "\n".join(
        f'<g transform="translate(0 {top:.0f})">{one.body}</g>'
        for one, top in zip(pictures, tops, strict=False)
    )
    title = pictures[0].title if len(pictures) == 1 else f"{len(pictures)} trees"
    return Picture(max((one.width for one in pictures), default=1), max(1, tops[-1]), body, title)


def curve(title: str, points: Sequence[Sequence[float]]) -> Picture:
    """Values by step, with the extremes of both on the axes."""
    (left, right), (top, bottom) = (58, 288), (28, 138)
    steps, values = zip(*points, strict=True)
    low, high = min(values), max(values)
    xs = [left + (right - left) * step / steps[-1] for step in steps]
    ys = [bottom - (bottom - top) * ((value - low) / (high - low) if high > low else 0.5) for value in values]
    places = [(f"{x:.1f}", f"{y:.1f}") for x, y in zip(xs, ys, strict=True)]
    dots = "".join(f'<circle cx="{x}" cy="{y}" r="2.5"/>' for x, y in places) * (len(places) < 30)
    body = (
        f'<g font-size="11"><text x="{(left + right) / 2}" y="15" font-size="12">{_text(title)}</text>'
        f'<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="#888"/><g fill="#1b62a8">{dots}</g>'
        f'<polyline points="{" ".join(map(",".join, places))}" fill="none" stroke="#1b62a8"/>'
        f'<g text-anchor="end"><text x="{left - 5}" y="{top + 4}">{high:.4g}</text>'
        f'<text x="{left - 5}" y="{bottom}">{low:.4g}</text>'
        f'<text x="{right}" y="{bottom + 15}">step {steps[-1]:,.0f}</text></g></g>'
    )
    return Picture(right + 10, bottom + 22, body, f"{title}, from {values[0]:.4g} to {values[-1]:.4g}")
