"""Files of acceptability judgments: labelled sentences as in CoLA, and minimal pairs as in BLiMP."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from ctdist.corpus import files
from ctdist.corpus.normalize import normalize
from ctdist.corpus.passages import Sentence, checked
from ctdist.corpus.records import read_jsonl
from ctdist.corpus.tokens import tokenize
from ctdist.errors import InputError

_PAIR = {"sentence_good": True, "sentence_bad": False}


class Judgments:
    def __init__(self, paths: Sequence[str], encoding: str) -> None:
        self.name = ", ".join(map(files.display, paths))
        self.sentences: list[Sentence] = []
        self.good: list[bool] = []
        self.paired = True
        """Whether each good sentence is followed by its bad twin."""
        for source in files.expand(paths):
            name, lines = files.display(source), files.read_lines(source, encoding)
            if (first := next(lines, None)) and first[1].startswith("{"):
                self._read_pairs(chain([first], lines), name)
            elif first:
                self._read_labelled(chain([first], lines), name)
        if not self.sentences:
            raise InputError(f"{self.name}: no judgments")

    def _add(self, text: str, good: bool, where: str) -> None:
        self.sentences.append(checked(Sentence(tokenize(text), text, where)))
        self.good.append(good)

    def _read_pairs(self, lines: files.Lines, name: str) -> None:
        for number, record in read_jsonl(lines, name):
            for field, good in _PAIR.items():
                if not isinstance(record.get(field), str):
                    raise InputError(f"{name}:{number}: a minimal pair needs the text {field!r}")
                self._add(record[field], good, f"{name}:{number}")

    def _read_labelled(self, lines: files.Lines, name: str) -> None:
        self.paired = False
        for number, line in lines:
            fields = line.split("\t", 3)
            if len(fields) not in (2, 4) or (label := fields[len(fields) // 4].strip()) not in ("0", "1"):
                raise InputError(
                    f"{name}:{number}: expected 0 or 1, a tab and a sentence, or CoLA's four columns"
                )
            self._add(fields[-1], label == "1", f"{name}:{number}")

    def __getitem__(self, row: int) -> list[str]:
        return self.sentences[row].tokens

    def lengths(self) -> np.ndarray:
        return np.array([len(normalize(sentence.tokens).words) for sentence in self.sentences])
