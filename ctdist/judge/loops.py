"""Compiled loops for what lies between int8 products. As torch calls, these take a third of the time.

They release the interpreter's lock, and treat each row or sequence alone.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, ndarray

from ctdist.compiling import compiled

_TINY = float32(1e-12)


@compiled
def _normal_tail(x: float32) -> float32:
    """P(Z > x) for x >= 0, within 1e-6: Abramowitz and Stegun's formula 26.2.19."""
    p = float32(0.0000488906) + x * float32(0.0000053830)
    p = float32(0.0032776263) + x * (float32(0.0000380036) + x * p)
    p = float32(1) / (float32(1) + x * (float32(0.0498673470) + x * (float32(0.0211410061) + x * p)))
    for _ in range(4):
        p *= p
    return float32(0.5) * p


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
def _extremes(values: ndarray) -> tuple[float32, float32]:
    """The least and the greatest of `values` and 0. Compared as integers, whose maximum vectorises."""
    signed, unsigned = values.view(np.int32), values.view(np.uint32)
    low, high = np.uint32(1 << 31), np.int32(0)
    for i in range(len(values)):
        low, high = max(low, unsigned[i]), max(high, signed[i])
    return np.uint32(low).view(float32), np.int32(high).view(float32)


@compiled
def quantize_weights(weight: ndarray, spread: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Inputs' factors, int8 weights, and each output's step and sum of steps.

    An input with a wide `spread` is shrunk and its weights grown, so that both lose equally little.
    """
    outputs, inputs = weight.shape
    squares = np.full(inputs, _TINY, float32)
    for row in range(outputs):
        for i in range(inputs):
            squares[i] += weight[row, i] * weight[row, i]
    growth = np.sqrt(spread / np.sqrt(squares))
    levels = np.empty(weight.shape, np.int8)
    steps, sums = np.empty(outputs, float32), np.empty(outputs, float32)
    for row in range(outputs):
        values = weight[row] * growth
        low, high = _extremes(values)
        scale, total = float32(127) / max(-low, high, _TINY), float32(0)
        for i in range(inputs):
            level = np.rint(values[i] * scale)
            levels[row, i] = np.int32(level)
            total += level
        steps[row], sums[row] = 1 / scale, total / scale
    return float32(1) / growth, levels, steps, sums


class Encoding(NamedTuple):
    """How a linear map's inputs become levels: (inputs - centre) * factors, spread over 0 to `top`."""

    centre: ndarray
    factors: ndarray
    top: int


class Levels(NamedTuple):
    """Rows as low + step * levels. Spare rows at the end hold anything."""

    levels: ndarray
    ranges: ndarray  # [rows, 2]: low and step


class Products(NamedTuple):
    """A linear map's outputs, as step * products + low * sums + bias."""

    products: ndarray
    ranges: ndarray
    sums: ndarray
    bias: ndarray


@compiled
def _encode(values: ndarray, encoding: Encoding, out: Levels, row: int, work: ndarray) -> None:
    for i in range(len(work)):
        work[i] = (values[i] - encoding.centre[i]) * encoding.factors[i]
    low, high = _extremes(work)
    scale = float32(encoding.top) / max(high - low, _TINY)
    for i in range(len(work)):
        out.levels[row, i] = np.int32((work[i] - low) * scale + float32(0.5))
    out.ranges[row, 0], out.ranges[row, 1] = low, 1 / scale


@compiled
def _decode(given: Products, row: int, gelu: bool, out: ndarray) -> None:
    low, step = given.ranges[row, 0], given.ranges[row, 1]
    for i in range(len(out)):
        x = given.products[row, i] * step + low * given.sums[i] + given.bias[i]
        out[i] = max(x, float32(0)) - abs(x) * _normal_tail(abs(x)) if gelu else x


@compiled
def encode(rows: ndarray, encoding: Encoding, out: Levels) -> None:
    work = np.empty(rows.shape[1], float32)
    for row in range(len(rows)):
        _encode(rows[row], encoding, out, row, work)


@compiled
def decode(given: Products, gelu: bool) -> ndarray:
    """Takes the place of the products."""
    values = np.empty(len(given.bias), float32)
    for row in range(len(given.ranges)):
        _decode(given, row, gelu, values)
        for i in range(len(values)):
            given.products[row, i] = values[i]
    return given.products[: len(given.ranges)]


@compiled
def gelu_and_encode(given: Products, encoding: Encoding, out: Levels) -> None:
    values, work = np.empty(len(given.bias), float32), np.empty(len(given.bias), float32)
    for row in range(len(given.ranges)):
        _decode(given, row, True, values)
        _encode(values, encoding, out, row, work)


@compiled
def add_and_norm(given: Products, rows: ndarray, gain: ndarray, bias: ndarray, epsilon: float) -> None:
    """Adds the outputs to `rows`, and normalises each in place."""
    width = len(gain)
    values = np.empty(width, float32)
    for row in range(len(rows)):
        _decode(given, row, False, values)
        total = squares = float32(0)
        for i in range(width):
            values[i] += rows[row, i]
            total += values[i]
        mean = total / float32(width)
        for i in range(width):
            squares += (values[i] - mean) ** 2
        scale = float32((squares / width + epsilon) ** -0.5)
        for i in range(width):
            rows[row, i] = (values[i] - mean) * scale * gain[i] + bias[i]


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


@cache
def attention(size: int) -> Callable[..., Any]:
    """Attention for heads of this size. As a constant, the size lets the compiler unroll."""
    scale = float32(size**-0.5)

    @compiled
    def attend(queries: ndarray, projected: ndarray, out: ndarray, edges: ndarray, firsts: bool) -> None:
        """Arrays are [rows, heads, size]. The last heads of `projected` are the keys and the values."""
        heads = out.shape[1]
        keys, values = projected.shape[1] - 2 * heads, projected.shape[1] - heads
        sums = np.empty((4, size), float32)
        for sequence in range(len(edges) - 1):
            start, length = edges[sequence], edges[sequence + 1] - edges[sequence]
            first, count = (sequence, 1) if firsts else (start, length)
            # Four queries at a time share each load. Past the end, the last one is repeated.
            blocks, last = (count + 3) // 4, first + count - 1
            scores = np.zeros((length + 3, heads, blocks, 4), float32)
            for head in range(heads):
                for block in range(blocks):
                    a = first + 4 * block
                    b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                    for key in range(length):
                        sa = sb = sc = sd = float32(0)
                        for i in range(size):
                            x = projected[start + key, keys + head, i]
                            sa += x * queries[a, head, i]
                            sb += x * queries[b, head, i]
                            sc += x * queries[c, head, i]
                            sd += x * queries[d, head, i]
                        scores[key, head, block, 0], scores[key, head, block, 1] = sa * scale, sb * scale
                        scores[key, head, block, 2], scores[key, head, block, 3] = sc * scale, sd * scale
            _softmax(scores[:length].reshape(length, -1))
            for head in range(heads):
                for block in range(blocks):
                    for i in range(size):
                        sums[0, i] = sums[1, i] = sums[2, i] = sums[3, i] = 0
                    for key in range(0, length, 4):
                        w, x = start + key, start + min(key + 1, length - 1)
                        y, z = start + min(key + 2, length - 1), start + min(key + 3, length - 1)
                        for query in range(4):
                            sw, sx = scores[key, head, block, query], scores[key + 1, head, block, query]
                            sy, sz = scores[key + 2, head, block, query], scores[key + 3, head, block, query]
                            for i in range(size):
                                sums[query, i] += (
                                    sw * projected[w, values + head, i]
                                    + sx * projected[x, values + head, i]
                                    + sy * projected[y, values + head, i]
                                    + sz * projected[z, values + head, i]
                                )
                    for query in range(min(4, count - 4 * block)):
                        for i in range(size):
                            out[first + 4 * block + query, head, i] = sums[query, i]

    return attend
