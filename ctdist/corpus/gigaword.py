"""Gigaword, as LDC's SGML and as the tokenised copy that the paper used."""

import html
import re
from collections import Counter
from collections.abc import Iterator

from ctdist.corpus.files import Lines
from ctdist.corpus.passages import Passage
from ctdist.errors import InputError

_TAG = re.compile(r"<(/?(?:DOC|TEXT|P))((?:\s[^<>]*)?)>")
_TYPE = re.compile(r"""\btype\s*=\s*["']?(\w+)""")


def read_sgml(lines: Lines, name: str, skipped: Counter[str]) -> Iterator[Passage]:
    """The paragraphs of story documents. Others are counted in `skipped`."""
    document, story, in_text = 0, False, False
    paragraph: list[str] = []
    start = 0
    for number, line in lines:
        pieces = _TAG.split(line) if "<" in line else [line]
        for index in range(0, len(pieces), 3):
            if pieces[index].strip():
                if not document:
                    raise InputError(f"{name}:{number}: text outside any <DOC>")
                if story and in_text:
                    start = start if paragraph else number
                    paragraph.append(pieces[index])
            if index + 1 == len(pieces):
                break
            tag = pieces[index + 1]
            if paragraph:
                yield Passage(name, start, html.unescape(" ".join(paragraph)), prose=True)
                paragraph = []
            if tag == "DOC":
                _require_closed(name, document, "<DOC>")
                found = _TYPE.search(pieces[index + 2])
                kind = found[1] if found else "untyped"
                document, story = number, kind == "story"
                if not story:
                    skipped[f"{kind}_documents"] += 1
            elif tag == "/DOC":
                document, in_text = 0, False
            elif story and not in_text and tag != "TEXT":
                raise InputError(f"{name}:{number}: <{tag}> outside any <TEXT>")
            elif tag.endswith("TEXT"):
                in_text = tag == "TEXT"
    _require_closed(name, document, "<DOC>")


def read_tokenized(lines: Lines, name: str) -> Iterator[Passage]:
    """A sentence a line, between the lines <doc> and </doc>."""
    document = 0
    for number, line in lines:
        if line == "<doc>":
            _require_closed(name, document, "<doc>")
            document = number
        elif line == "</doc>":
            document = 0
        else:
            yield Passage(name, number, line.split())
    _require_closed(name, document, "<doc>")


def _require_closed(name: str, opened_at: int, tag: str) -> None:
    if opened_at:
        raise InputError(f"{name}:{opened_at}: this {tag} is never closed")
