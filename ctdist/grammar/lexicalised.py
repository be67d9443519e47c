"""Head-word lexicalisation, after Collins (1999).

A phrase knows its head's tag and word. It chooses a rule, and then the tag and the word of the child
that does not hold that head. Each choice backs off to less and less of its context.

The whole grammar is too large to list, so each sentence gets the part of it that its likely parses use.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from ctdist.grammar import names
from ctdist.grammar.chart import Chart, Item
from ctdist.grammar.notation import Rule, Rules, Word

_LEAST = 1e-3
"""Of the unlexicalised grammar's probability, for a step to be considered."""
_DIVERSITY = 5
"""A context is half trusted once it has been seen this many times for each outcome that it has had."""

Head = tuple[int, str]
"""A word's place, and its tag."""


def _choices(left: str, right: str, tag: str, word: str, other_tag: str, other_word: str) -> list[Any]:
    """Each choice that a step makes, with its contexts from the widest to the narrowest."""
    phrase = left.partition("^")[0].partition("<")[0].partition(">")[0]
    other = next((name for name in right.split() if not names.is_part(name)), "")
    side = right.split()[0] == other
    link = phrase, other.partition("^")[0], side
    return [
        (right, [(0, left, tag), (0, left, tag, word)]),
        (other_tag, [(1, other), (1, link, other, tag), (1, link, other, tag, word)]),
        (other_word, [(2, other_tag, link[1]), (2, other_tag, link, tag), (2, other_tag, link, tag, word)]),
    ][: 3 if other_tag else 1]


class Lexicalised:
    def __init__(self, rules: Rules) -> None:
        self._backbone, self._tags = (
            rules.weights,
            len({left for left, right in rules.weights if isinstance(right[0], Word)}),
        )
        outcomes: dict[Any, dict[str, int]] = defaultdict(dict)
        for count, *event in rules.events:
            for outcome, contexts in _choices(*event):
                for context in contexts:
                    seen = outcomes[context]
                    seen[outcome] = seen.get(outcome, 0) + count
        self._seen = {
            context: (seen, _DIVERSITY * len(seen), sum(seen.values())) for context, seen in outcomes.items()
        }

    def probability(self, rule: Rule, tag: str, word: str, other_tag: str, other_word: str) -> float:
        """Of a step, given its head. The last two are empty if it brings no new head."""
        last_resorts = (
            self._backbone[rule],
            1 / self._tags,
            self._backbone.get(Rule(other_tag, (Word(other_word),)), 0),
        )
        choices = _choices(rule.left, " ".join(map(str, rule.right)), tag, word, other_tag, other_word)
        product = 1.0
        for chance, (outcome, contexts) in zip(last_resorts, choices, strict=False):
            for context in contexts:
                if found := self._seen.get(context):
                    seen, spare, total = found
                    chance = (seen.get(outcome, 0) + spare * chance) / (total + spare)
            product *= chance
        return product

    def rules_for(self, chart: Chart, words: Sequence[str]) -> Rules:
        """From the unlexicalised chart of sums. Its words are the sentence's places, as text."""
        form, expected = chart.form, chart.expected(_LEAST)
        weights: dict[Rule, float] = {}

        def name(item: Item) -> str:
            return str(form.symbols[item[0] - form.pairs])

        def likely(item: Item, share: float) -> Iterator[tuple[float, tuple[Item, ...]]]:
            for rank, (loss, parts) in enumerate(chart.ways(item)):
                if (own := share * math.exp(-loss)) <= _LEAST and rank:
                    break
                yield own, parts

        @cache
        def add(rule: Rule, head: Head | None, other: Head | None) -> None:
            lexical = [
                text for one in (head, other) for text in ((one[1], words[one[0]]) if one else ("", ""))
            ]
            owners = [
                head if len(rule.right) == 1 or names.is_part(str(part)) else other for part in rule.right
            ]
            right = tuple(
                _headed(str(part), owner or other) for part, owner in zip(rule.right, owners, strict=True)
            )
            weights[Rule(_headed(rule.left, head), right)] = self.probability(rule, *lexical)

        @cache
        def heads(item: Item) -> dict[Head, None]:
            """Those that the item may have. Its rules are added on the way."""
            left, found = name(item), dict[Head, None]()
            for share, parts in likely(item, expected.get(item, 0)):
                if not parts:
                    found[item[1], left] = None
                    weights[Rule(_headed(left, (item[1], left)), (Word(str(item[1])),))] = 1.0
                elif parts[0][0] >= form.pairs:
                    rule = Rule(left, (name(parts[0]),))
                    for head in heads(parts[0]):
                        add(rule, *((None, head) if item == chart.root else (head, None)))
                    found.update(heads(parts[0]))
                else:
                    for _, (first, second) in likely(parts[0], share):
                        rule = Rule(left, (name(first), name(second)))
                        own, others = (first, second) if names.is_part(name(first)) else (second, first)
                        for head in heads(own):
                            for other in heads(others):
                                add(rule, head, other)
                        found.update(heads(own))
            return found

        # Short spans first, so that the recursion stays shallow.
        for item in sorted(expected, key=lambda item: item[2] - item[1]):
            heads(item)
        return Rules(name(chart.root), weights, estimated=True)


def _headed(name: str, head: Head | None) -> str:
    return f"{name}^{head[0]}^{head[1]}" if head else name
