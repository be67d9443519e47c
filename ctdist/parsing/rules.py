"""How a judge's charts are made. A judge is saved with the rules that it was refined under."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctdist.errors import InputError
from ctdist.parsing import constituency
from ctdist.parsing.units import Units


@dataclass(frozen=True)
class Rules:
    """The defaults are the paper's."""

    tests: str | None = None
    """The names of the tests to use, between commas, or None for all."""
    punctuation_penalty: float | None = None
    """None leaves punctuation among the words. A number charts `Units`, and is what a straddle costs."""

    def __post_init__(self) -> None:
        if unknown := [name for name in self.names if name not in constituency.TESTS]:
            raise InputError(f"unknown test {unknown[0]!r}; choose from {', '.join(constituency.TESTS)}")
        if set(self.names) <= {"front", "end"} and len(set(self.names)) == 1:
            raise InputError(f"the test {self.names[0]} alone would leave some spans untested")

    @property
    def names(self) -> list[str]:
        return list(constituency.TESTS if self.tests is None else map(str.strip, self.tests.split(",")))

    def units(self, words: list[str]) -> Units | None:
        return Units.of(words) if words and self.punctuation_penalty is not None else None

    def plan(self, words: list[str]) -> np.ndarray:
        return constituency.plan(words, self.names, self.units(words))


PAPER = Rules()
