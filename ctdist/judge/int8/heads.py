"""Compiled attention over unpadded sequences. On short ones it takes under half the time of torch's."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import float32, ndarray

from ctdist.compiling import compiled


@compiled
def _exp(x: float32) -> float32:
    """exp(x) for x <= 0, as a short series raised to the 32nd power, which vectorises."""
    x = max(x, float32(-30)) * float32(1 / 32)
    p = float32(1 / 6) + x * (float32(1 / 24) + x * float32(1 / 120))
    p = float32(1) + x * (float32(1) + x * (float32(1 / 2) + x * p))
    for _ in range(5):
        p *= p
    return p


@compiled
def _softmax(scores: ndarray) -> None:
    """In place, down each column."""
    keys, columns = scores.shape
    peaks, sums = scores[0].copy(), np.zeros(columns, float32)
    for key in range(keys):
        for i in range(columns):
            peaks[i] = max(peaks[i], scores[key, i])
    for key in range(keys):
        for i in range(columns):
            weight = scores[key, i] = _exp(scores[key, i] - peaks[i])
            sums[i] += weight
    sums = float32(1) / sums
    for key in range(keys):
        for i in range(columns):
            scores[key, i] *= sums[i]


@compiled
def _copy(source: ndarray, start: int, count: int, head: int, out: ndarray) -> None:
    for row in range(count):
        for i in range(out.shape[1]):
            out[row, i] = source[start + row, head, i]


@compiled
def _four(scores: ndarray, key: int, head: int, query: int) -> tuple[float32, ...]:
    return (
        scores[key, head, query],
        scores[key + 1, head, query],
        scores[key + 2, head, query],
        scores[key + 3, head, query],
    )


@compiled
def _dot(a: tuple[float32, ...], b: tuple[float32, ...]) -> float32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@cache
def attention(size: int) -> Callable[..., Any]:
    """Attention for heads of this size. As a constant, the size lets the compiler unroll."""
    scale = float32(size**-0.5)

    @compiled
    def attend(queries: ndarray, projected: ndarray, out: ndarray, edges: ndarray, firsts: bool) -> None:
        """Arrays are [rows, heads, size]. The last heads of `projected` are the keys and the values."""
        heads = out.shape[1]
        key_head, value_head = projected.shape[1] - 2 * heads, projected.shape[1] - heads
        for sequence in range(len(edges) - 1):
            start, length = edges[sequence], edges[sequence + 1] - edges[sequence]
            first, count = (sequence, 1) if firsts else (start, length)
            # Work goes by blocks of queries and keys, which share their loads, so both are padded.
            rows, columns = (count + 3) // 4 * 4, (length + 3) // 4 * 4
            q, sums = np.zeros((rows, size), float32), np.empty((4, size), float32)
            k, v = np.zeros((columns, size), float32), np.zeros((columns, size), float32)
            scores = np.zeros((columns, heads, rows), float32)
            for head in range(heads):
                _copy(queries, first, count, head, q)
                _copy(projected, start, length, key_head + head, k)
                for a in range(0, rows, 4):
                    for key in range(length):
                        s0 = s1 = s2 = s3 = float32(0)
                        for i in range(size):
                            s0 += k[key, i] * q[a, i]
                            s1 += k[key, i] * q[a + 1, i]
                            s2 += k[key, i] * q[a + 2, i]
                            s3 += k[key, i] * q[a + 3, i]
                        scores[key, head, a], scores[key, head, a + 1] = s0 * scale, s1 * scale
                        scores[key, head, a + 2], scores[key, head, a + 3] = s2 * scale, s3 * scale
            _softmax(scores[:length].reshape(length, -1))
            for head in range(heads):
                _copy(projected, start, length, value_head + head, v)
                for a in range(0, rows, 4):
                    for i in range(size):
                        sums[0, i] = sums[1, i] = sums[2, i] = sums[3, i] = 0
                    for key in range(0, columns, 4):
                        w0, w1 = _four(scores, key, head, a), _four(scores, key, head, a + 1)
                        w2, w3 = _four(scores, key, head, a + 2), _four(scores, key, head, a + 3)
                        for i in range(size):
                            x = v[key, i], v[key + 1, i], v[key + 2, i], v[key + 3, i]
                            sums[0, i] += _dot(w0, x)
                            sums[1, i] += _dot(w1, x)
                            sums[2, i] += _dot(w2, x)
                            sums[3, i] += _dot(w3, x)
                    for b in range(min(4, count - a)):
                        for i in range(size):
                            out[first + a + b, head, i] = sums[b, i]

    return attend
