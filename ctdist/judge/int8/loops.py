"""Compiled loops between int8 products. Each does several steps while a row is in the fastest cache."""

from typing import NamedTuple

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
