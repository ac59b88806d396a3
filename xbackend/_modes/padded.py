"""The CPU's own matrix product, in calls that a probe has shown to give the reference bits.

A BLAS has a main kernel, which adds an element's terms in order, and others for thin or ragged shapes. The
*reference* is the main kernel on a fixed tile, a chunk of K at a time, with the chunks added in order. It
depends on nothing but the element's row and column, and zeros after the last term change nothing.

Tiles are slow. So each new shape tries the cheap ways to call the BLAS, the least padding first, on operands
whose product is rounding error alone. It keeps the first way that gives the reference bits.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache, lru_cache, partial, reduce
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._core.arguments import with_length
from .._core.dtypes import NUMPY
from .._core.layer import Site
from .._core.op import Tensor
from .._core.probe import Probe

if TYPE_CHECKING:
    from .._backend import Backend

# One way to call the BLAS: how many rows and columns of zeros to append, how much of K to take at a time, and
# how many zeros to append to its last part. A plain tuple, which a compiler can hold as a constant.
Way: TypeAlias = tuple[int, int, int, int]

TILE = 64
# The longest sums that a BLAS takes in one pass, on one processor or another.
_CHUNKS = (384, 256, 192, 128, 64)
# For a BLAS that never cuts a sum, as the reference one doesn't.
_LONG_CHUNK = 4096
_FEW_ROWS = 16
# To which the rows and the columns may be padded.
_MULTIPLES = tuple(itertools.product((1, 2, 4, 8, 16, TILE), (1, 2, 16, TILE)))
# A small product is tried again until this many different sums have been seen.
_SAMPLES = 64
# A BLAS may add in another order for a single element, such as the first of a row that isn't aligned, and
# a short sum often has the same bits in both orders. So it is tried again until it has had this many terms.
_TERMS = 384
_MOST_REPEATS = 32
# A longer sum is probed by its chunks: each way that fails would run through all of them.
_MOST_CHUNKS = 64


class Block(NamedTuple):
    """A tile's rows and columns, for at most one chunk of K, and their reference product."""

    rows: np.ndarray
    columns: np.ndarray
    product: np.ndarray


class PaddedProduct:
    """Products in one dtype on the ordinary backend `b`. They may be asked for once `is_sound` has held."""

    def __init__(self, b: Backend, dtype: str) -> None:
        self.b, self.dtype = b, dtype
        # Kernels, not methods: the methods' checks would cost as much as a row's product.
        self._add, self._concat, self._matmul, self._slice, self._zeros = (
            b._kernels[op][dtype] for op in ("add", "concat", "matmul", "_slice", "zeros")
        )
        self._chunk = Probe(partial(_find_chunk, dtype=dtype)).on(b)
        self._block = lru_cache(maxsize=16)(self._make_block)
        self._way_for = Probe(lambda _, *args: self._find_way(*args), per_thread_count=True).on(b)

    def is_sound(self, site: Site) -> bool:
        return bool(self._chunk())

    def _is_the_reference_blas(self) -> bool:
        return bool(self._chunk() == _LONG_CHUNK)

    def _chunk_of(self, depth: int) -> int:
        return int(self._chunk())

    def __call__(self, left: Tensor, right: Tensor, transposed: bool) -> Tensor:
        b, columns = self.b, right.shape[-2 if transposed else -1]
        if left.ndim == 3 and left.shape[1] <= TILE and any(map(_short_of_tiles, right.shape[1:])):
            # Decoding meets a new length with each token, and a probe costs far more than its product.
            wide = self(self._in_whole_tiles(left, 2), self._in_whole_tiles(right, 1, 2), transposed)
            return b._contiguous(self._cut(wide, 2, 0, columns))
        if left.shape[-1] > _MOST_CHUNKS * self._chunk_of(left.shape[-1]):
            return reduce(
                self._add, (self(*pair, transposed) for pair in self._chunks(left, right, transposed))
            )
        if transposed and left.shape[-2] > _FEW_ROWS and self._is_the_reference_blas():
            # It uses vectors only where the right operand lies row by row, which repays a copy.
            right, transposed = b.matrix_transpose(right), False
        way = self._way_for(tuple(left.shape), columns, transposed)
        if way is None:
            return self._multiply_by_tiles(left, right, transposed)
        return self._multiply_by(b._contiguous(left), b._contiguous(right), transposed, way)

    def _chunks(self, left: Tensor, right: Tensor, transposed: bool) -> Iterator[tuple[Tensor, Tensor]]:
        last, chunk = left.ndim - 1, self._chunk()
        for start in range(0, left.shape[last], chunk):
            yield self._cut(left, last, start, chunk), self._cut(right, last - (not transposed), start, chunk)

    def _in_whole_tiles(self, x: Tensor, *axes: int) -> Tensor:
        for axis in axes:
            x = self._append_zeros(x, axis, _short_of_tiles(x.shape[axis]))
        return x

    def _find_way(self, shape: tuple[int, ...], columns: int, transposed: bool) -> Way | None:
        """The cheapest way that gives the reference bits for a left operand of `shape`, if any does."""
        rows, depth = shape[-2:]
        tests = list(enumerate(self._tests(min(rows, TILE) * min(columns, TILE), depth)))
        operands = cache(partial(self._test_operands, shape, columns, transposed))

        def passes(way: Way, number: int, cancelling: bool) -> bool:
            left, right, expected = operands(number, cancelling)
            return bool((self.b.to_host(self._multiply_by(left, right, transposed, way)) == expected).all())

        for way in self._ways(rows, depth, columns, transposed):
            if all(passes(way, *test) for test in tests):
                return way
        return None

    def _tests(self, sums: int, depth: int) -> list[bool]:
        """For each test of a product that shows so many different sums, whether its terms cancel."""
        # Plain random terms show the order of the chunks, and what a single cancelling sum might miss.
        plain_tests = _SAMPLES // sums or depth > self._chunk_of(depth)
        return [True] * min(-(-_TERMS // depth), _MOST_REPEATS) + [False] * plain_tests

    def _test_operands(
        self, shape: tuple[int, ...], columns: int, transposed: bool, number: int, cancelling: bool
    ) -> tuple[Tensor, Tensor, np.ndarray]:
        """Operands that repeat a known tile, from another place for each `number`, and their reference."""
        (*batch, rows, depth), chunk = shape, self._chunk_of(shape[-1])
        blocks = [self._block(min(chunk, depth - start), cancelling) for start in range(0, depth, chunk)]
        row_ids, column_ids = (
            (np.arange(length) + number * (length | 1)) % TILE for length in (rows, columns)
        )

        def operand(lines: list[np.ndarray], axis: int) -> Tensor:
            joined = np.concatenate(lines, axis)
            return self.b.from_host(np.tile(joined, (*batch, 1, 1)) if batch else joined)

        left = operand([block.rows[row_ids] for block in blocks], 1)
        if transposed:
            right = operand([block.columns[column_ids] for block in blocks], 1)
        else:
            right = operand([block.columns.T.take(column_ids, 1) for block in blocks], 0)
        return left, right, reduce(np.add, [block.product for block in blocks]).take(column_ids, 1)[row_ids]

    def _make_block(self, depth: int, cancelling: bool) -> Block:
        b, random = self.b, np.random.default_rng(depth)
        rows, columns = random.standard_normal((2, TILE, depth))
        if cancelling:
            # Terms that grow and then cancel in reverse leave a sum made of every rounding error on the way.
            half = depth // 2
            rows[:, :half] *= np.geomspace(2.0**-8, 1, half)
            rows[:, half : depth - half] *= 2.0**-12
            rows[:, depth - half :], columns[:, depth - half :] = (
                rows[:, :half][:, ::-1],
                -columns[:, :half][:, ::-1],
            )
        rows, columns = rows.astype(NUMPY[self.dtype]), columns.astype(NUMPY[self.dtype])
        product = self._multiply_by_tiles(b.from_host(rows.copy()), b.from_host(columns.T.copy()), False)
        return Block(rows, columns, b.to_host(product))

    def _ways(self, rows: int, depth: int, columns: int, transposed: bool) -> list[Way]:
        chunk = self._chunk_of(depth)
        # The BLAS may itself cut K as the reference does, but it halves a K of under two chunks.
        steps = (depth, chunk) if depth >= 2 * chunk else (chunk,)
        paddings = {(-rows % by_rows, -columns % by_columns) for by_rows, by_columns in _MULTIPLES}

        def cost(way: Way) -> tuple[float, Way]:
            more_rows, more_columns, step, _ = way
            # Reading the right operand costs as much as four rows do, and copying it four times that.
            copied = more_columns > 0 or (transposed and step < depth)
            passes = rows + more_rows + (20 if copied else 4)
            return passes * (columns + more_columns) * (1.2 if step < depth else 1), way

        ways = sorted(((*padding, step, 0) for padding in paddings for step in steps), key=cost)
        # A BLAS may have another kernel for a short K.
        return ways + [(*way[:3], -depth % chunk) for way in ways if way[2] == chunk and depth % chunk]

    def _multiply_by(self, left: Tensor, right: Tensor, transposed: bool, way: Way) -> Tensor:
        more_rows, more_columns, step, more_terms = way
        last = left.ndim - 1
        depth_axis, column_axis = (last, last - 1) if transposed else (last - 1, last)
        (rows, depth), columns = left.shape[-2:], right.shape[column_axis]
        left, right = (
            self._append_zeros(left, last - 1, more_rows),
            self._append_zeros(right, column_axis, more_columns),
        )
        product, total = self.b._times_transposed if transposed else self._matmul, None
        for start in range(0, depth, step):
            more = more_terms if start + step >= depth else 0
            part = product(
                self._append_zeros(self._cut(left, last, start, step), last, more),
                self._append_zeros(self._cut(right, depth_axis, start, step), depth_axis, more),
            )
            total = part if total is None else self._add(total, part)
        return self._trim(total, rows, columns)

    def _multiply_by_tiles(self, left: Tensor, right: Tensor, transposed: bool) -> Tensor:
        """The reference: every call to the BLAS has the same shape and layout."""
        b, chunk = self.b, self._chunk_of(left.shape[-1])
        if left.ndim == 3:
            pairs = zip(b.unstack(left), b.unstack(right), strict=True)
            return b.stack([self._multiply_by_tiles(*pair, transposed) for pair in pairs])
        right = b.matrix_transpose(right) if transposed else right
        (rows, depth), columns = left.shape, right.shape[1]

        def tile(x: Tensor, starts: tuple[int, int], lengths: tuple[int, int]) -> Tensor:
            for axis, (start, length) in enumerate(zip(starts, lengths, strict=True)):
                x = self._cut(x, axis, start, length)
                x = self._append_zeros(x, axis, length - x.shape[axis])
            return b._contiguous(x)

        def total(row: int, column: int) -> Tensor:
            parts = (
                self._matmul(tile(left, (row, k), (TILE, chunk)), tile(right, (k, column), (chunk, TILE)))
                for k in range(0, depth, chunk)
            )
            return reduce(self._add, parts)

        strips = [[total(row, column) for column in range(0, columns, TILE)] for row in range(0, rows, TILE)]
        return self._trim(self._concat([self._concat(strip, 1) for strip in strips], 0), rows, columns)

    def _append_zeros(self, x: Tensor, axis: int, more: int) -> Tensor:
        return (
            self._concat([x, self._zeros(with_length(x.shape, axis, more), self.dtype)], axis) if more else x
        )

    def _cut(self, x: Tensor, axis: int, start: int, length: int) -> Tensor:
        whole = x.shape[axis]
        return x if length >= whole else self._slice(x, axis, start, min(start + length, whole), 1)

    def _trim(self, x: Tensor, rows: int, columns: int) -> Tensor:
        x = self._cut(self._cut(x, x.ndim - 2, 0, rows), x.ndim - 1, 0, columns)
        # Kernels disagree on the sign of a sum of zeros.
        return self._plus_zero(self.b._contiguous(x))

    def _plus_zero(self, x: Tensor) -> Tensor:
        return self.b.add(x, 0.0)


def _short_of_tiles(length: int) -> int:
    """How many zeros would fill the last of several tiles."""
    return -length % TILE if length > TILE else 0


def _find_chunk(b: Backend, dtype: str) -> int:
    """The longest chunk that the BLAS sums in one pass, alike all over a tile; 0 if there is none."""

    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return b.to_host(b.matmul(b.from_host(left.copy()), b.from_host(right.T.copy())))

    def is_one_pass(left: np.ndarray, right: np.ndarray) -> bool:
        """Whether an element keeps its bits when it moves in the tile, and when zeros follow its terms."""
        whole, shifted, kept = product(left, right), np.roll(right, 1, 0), left.shape[1] - 24
        shorter = np.where(np.arange(left.shape[1]) < kept, left, 0)
        return (
            np.array_equal(product(np.roll(left, 1, 0), right), np.roll(whole, 1, 0))
            and np.array_equal(product(left, shifted), np.roll(whole, 1, 1))
            and np.array_equal(product(shorter, right), product(left[:, :kept], right[:, :kept]))
        )

    def is_never_cut(left: np.ndarray, right: np.ndarray) -> bool:
        """Zeros before the terms would move the cuts."""
        left = np.where(np.arange(left.shape[1]) < 24, 0, left)
        return np.array_equal(product(left, right), product(left[:, 24:], right[:, 24:]))

    def operands(chunk: int) -> np.ndarray:
        return np.random.default_rng(chunk).standard_normal((2, TILE, chunk)).astype(dtype)

    if is_never_cut(*(long := operands(_LONG_CHUNK))) and is_one_pass(*long):
        return _LONG_CHUNK
    return next((chunk for chunk in _CHUNKS if is_one_pass(*operands(chunk))), 0)
