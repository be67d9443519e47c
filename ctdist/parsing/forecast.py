"""Forecasts of a sentence's unscored tests, from those that are scored.

A span's log odds, one for each kind of test, are taken to be a sum of four Gaussian vectors: the
sentence's, its start's, its end's and its own. A cut inside a phrase spoils every span that shares
it, so a few tests speak for many. Each score updates the vectors as in a Kalman filter.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ctdist.compiling import compiled
from ctdist.parsing.constituency import TESTS, Words

_FAMILIES = ["cleft-is cleft-was front end", "it ones did-so"]
_MOVEMENTS = "front end"
_TWINS = "cleft-is cleft-was"

OPTIMISM = 2.0
"""A span stays in the running while scores this many standard deviations high would make it win."""

_DOUBT = 0.25
"""Added to an untested span of two words, and less to longer ones, which are easier to foretell."""


def _covariance(any_two: float, in_family: float, kinds: int) -> ndarray:
    """Users' templates follow the paper's tests, and belong to no family."""
    matrix, every = np.full((kinds, kinds), any_two), [*TESTS, *[""] * (kinds - len(TESTS))]
    for names, value in [*((family, in_family) for family in _FAMILIES), (_TWINS, 0.97)]:
        members = np.isin(every, names.split())
        matrix[np.ix_(members, members)] = value
    np.fill_diagonal(matrix, 1.0)
    spreads = np.where(np.isin(every, _MOVEMENTS.split()), 0.75, 1.0)
    return matrix * np.outer(spreads, spreads)


@cache
def _priors(kinds: int) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """A span's own, a start's, an end's and the sentence's. Each sentence's scores set their unit."""
    start = _covariance(0.25, 0.45, kinds)
    return _covariance(0.1, 0.35, kinds), start, 1.5 * start, _covariance(0.5, 0.7, kinds)


class _State(NamedTuple):
    means: ndarray  # [vectors, kinds]: the sentence's, each start's and each end's
    covariances: ndarray  # [vectors, kinds, kinds]
    vectors: ndarray  # [spans, 3]: the three that a span shares
    # Given its scored tests, a span's log odds are offsets + loadings @ shared, give or take `own`.
    offsets: ndarray  # [spans, kinds]
    loadings: ndarray  # [spans, kinds, kinds]
    own: ndarray  # [spans, kinds, kinds]
    surprise: ndarray  # the sum of squared standardised errors, and their number


@compiled
def _sigmoid(x: float) -> float:
    return 1 / (1 + np.exp(-max(x, -100.0)))


@compiled
def _predict(state: _State, span: int, kind: int, pulls: ndarray) -> tuple[float, float]:
    """A test's mean and variance. `pulls` gets its covariance with each shared vector."""
    size = state.means.shape[1]
    mean, variance = state.offsets[span, kind], state.own[span, kind, kind]
    for part in range(3):
        vector = state.vectors[span, part]
        for i in range(size):
            pull = 0.0
            for j in range(size):
                pull += state.covariances[vector, i, j] * state.loadings[span, kind, j]
            pulls[part, i] = pull
            mean += state.loadings[span, kind, i] * state.means[vector, i]
            variance += state.loadings[span, kind, i] * pull
    return mean, variance


@compiled
def _observe(state: _State, spans: ndarray, kinds: ndarray, log_odds: ndarray) -> None:
    size = state.means.shape[1]
    pulls = np.empty((3, size))
    for test in range(len(spans)):
        span, kind = spans[test], kinds[test]
        mean, variance = _predict(state, span, kind, pulls)
        error = log_odds[test] - mean
        state.surprise[0] += error * error / variance
        state.surprise[1] += 1
        for part in range(3):
            vector = state.vectors[span, part]
            for i in range(size):
                state.means[vector, i] += pulls[part, i] * error / variance
                for j in range(size):
                    state.covariances[vector, i, j] -= pulls[part, i] * pulls[part, j] / variance
        # The scored test's own row goes last, since the others read it.
        for step in range(1, size + 1):
            i = (kind + step) % size
            gain = state.own[span, i, kind] / state.own[span, kind, kind]
            state.offsets[span, i] += gain * (log_odds[test] - state.offsets[span, kind])
            for j in range(size):
                state.loadings[span, i, j] -= gain * state.loadings[span, kind, j]
                state.own[span, i, j] -= gain * state.own[span, kind, j]


@compiled
def _outlook(
    state: _State, rows: ndarray, scored: ndarray, doubts: ndarray, optimism: float
) -> tuple[ndarray, ndarray]:
    size = state.means.shape[1]
    hopes, choices = np.empty(len(rows)), np.full(len(rows), -1)
    pulls, unit = np.empty((3, size)), state.surprise[0] / state.surprise[1]
    for span in range(len(rows)):
        total, squares, best = 0.0, 0.0, -1.0
        count = unscored = 0
        for kind in range(size):
            row = rows[span, kind]
            if row < 0:
                continue
            count += 1
            if scored[row]:
                total += _sigmoid(state.offsets[span, kind])
                continue
            unscored += 1
            mean, variance = _predict(state, span, kind, pulls)
            likely = _sigmoid(mean)
            gain = _sigmoid(mean + optimism * np.sqrt(unit * variance)) - likely
            total += likely
            # Surprises are taken as independent: not all of a span's tests will bring one.
            squares += gain * gain
            if gain > best:
                best, choices[span] = gain, row
        hopes[span] = (total + np.sqrt(squares)) / count + doubts[span] * (unscored / count) ** 2
    return hopes, choices


class Forecast:
    def __init__(self, words: Words, tests: ndarray) -> None:
        """`tests` is the sentence's plan."""
        size = len(words) + 1
        starts, ends, self._kinds = np.ascontiguousarray(tests.T)
        cells, self._spans = np.unique(starts * size + ends, return_inverse=True)
        self.cells = np.divmod(cells, size)
        """The starts and the ends of the spans that have tests."""
        kinds = max(len(TESTS), 1 + self._kinds.max(initial=0))
        own, start, end, sentence = _priors(kinds)
        self._rows = np.full((len(cells), kinds), -1)
        self._rows[self._spans, self._kinds] = np.arange(len(tests))
        self._scored = np.zeros(len(tests), bool)
        self._doubts = _DOUBT / (self.cells[1] - self.cells[0] - 1)
        self._state = _State(
            np.zeros((1 + 2 * size, kinds)),
            np.array([sentence, *[start] * size, *[end] * size]),
            np.stack([np.zeros_like(cells), 1 + self.cells[0], 1 + size + self.cells[1]], 1),
            np.zeros((len(cells), kinds)),
            np.tile(np.eye(kinds), (len(cells), 1, 1)),
            np.tile(own, (len(cells), 1, 1)),
            np.array([4.0, 1.0]),
        )

    def observe(self, rows: ndarray, log_odds: ndarray) -> None:
        """Takes in the scores of these rows of the plan."""
        self._scored[rows] = True
        _observe(self._state, self._spans[rows], self._kinds[rows], log_odds)

    def outlook(self) -> tuple[ndarray, ndarray]:
        """Each span's optimistic score, and the row that may raise it most, or -1."""
        return _outlook(self._state, self._rows, self._scored, self._doubts, OPTIMISM)
