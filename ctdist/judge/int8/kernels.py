"""The steps of a forward pass, with oneDNN's int8 products."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.judge.batch import Batch
from ctdist.judge.int8 import loops
from ctdist.judge.int8.heads import attention
from ctdist.judge.packed import Block, Kernels, Step, side_by_side

CALIBRATION = [
    "the committee said on friday that it would not raise prices by more than 5 % this year",
    "it was her old friends , who live in paris , that she wrote to and did so",
    "dogs of when quickly the , bought ones has 's $ 3 million into and",
    "we left",
    "in the morning and in the morning nobody could find it",
    "is that -- were a scientists ( new ) them",
]
"""Sound and broken sentences, which show each input's mean and spread."""

_ROW_MULTIPLE = 16


class Weights:
    """int8 weights [outputs, inputs] with a step for each output, packed for oneDNN."""

    def __init__(self, levels: Tensor, steps: Tensor) -> None:
        zeros = torch.zeros_like(steps, dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None), steps, zeros

    def times(self, levels: Tensor) -> Tensor:
        """fp32 products with rows of unsigned levels."""
        return torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, *self._packed, None, 1.0, 0, torch.float32, "none", [], ""
        )


@cache
def top_level() -> int:
    """Without VNNI, pairs of products are summed in 16 bits, which only 7-bit inputs cannot overflow."""
    weights = Weights(torch.full((64, 64), 127, dtype=torch.int8), torch.ones(64))
    products = weights.times(torch.full((_ROW_MULTIPLE, 64), 255, dtype=torch.uint8))
    return 255 if products.eq(64 * 127 * 255).all() else 127


class _Matrix:
    """Linear maps side by side. Encoders have a few inputs far larger than the rest, which `rows` show."""

    def __init__(self, modules: list[nn.Linear], rows: Tensor) -> None:
        weight, bias = side_by_side(modules)
        centre = rows.mean(0)
        spread = (rows - centre).abs().amax(0)
        # So few rows say little of an input that happens to be quiet in them.
        spread += 0.5 * spread.mean() + 1e-6
        factors, levels, steps, self.sums = loops.quantize_weights(weight.numpy(), spread.numpy())
        self.weights = Weights(torch.from_numpy(levels), torch.from_numpy(steps))
        self.encoding = loops.Encoding(centre.numpy(), factors, top_level())
        self.bias = bias.addmv(weight, centre).numpy()

    def __call__(self, given: Tensor | loops.Products) -> loops.Products:
        """Takes rows, or another map's products, to which it applies GELU."""
        count = len(given if isinstance(given, Tensor) else given.ranges)
        # oneDNN writes a kernel for each new shape.
        shape = count + -count % _ROW_MULTIPLE, len(self.encoding.centre)
        inputs = loops.Levels(np.empty(shape, np.uint8), np.empty((count, 2), np.float32))
        if isinstance(given, Tensor):
            loops.encode(given.numpy(), self.encoding, inputs)
        else:
            loops.gelu_and_encode(given, self.encoding, inputs)
        products = self.weights.times(torch.from_numpy(inputs.levels))
        return loops.Products(products.numpy(), inputs.ranges, self.sums, self.bias)


def _decode(products: loops.Products, gelu: bool = False) -> Tensor:
    return torch.from_numpy(loops.decode(products, gelu))


def _linear(modules: list[nn.Linear]) -> Step:
    matrix = None

    def apply(rows: Tensor) -> Tensor:
        nonlocal matrix
        matrix = matrix or _Matrix(modules, rows)
        return _decode(matrix(rows))

    return apply


def _block(widen: nn.Linear | None, output: Any) -> Block:
    matrices: list[_Matrix] = []
    norm = output.LayerNorm.weight.numpy(), output.LayerNorm.bias.numpy(), output.LayerNorm.eps

    def apply(inputs: Tensor, rows: Tensor) -> Tensor:
        if not matrices:
            if widen:
                matrices.append(_Matrix([widen], inputs))
            matrices.append(_Matrix([output.dense], _decode(matrices[0](inputs), True) if widen else inputs))
        products = matrices[-1](matrices[0](inputs) if widen else inputs)
        loops.add_and_norm(products, rows.numpy(), *norm)
        return rows

    return apply


def _attend(projected: Tensor, firsts: Tensor | None, batch: Batch, heads: int, _: float) -> Tensor:
    size = (projected.shape[1] // 3 if firsts is None else firsts.shape[1]) // heads
    queries = projected if firsts is None else firsts
    out = torch.empty(len(queries), heads * size)
    arrays = (rows.numpy().reshape(len(rows), -1, size) for rows in (queries, projected, out))
    attention(size)(*arrays, batch.edges.numpy(), firsts is not None)
    return out


KERNELS = Kernels(_linear, _block, _attend)
"""Each step quantises its weights at its first call, which must be on `CALIBRATION`."""
