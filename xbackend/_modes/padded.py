"""The CPU's own matrix product, in calls that a probe has shown to give the reference bits.

A BLAS has a main kernel, which adds an element's terms in order, and others for thin or ragged shapes. The
*reference* is the main kernel on a fixed tile, a chunk of K at a time, with the chunks added in order. It
depends on nothing but the element's row and column, and zeros after the last term change nothing.

Tiles are slow. So each new shape tries the cheap ways to call the BLAS, the least padding first, on operands
whose product is rounding error alone. It keeps the first way that gives the reference bits.
"""

from __future__ import annotations

import itertools
from functools import cache, lru_cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._layer import Site
from .._op import Tensor
from .probes import probing

if TYPE_CHECKING:
    from .._backend import Backend

TILE = 64
# The longest sums that MKL and OpenBLAS take in one pass, on one processor or another.
_CHUNKS = (384, 256, 192, 128, 64)
# To which the rows and the columns may be padded.
_MULTIPLES = tuple(itertools.product((1, 2, 4, 16, TILE), (1, 2, 16, TILE)))
# A probe repeats this many different rows and columns.
_PERIOD = 4


class Call(NamedTuple):
    """One way to call the BLAS: with zeros appended, K in steps, and as (Bᵀ Aᵀ)ᵀ if `swapped`."""

    more_rows: int
    more_columns: int
    step: int
    swapped: bool


class PaddedProduct:
    """Products in one dtype on the ordinary backend `b`. They may be asked for once `is_sound` has held."""

    def __init__(self, b: Backend, dtype: str) -> None:
        self.b, self.dtype = b, dtype
        self._blocking = probing(b, cache(self._find_blocking))
        # Decoding meets a new shape with every token.
        self._call_for = probing(b, lru_cache(maxsize=4096)(self._find_call))

    def is_sound(self, site: Site) -> bool:
        return self.chunk > 0

    @property
    def chunk(self) -> int:
        return int(self._blocking()[0])

    def __call__(self, left: Tensor, right: Tensor, transposed: bool) -> Tensor:
        b = self.b
        left, right = b._packed(left), b._packed(right)
        call = self._call_for(
            tuple(left.shape), right.shape[-2 if transposed else -1], transposed, b._threads()
        )
        return (
            self._tiled(left, right, transposed)
            if call is None
            else self._called(left, right, transposed, *call)
        )

    def _find_blocking(self) -> tuple[int, bool]:
        """The longest chunk that the BLAS sums in one pass (0 if none), and whether it cuts a long K there too."""
        for chunk in _CHUNKS:
            if self._is_uniform(chunk) and self._ignores_zeros(chunk):
                left, right = self._random(3 * chunk)
                parts = map(self._product, np.split(left, 3, 1), np.split(right, 3))
                return chunk, bool((self._product(left, right) == reduce(np.add, parts)).all())
        return 0, False

    def _find_call(self, shape: tuple[int, ...], columns: int, transposed: bool, threads: int) -> Any:
        """The first way that gives the reference bits for a left operand of `shape`; None leaves tiles."""
        b, (*batch, rows, depth) = self.b, shape
        some_rows, some_columns = _cancelling(depth, self.dtype)
        reference = b.to_host(
            self._tiled(b.from_host(some_rows.copy()), b.from_host(some_columns.copy()), True)
        )
        row_ids, column_ids = np.arange(rows) % _PERIOD, np.arange(columns) % _PERIOD
        stored = some_columns[column_ids] if transposed else some_columns.T.take(column_ids, 1)
        left, right = (b.from_host(np.tile(x, (*batch, 1, 1))) for x in (some_rows[row_ids], stored))
        expected = reference.take(column_ids, 1)[row_ids]
        for call in self._calls(rows, depth, columns, transposed):
            if (b.to_host(self._called(left, right, transposed, *call)) == expected).all():
                return tuple(call)
        return None

    def _calls(self, rows: int, depth: int, columns: int, transposed: bool) -> list[Call]:
        """The ways to try, the cheapest first."""
        chunk, cuts_alike = self._blocking()
        # A BLAS halves a K of under two chunks.
        steps = (depth, chunk) if cuts_alike and depth >= 2 * chunk else (chunk,)
        swaps = (False, True) if transposed and rows < 16 else (False,)
        paddings = {(-rows % by_rows, -columns % by_columns) for by_rows, by_columns in _MULTIPLES}

        def cost(call: Call) -> tuple[float, Call]:
            # Reading the right operand costs as much as four rows do, and copying it four times that.
            passes = rows + call.more_rows + (20 if call.more_columns else 4)
            return passes * (columns + call.more_columns) * (1.5 if call.step < depth else 1), call

        ways = itertools.product(paddings, steps, swaps)
        return sorted((Call(*padding, step, swapped) for padding, step, swapped in ways), key=cost)

    def _called(
        self,
        left: Tensor,
        right: Tensor,
        transposed: bool,
        more_rows: int,
        more_columns: int,
        step: int,
        swapped: bool,
    ) -> Tensor:
        b, (depth_axis, column_axis) = self.b, (-1, -2) if transposed else (-2, -1)
        rows, depth, columns = *left.shape[-2:], right.shape[column_axis]
        left, right = b._pad(left, -2, 0, more_rows), b._pad(right, column_axis, 0, more_columns)
        total = None
        for start in range(0, depth, step):
            x, y = left, right
            if step < depth:
                x, y = (
                    b._slice(left, -1, start, start + step),
                    b._slice(right, depth_axis, start, start + step),
                )
            if swapped:
                part = b.matmul(y, b._packed(b.matrix_transpose(x)))
            elif transposed and y.ndim == 2:
                part = b.linear(x, y)
            else:
                part = b.matmul(x, b.matrix_transpose(y) if transposed else y)
            total = part if total is None else b.add(total, part)
        return self._trimmed(b.matrix_transpose(total) if swapped else total, rows, columns)

    def _tiled(self, left: Tensor, right: Tensor, transposed: bool) -> Tensor:
        """The reference: every call to the BLAS has the same shape and layout."""
        b = self.b
        if left.ndim == 3:
            return b.stack(
                [
                    self._tiled(*pair, transposed)
                    for pair in zip(b.unstack(left), b.unstack(right), strict=True)
                ]
            )
        right = b.matrix_transpose(right) if transposed else right
        row_tiles = [self._tiles(strip, 1, self.chunk) for strip in self._tiles(left, 0, TILE)]
        strips = []
        for strip in self._tiles(right, 1, TILE):
            column_tiles = self._tiles(strip, 0, self.chunk)
            strips.append(
                b.concat([reduce(b.add, map(b.matmul, tiles, column_tiles)) for tiles in row_tiles])
            )
        return self._trimmed(b.concat(strips, axis=1), left.shape[0], right.shape[1])

    def _tiles(self, x: Tensor, axis: int, length: int) -> list[Tensor]:
        b, x = self.b, self.b._pad(x, axis, 0, -x.shape[axis] % length)
        return [
            b._packed(b._slice(x, axis, start, start + length)) for start in range(0, x.shape[axis], length)
        ]

    def _trimmed(self, x: Tensor, rows: int, columns: int) -> Tensor:
        b = self.b
        x = x if x.shape[-2] == rows else b._slice(x, -2, 0, rows)
        x = x if x.shape[-1] == columns else b._slice(x, -1, 0, columns)
        # Kernels disagree on the sign of a zero sum.
        return b.add(b._packed(x), 0.0)

    def _product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        b = self.b
        return b.to_host(b.matmul(b.from_host(left.copy()), b.from_host(right.copy())))

    def _random(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        left, right = np.random.default_rng(depth).standard_normal((2, TILE, depth)).astype(self.dtype)
        return left, right.T

    def _is_uniform(self, depth: int) -> bool:
        left, right = self._random(depth)
        rolled = self._product(np.roll(left, 1, 0), np.roll(right, 1, 1))
        rows_rolled = self._product(np.roll(left, 1, 0), right)
        expected = np.roll(self._product(left, right), 1, 0)
        return bool((rows_rolled == expected).all() and (rolled == np.roll(expected, 1, 1)).all())

    def _ignores_zeros(self, depth: int) -> bool:
        left, right = self._random(depth)
        kept = depth - 24
        left[:, kept:] = 0
        return bool((self._product(left, right) == self._product(left[:, :kept], right[:kept])).all())


def _cancelling(depth: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns whose later terms cancel the earlier, so that a change of order shows in the sum.

    The terms grow toward the middle and shrink again, which keeps every rounding error in the result.
    """
    half = depth // 2
    rows, columns = np.random.default_rng(depth).standard_normal((2, _PERIOD, depth)).astype(dtype)
    rows[:, :half] *= np.geomspace(2.0**-8, 1, half, dtype=dtype)
    rows[:, depth - half :] = rows[:, :half][:, ::-1]
    columns[:, depth - half :] = -columns[:, :half][:, ::-1]
    rows[:, half : depth - half] *= 2.0**-12
    return rows, columns
