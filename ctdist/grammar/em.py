"""Inside-outside EM: over all of a sentence's parses, or over those within its brackets."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from ctdist.errors import InputError
from ctdist.grammar import names, words
from ctdist.grammar.chart import Chart
from ctdist.grammar.estimate import normalized
from ctdist.grammar.normal import NormalForm
from ctdist.grammar.notation import Rule, Rules, Word
from ctdist.grammar.options import EstimateOptions
from ctdist.processes import cores
from ctdist.trees import Node, Tree

log = logging.getLogger(__name__)

Example = tuple[Sequence[str], Sequence[Node]]
"""A grammar's words, and brackets that no parse may cross."""

_TOGETHER = 256
_NEGLIGIBLE = 0.01
"""Expected uses in all the text, below which a learnt rule is not written."""


def _uncrossed(length: int, nodes: Sequence[Node]) -> np.ndarray:
    allowed = np.ones((length + 1, length + 1), bool)
    for _, start, end in nodes:
        allowed[:start, start + 1 : end] = allowed[start + 1 : end, end + 1 :] = False
    return allowed


def _expect(form: NormalForm, weights: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
    """The rules' expected counts, and then the log likelihood, words and number of the parsed sentences."""
    counts, totals = np.zeros_like(weights), np.zeros(3)
    for known, nodes in examples:
        chart = Chart(form, form.seeds(known), weights, False, _uncrossed(len(known), nodes))
        if chart.parsed:
            chart.flow(counts)
            totals += chart.log_value, len(known), 1
    return np.append(counts[:-1], totals)


def reestimate(
    rules: Rules, examples: Sequence[Example], iterations: int, keep: float
) -> tuple[Rules, np.ndarray, list[float]]:
    """The grammar, its rules' expected counts, and the log likelihood before each step and after the last.

    A share `keep` of each symbol's probability stays as it began. Fitting the rest is EM for a mixture,
    so the likelihood still cannot fall.
    """
    form, likelihoods = NormalForm(rules), []
    lefts = np.unique([rule.left for rule in rules.weights], return_inverse=True)[1]
    start = fitted = form.weights[:-1] / np.bincount(lefts, form.weights[:-1])[lefts]
    groups = [examples[at : at + _TOGETHER] for at in range(0, len(examples), _TOGETHER)]
    pool = ThreadPoolExecutor(cores())
    try:
        for step in range(iterations + 1):
            weights = keep * start + (1 - keep) * fitted
            found = sum(
                pool.map(partial(_expect, form, np.append(weights, 1)), groups), np.zeros(len(start) + 3)
            )
            counts, (likelihood, length, parsed) = found[:-3], found[-3:]
            if not parsed:
                raise InputError("the grammar parses none of the sentences")
            if not step and parsed < len(examples):
                log.warning(
                    "Leaving out %d of %d sentences: they have no parse",
                    len(examples) - parsed,
                    len(examples),
                )
            log.info(
                "Step %d: log likelihood %.4f, perplexity %.2f",
                step,
                likelihood,
                np.exp(-likelihood / length),
            )
            likelihoods.append(float(likelihood))
            own = counts * np.divide(fitted, weights, out=np.zeros_like(fitted), where=weights > 0)
            totals = np.bincount(lefts, own)[lefts]
            fitted = np.divide(own, totals, out=fitted.copy(), where=totals > 0)
    finally:
        pool.shutdown(cancel_futures=True)
    return (
        replace(rules, weights=dict(zip(rules.weights, weights.tolist(), strict=True))),
        counts,
        likelihoods,
    )


def learn_categories(trees: Sequence[Tree], options: EstimateOptions) -> Rules:
    """A binary grammar for the trees' brackets, from a random start (Pereira and Schabes 1992)."""
    known = words.vocabulary((tree.words for tree in trees), options.rare)
    examples = [(words.as_known(tree.words, known), tree.nodes) for tree in trees]
    phrases = [f"P{number}" for number in range(options.categories)]
    tags = [f"T{number}" for number in range(options.tags)]
    symbols = phrases + tags
    every = [Rule(names.START, (symbol,)) for symbol in symbols]
    every += [Rule(left, (first, second)) for left, first, second in product(phrases, symbols, symbols)]
    every += [Rule(tag, (Word(word),)) for tag in tags for word in sorted(known)]
    draws = np.random.default_rng(options.seed).lognormal(size=len(every))
    start = Rules(names.START, normalized(dict(zip(every, draws.tolist(), strict=True))), estimated=True)
    _, counts, _ = reestimate(start, examples, options.iterations, 0)
    kept = {rule: count for rule, count in zip(every, counts.tolist(), strict=True) if count > _NEGLIGIBLE}
    unknown = {Rule(tag, (Word(words.UNKNOWN),)): _NEGLIGIBLE for tag in tags}
    return replace(start, weights=normalized(unknown | kept))
