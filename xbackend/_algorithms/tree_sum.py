"""Sums in an order that depends on nothing but the positions of the terms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

_BLOCK = 256
_FEW_TERMS = 2**18


def tree_sum(b: Backend, x: Tensor) -> Tensor:
    """(outer, n, inner) summed to (outer, inner). Zeros after the last term change nothing.

    Each block of terms is folded in half until one is left, and then the blocks' sums are, in the same way.
    Halves, unlike neighbours, are contiguous. A short block only skips folds that would add zeros.
    """
    outer, length, inner = x.shape
    if 0 in x.shape:
        return b.zeros((outer, inner), dtype=b.dtype(x))
    if outer * length * inner <= _FEW_TERMS and (terms := b._host_view(x)) is not None:
        return b.from_host(_on_host(terms))
    # Kernels, not methods: the methods' checks would cost more than a row's folds.
    add, cut = (b._kernels[op][b.dtype(x)] for op in ("add", "_slice"))
    while length > 1:
        width = _block_width(length)
        x, length = b._pad(x, 1, 0, -length % width), -(-length // width)
        x = b.reshape(x, (outer * length, width * inner))
        while (width := width // 2) > 0:
            x = add(cut(x, 1, 0, width * inner, 1), cut(x, 1, width * inner, 2 * width * inner, 1))
        x = b.reshape(x, (outer, length, inner))
    # A sum of negative zeros would keep its sign only until a zero was appended.
    return b.add(b.reshape(x, (outer, inner)), 0.0)


def _block_width(length: int) -> int:
    return min(_BLOCK, 1 << (length - 1).bit_length())


def _on_host(x: np.ndarray) -> np.ndarray:
    """The same tree in NumPy, whose calls cost a fraction of a framework's."""
    outer, length, inner = x.shape
    with np.errstate(all="ignore"):
        while length > 1:
            width = _block_width(length)
            if length % width:
                x = np.concatenate([x, np.zeros((outer, -length % width, inner), x.dtype)], 1)
            x = x.reshape(outer, length := x.shape[1] // width, width, inner)
            while (width := width // 2) > 0:
                x = x[:, :, :width] + x[:, :, width:]
            x = x[:, :, 0]
        return np.add(x[:, 0], 0.0, order="C")


def summed_products(b: Backend, left: Tensor, right: Tensor) -> Tensor:
    """A matrix product by elementwise products and `tree_sum`, a bounded block of the result at a time."""
    *batch, rows, depth = left.shape
    columns = right.shape[-1]
    room = max(2**17, math.prod(left.shape), math.prod(right.shape))
    step = max(room // math.prod(right.shape), 1)
    blocks = []
    for start in range(0, rows, step):
        terms = b.multiply(
            b.expand_dims(b._slice(left, -2, start, start + step), -1), b.expand_dims(right, -3)
        )
        blocks.append(b.reshape(tree_sum(b, b.reshape(terms, (-1, depth, columns))), (*batch, -1, columns)))
    return b.concat(blocks, axis=-2)
