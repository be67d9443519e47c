"""How a judge's charts are made. A judge is saved with the rules that it was refined under."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctdist.errors import InputError
from ctdist.parsing import constituency
from ctdist.parsing.constituency import is_template
from ctdist.parsing.units import Units


@dataclass(frozen=True)
class Rules:
    """The defaults are the paper's."""

    tests: str | None = None
    """The names or templates of the tests to use, between commas, or None for all."""
    punctuation_penalty: float | None = None
    """None leaves punctuation among the words. A number charts `Units`, and is what a straddle costs."""

    def __post_init__(self) -> None:
        if unknown := [name for name in self.names if name not in (*constituency.TESTS, *self.templates)]:
            raise InputError(
                f"unknown test {unknown[0]!r}; choose from {', '.join(constituency.TESTS)}, "
                "or write a template such as 'A they C'"
            )
        if set(self.names) <= {"front", "end"} and len(self.names) == 1:
            raise InputError(f"the test {self.names[0]} alone would leave some spans untested")

    @cached_property
    def names(self) -> list[str]:
        if self.tests is None:
            return list(constituency.TESTS)
        # In a template, a comma between spaces is a word.
        items = re.split(r"(?<!\s),|,(?!\s|$)", self.tests)
        names = (name for item in items for name in ([item] if is_template(item) else item.split(",")))
        return list(dict.fromkeys(" ".join(name.split()) for name in names))

    @cached_property
    def templates(self) -> tuple[str, ...]:
        return tuple(filter(is_template, self.names))

    def units(self, words: list[str]) -> Units | None:
        return Units.of(words) if words and self.punctuation_penalty is not None else None

    def plan(self, words: list[str]) -> np.ndarray:
        return constituency.plan(words, self.names, self.units(words))


PAPER = Rules()
