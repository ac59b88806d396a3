"""`exact_slices`' product of a few rows and a large matrix, as in decoding, in NumPy.

Its time goes into the passes over the matrix. Here they are made in place, on a block that stays in the
cache. Every step is exact or rounds as it does there, so the bits are the same.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from .._core.op import Tensor
from .exact_slices import CHUNK, EXPONENT_BITS, HIGH, LOW, MODERATE, sliced_product

if TYPE_CHECKING:
    from .._backend import Backend

_FEW_ROWS, _BLOCK_ELEMENTS = 32, 2**16


def sliced_product_by_size(b: Backend, left: Tensor, right: Tensor) -> Tensor:
    """`sliced_product`, by the way that is faster for these operands."""
    if right.ndim == 2 and left.shape[0] <= _FEW_ROWS and math.prod(right.shape) >= _BLOCK_ELEMENTS:
        rows, matrix = b._host_view(left), b._host_view(right)
        with np.errstate(all="ignore"):
            out = None if rows is None or matrix is None else _in_blocks(rows, matrix)
        if out is not None:
            return b.from_host(out)
    return sliced_product(b, left, right)


def _in_blocks(left: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    """None where a row or a column has an extreme scale, a lone term, NaN or inf."""
    if _has_a_lone_term(left) or _has_a_lone_term(right.T):
        return None
    row_units = _units(abs(left))
    scaled = left / row_units
    high = np.rint(scaled / HIGH) * HIGH
    slices = np.concatenate([high, np.rint((scaled - high) / LOW) * LOW]).astype(np.float64)

    columns, step = right.T, max(_BLOCK_ELEMENTS // len(right), 1)
    column_units = np.empty((len(columns), 1), np.float32)
    scratch = np.empty_like(columns[:step], np.float32), np.empty_like(columns[:step], np.float64)
    sums = np.empty((-(-len(right) // CHUNK), len(slices), len(columns)))
    for start in range(0, len(columns), step):
        block = columns[span := slice(start, start + step)]
        quanta, wide = scratch[0][: len(block)], scratch[1][: len(block)]
        column_units[span] = units = _units(np.abs(block, out=quanta))
        np.multiply(block, (1 / LOW) / units, out=quanta)
        np.copyto(wide, np.rint(quanta, out=quanta))
        for at, of_chunk in enumerate(sums):
            terms = slice(at * CHUNK, (at + 1) * CHUNK)
            of_chunk[:, span] = _times(slices[:, terms], wide[:, terms])

    if not (_are_moderate(row_units) and _are_moderate(column_units)):
        return None
    total = reduce(np.add, np.add(*np.split(sums.astype(np.float32), 2, axis=1)))
    return (total * LOW + 0.0) * row_units * column_units.T


def _units(sizes: np.ndarray) -> np.ndarray:
    """The greatest power of two not above each line's largest size, and 1 for a line of zeros."""
    peaks = sizes.view(np.int32).max(1, keepdims=True)  # twice as fast as a float's
    return (peaks & EXPONENT_BITS).view(np.float32) + (peaks == 0)


def _times(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A BLAS copies the operands of a matrix product, and not those of a vector's."""
    return (columns @ rows[:, :, None])[:, :, 0] if len(rows) <= 4 else rows @ columns.T


def _has_a_lone_term(lines: np.ndarray) -> bool:
    doubtful = lines[np.count_nonzero(lines[:, :2], axis=1) < 2]
    return bool((np.count_nonzero(doubtful, axis=1) == 1).any())


def _are_moderate(units: np.ndarray) -> bool:
    return bool(((units < MODERATE) & (units > 1 / MODERATE)).all())
