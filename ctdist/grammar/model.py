"""A grammar, and what it says of a sentence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from ctdist.corpus.passages import Sentence, given_sentences
from ctdist.corpus.tokens import tokenize
from ctdist.errors import InputError
from ctdist.grammar import names, words
from ctdist.grammar.chart import Chart
from ctdist.grammar.lexicalised import Lexicalised
from ctdist.grammar.normal import NormalForm
from ctdist.grammar.notation import Rules, Word
from ctdist.trees import Node, Tree

MAX_WORDS = 300

_MOST_JOINED = 32

Given = str | Sequence[str]
"""A sentence, as text or as a list of tokens."""


class Grammar:
    def __init__(self, rules: Rules) -> None:
        self.rules, self.form = rules, NormalForm(rules)

    def tokens(self, sentence: Given | Sentence) -> list[str]:
        """In text for a written grammar, its own words stay whole."""
        if not isinstance(sentence, Sentence):
            (sentence,) = given_sentences([sentence])
        if self.rules.estimated or not sentence.text:
            return sentence.tokens
        return [token for piece in sentence.text.split() for token in self._cut(piece)]

    def _cut(self, piece: str) -> Iterator[str]:
        """Its tokens, with the longest runs that are one of the grammar's words joined again."""
        tokens, start = tokenize(piece), 0
        while start < len(tokens):
            runs = list(accumulate(tokens[start : start + _MOST_JOINED]))
            known = [count for count, word in enumerate(self.words(runs), 1) if word in self.form.lexicon]
            yield runs[max(known, default=1) - 1]
            start += max(known, default=1)

    def words(self, tokens: Sequence[str]) -> list[str]:
        """As the rules spell them."""
        if self.rules.estimated:
            return words.as_known(tokens, self.form.lexicon)
        return [words.as_written(token, self.form.lexicon) for token in tokens]

    def unknown(self, sentence: Given) -> list[str]:
        """The tokens that no rule yields."""
        tokens = self.tokens(sentence)
        pairs = zip(tokens, self.words(tokens), strict=True)
        return list(dict.fromkeys(token for token, word in pairs if word not in self.form.lexicon))

    def recognises(self, sentence: Given) -> bool:
        return self._unweighted(sentence).parsed

    def count(self, sentence: Given) -> int:
        """Its derivations, exactly. Head words play no part."""
        return self._unweighted(sentence).count()

    def parses(self, sentence: Given) -> Iterator[tuple[float, Tree]]:
        """Each tree with its log probability, lazily and the likeliest first. Under a CFG all have 0."""
        tokens, seen = tuple(self.tokens(sentence)), set()
        chart = self._weighted(tokens, best=True)
        shown = cache(lambda state: self._labels(chart.form, state))
        for log_weight, steps in chart.derivations():
            tags, nodes = [""] * len(tokens), []
            for (state, start, end), way in steps:
                if way.parts:
                    nodes += [Node(label, start, end) for label in shown(state)]
                else:
                    tags[start] = "".join(shown(state))
            tree = Tree(
                tokens, tuple(tags), tuple(nodes), typed=sentence if isinstance(sentence, str) else ""
            )
            # Where phrases are built a child at a time, two choices of head give one tree.
            if tree not in seen:
                seen.update([tree] * self._has_parts)
                yield log_weight, tree

    def log_probability(self, sentence: Given) -> float:
        """In nats, over all its parses."""
        self.require_probabilities()
        return self._weighted(sentence, best=False).log_value

    def marginals(self, sentence: Given) -> dict[Node, float]:
        """How often each label is expected over each span. Under a CFG, all parses count alike."""
        chart, found = self._weighted(sentence, best=False), defaultdict[Node, float](float)
        shown = cache(lambda state: self._labels(chart.form, state))
        for (state, start, end), share in (chart.expected() if chart.parsed else {}).items():
            for label in shown(state):
                found[Node(label, start, end)] += share
        return dict(found)

    def require_probabilities(self) -> None:
        if not self.rules.probabilistic:
            raise InputError(
                f"{self.rules.source}: its rules have no probabilities; `grammar reestimate` finds some"
            )

    def _labels(self, form: NormalForm, state: int) -> list[str]:
        if state < form.pairs or isinstance(symbol := form.symbols[state - form.pairs], Word):
            return []
        return names.labels(symbol) if self.rules.estimated else [symbol]

    def _checked(self, sentence: Given) -> list[str]:
        if len(tokens := self.tokens(sentence)) > MAX_WORDS:
            raise InputError(f"{len(tokens):,} tokens, over a grammar's limit of {MAX_WORDS}")
        return self.words(tokens)

    def _unweighted(self, sentence: Given) -> Chart:
        return Chart(self.form, self.form.seeds(self._checked(sentence)), self._ones, best=False)

    def _weighted(self, sentence: Given, best: bool) -> Chart:
        known, form, lexical = self._checked(sentence), self.form, bool(self.rules.events)
        chart = Chart(form, form.seeds(known), form.weights, best and not lexical)
        if not (lexical and chart.parsed):
            return chart
        form = NormalForm(self._lexicalised.rules_for(chart, known))
        return Chart(form, form.seeds([str(at) for at in range(len(known))]), form.weights, best)

    @cached_property
    def _ones(self) -> np.ndarray:
        return np.sign(self.form.weights)

    @cached_property
    def _has_parts(self) -> bool:
        return self.rules.estimated and any(names.is_part(rule.left) for rule in self.rules.weights)

    @cached_property
    def _lexicalised(self) -> Lexicalised:
        return Lexicalised(self.rules)
