"""Rules, and nltk's text format for them."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctdist import folders
from ctdist.corpus import files
from ctdist.errors import InputError

log = logging.getLogger(__name__)

VERSION = 1

# What ctdist adds to the format lies in comments, which nltk passes over.
_HEADER, _EVENT = "# ctdist grammar ", "#: "
_NAME = r"[\w/](?:[\w/^<>]|-(?!>))*"
_LEFT = re.compile(rf"({_NAME})\s*->")
_RIGHT = re.compile(
    rf"""(?P<name>{_NAME}) | (?P<word>"[^"]+"|'[^']+'|“[^”]+”|‘[^’]+’)
    | \[\s*(?P<chance>(\d+\.?\d*|\.\d+)([eE]-?\d+)?)\s*\]
    | (?P<bar>\|) | (?P<comment>\#.*) | (?P<other>\S+)""",
    re.VERBOSE,
)
_TOLERANCE = 0.01
_MOST_WARNINGS = 5


class Word(NamedTuple):
    text: str

    def __str__(self) -> str:
        return f'"{self.text}"' if "'" in self.text else f"'{self.text}'"


class Rule(NamedTuple):
    left: str
    right: tuple[str | Word, ...]

    def __str__(self) -> str:
        return f"{self.left} -> {' '.join(map(str, self.right))}"


@dataclass(frozen=True)
class Rules:
    start: str
    weights: dict[Rule, float]
    """Probabilities, or else all 1."""
    probabilistic: bool = True
    estimated: bool = False
    """Whether ctdist chose the names and the classes of words."""
    events: list[list[Any]] = field(default_factory=list)
    """A lexicalised grammar's counts."""
    source: str = "the grammar"
    lines: dict[Rule, int] = field(default_factory=dict)


def _statements(lines: files.Lines) -> Iterator[tuple[int, str]]:
    """Lines, joined where one ends in a backslash."""
    held: list[str] = []
    for number, line in lines:
        if line.startswith("#"):
            yield number, line
        elif line.endswith("\\"):
            held.append(line[:-1])
        else:
            yield number - len(held), " ".join([*held, line])
            held = []
    if held:
        yield number, " ".join([*held, "\\"])


def _alternatives(line: str, where: str) -> Iterator[tuple[Rule, float | None]]:
    if not (left := _LEFT.match(line)):
        raise InputError(f"{where}: a rule is a name, '->' and what it rewrites to, not {line[:60]!r}")
    rights: list[list[str | Word]] = [[]]
    chances: list[float | None] = [None]
    for found in _RIGHT.finditer(line, left.end()):
        if found["bar"]:
            rights.append([])
            chances.append(None)
        elif found["comment"]:
            break
        elif found["other"] or chances[-1] is not None:
            hint = "a word takes a pair of quotes, and a probability comes last, as in [0.5]"
            raise InputError(f"{where}: cannot read {found[0][:60]!r} here: {hint}")
        elif found["chance"]:
            chances[-1] = float(found["chance"])
        else:
            rights[-1].append(found["name"] or Word(found["word"][1:-1]))
    for right, chance in zip(rights, chances, strict=True):
        if not right:
            raise InputError(f"{where}: {left[1]} rewrites to nothing, and empty rules are not supported")
        yield Rule(left[1], tuple(right)), chance


def read(path: str, encoding: str = "utf-8") -> Rules:
    source, start, estimated, probabilistic = files.display(path), "", False, False
    weights: dict[Rule, float] = {}
    lines: dict[Rule, int] = {}
    events = []
    for number, line in _statements(files.read_lines(path, encoding, comment="#")):
        where = f"{source}:{number}"
        if found := re.fullmatch(rf"{_HEADER}(\d+)", line):
            folders.check_version(Path(source), int(found[1]), VERSION)
            estimated = True
        elif estimated and line.startswith(_EVENT):
            events.append(_event(line, where))
        elif found := re.fullmatch(rf"%\s*start\s+({_NAME})\s*(#.*)?", line):
            start = found[1]
        elif not line.startswith("#"):
            for rule, chance in _alternatives(line, where):
                if weights and probabilistic != (chance is not None):
                    raise InputError(f"{where}: either every rule has a probability, or none has")
                if (probabilistic := chance is not None) and rule in weights:
                    raise InputError(f"{where}: {rule} has a probability on line {lines[rule]} too")
                weights[rule], lines[rule] = 1.0 if chance is None else chance, number
    if not weights:
        raise InputError(f"{source}: has no rules")
    rules = Rules(start or next(iter(weights)).left, weights, probabilistic, estimated, events, source, lines)
    _check_totals(rules)
    if not estimated:
        _warn_of_useless(rules)
    return rules


def _event(line: str, where: str) -> list[Any]:
    try:
        count, left, right, tag, word, other_tag, other_word = json.loads(line.removeprefix(_EVENT))
        return [int(count), *map(str, (left, right, tag, word, other_tag, other_word))]
    except (ValueError, TypeError):
        raise InputError(f"{where}: this count of head words is damaged") from None


def _check_totals(rules: Rules) -> None:
    totals: dict[str, float] = defaultdict(float)
    for rule, weight in rules.weights.items():
        totals[rule.left] += weight
    if rules.start not in totals:
        raise InputError(f"{rules.source}: no rule rewrites the start symbol, {rules.start}")
    for rule, line in rules.lines.items():
        if rules.probabilistic and abs((total := totals[rule.left]) - 1) > _TOLERANCE:
            raise InputError(f"{rules.source}:{line}: {rule.left}'s probabilities sum to {total:g}, not 1")


def _warn_of_useless(rules: Rules) -> None:
    """nltk allows these, and they are nearly always slips."""
    lefts, faults = {rule.left for rule in rules.weights}, {}
    for rule, line in rules.lines.items():
        for symbol in rule.right:
            if isinstance(symbol, str) and symbol not in lefts:
                faults[f"no rule rewrites {symbol}; a word needs quotes"] = line
            elif isinstance(symbol, Word) and symbol.text.split() != [symbol.text]:
                faults[f"{symbol} holds a space, and no token does; quote each word alone"] = line
    for fault, line in list(faults.items())[:_MOST_WARNINGS]:
        log.warning("%s:%d: %s", rules.source, line, fault)


def write(rules: Rules, path: Path) -> None:
    """Phrases come before words, and each symbol's likeliest rules first."""

    def place(rule: Rule) -> tuple[bool, bool, str, float]:
        return rule.left != rules.start, isinstance(rule.right[0], Word), rule.left, -rules.weights[rule]

    lines = [f"{_HEADER}{VERSION}"] * rules.estimated + [f"%start {rules.start}"]
    for rule in sorted(rules.weights, key=place):
        # nltk reads no exponent.
        chance = np.format_float_positional(rules.weights[rule], 9, fractional=False, trim="0")
        lines.append(f"{rule} [{chance}]")
    lines += [_EVENT + json.dumps(event) for event in rules.events]
    folders.write_text(path, "\n".join(lines) + "\n")
