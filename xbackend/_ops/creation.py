"""Making tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._core import dtypes as _dtypes
from .._core.arguments import as_shape, nearest_diagonal, require, with_length
from .._core.declare import (
    ALGEBRAIC,
    EXACT,
    ONCE,
    SPREADING,
    creation,
    movement,
)
from .._core.dtypes import NUMERIC
from .._core.errors import DTypeError
from .._core.example import CALL_DTYPE, MATRIX, VECTOR, Example
from .._core.op import Kernel, Scalar, Shape, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _shape_and_dtype(b: Backend, run: Kernel, shape: Shape, *rest: Any) -> Tensor:
    return run(as_shape(shape), b._require_dtype(rest[-1] or "float32"))


def _full(b: Backend, run: Kernel, shape: Shape, fill_value: Any, dtype: str | None) -> Tensor:
    value = fill_value.item() if isinstance(fill_value, np.generic) else fill_value
    default = _dtypes.scalar_dtype(value)
    if default is None:
        raise TypeError(f"fill_value must be a Python number, not {type(fill_value).__name__}")
    dtype = b._require_dtype(dtype or default)
    if default == "complex64" and dtype not in _dtypes.COMPLEXES:
        raise DTypeError(f"{dtype} can't hold the complex fill_value {value}")
    if dtype in _dtypes.INTEGERS:
        low, high = _dtypes.INTEGER_RANGE[dtype]
        require(low <= value <= high, f"{dtype} can't hold the fill_value {value}")
    return run(as_shape(shape), (bool, int, float, complex)[_dtypes.CATEGORY[dtype]](value), dtype)


def _like(b: Backend, run: Kernel, x: Tensor, *rest: Any) -> Tensor:
    return run(x, *rest[:-1], b._require_dtype(rest[-1] or b.dtype(x)))


def _full_like(b: Backend, run: Kernel, x: Tensor, fill_value: Any, dtype: str | None) -> Tensor:
    return _full(b, lambda _, *rest: run(x, *rest), (), fill_value, dtype or b.dtype(x))


def _arange(b: Backend, run: Kernel, start: Any, stop: Any, step: Any, dtype: str | None) -> Tensor:
    start, stop = (0, start) if stop is None else (start, stop)
    require(step != 0, "step must not be 0")
    whole = all(isinstance(value, (int, np.integer)) for value in (start, stop, step))
    require(whole or all(map(math.isfinite, (start, stop, step))), "start, stop and step must be finite")
    dtype = b._require_dtype(dtype or ("int64" if whole else "float32"))
    return run(start, stop, step, dtype) if (stop - start) * step > 0 else b.zeros((0,), dtype=dtype)


def _linspace(
    b: Backend, run: Kernel, start: Any, stop: Any, num: int, dtype: str | None, endpoint: bool
) -> Tensor:
    default = "complex64" if isinstance(start, complex) or isinstance(stop, complex) else "float32"
    return run(start, stop, as_shape(num)[0], b._require_dtype(dtype or default), endpoint)


def _eye(b: Backend, run: Kernel, n_rows: int, n_cols: int | None, k: int, dtype: str | None) -> Tensor:
    shape = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    return run(*shape, nearest_diagonal(shape, k), b._require_dtype(dtype or "float32"))


def _triangle(b: Backend, run: Kernel, x: Tensor, k: int) -> Tensor:
    require(x.ndim >= 2, "needs at least 2 dimensions")
    return run(x, nearest_diagonal(x.shape, k))


def _meshgrid(b: Backend, run: Kernel, arrays: Sequence[Tensor], indexing: str) -> list[Tensor]:
    require(indexing in ("xy", "ij"), f"indexing must be 'xy' or 'ij', not {indexing!r}")
    require(all(x.ndim == 1 for x in arrays), "needs one-dimensional tensors")
    return list(run(arrays, indexing))


def _diagonal_numbers(b: Backend, n_rows: int, n_cols: int) -> Tensor:
    """Which diagonal each element of a matrix is on: 0 on the main one, positive above it."""
    return b.subtract(b.arange(n_cols), b.reshape(b.arange(n_rows), (n_rows, 1)))


class Creation:
    @creation(ONCE, contract=_full, example=Example((2, 3), 1, dtype=CALL_DTYPE))
    def full(self: Backend, shape: Shape, fill_value: Scalar, *, dtype: str | None = None) -> Tensor:
        """A tensor of `fill_value`: bool, int64, float32 or complex64 unless `dtype` says otherwise."""
        return self.asarray(
            self.broadcast_to(self._scalar(fill_value, str(dtype)), as_shape(shape)), copy=True
        )

    @creation(ONCE, contract=_shape_and_dtype, example=Example((2, 3), dtype=CALL_DTYPE))
    def zeros(self: Backend, shape: Shape, *, dtype: str | None = None) -> Tensor:
        """A tensor of zeros, float32 by default."""
        return self.full(shape, 0, dtype=dtype)

    @creation(ONCE, contract=_shape_and_dtype, example=Example((2, 3), dtype=CALL_DTYPE))
    def ones(self: Backend, shape: Shape, *, dtype: str | None = None) -> Tensor:
        """A tensor of ones, float32 by default."""
        return self.full(shape, 1, dtype=dtype)

    @creation(ONCE, contract=_shape_and_dtype, example=Example((2, 3), dtype=CALL_DTYPE))
    def empty(self: Backend, shape: Shape, *, dtype: str | None = None) -> Tensor:
        """A tensor whose values are unspecified, float32 by default."""
        return self.zeros(shape, dtype=dtype)

    @creation(EXACT, contract=_full_like, example=Example(MATRIX, 3))
    def full_like(self: Backend, x: Tensor, fill_value: Scalar, *, dtype: str | None = None) -> Tensor:
        """A tensor of `fill_value` with the shape and, by default, the dtype of `x`."""
        return self.full(tuple(x.shape), fill_value, dtype=dtype)

    @creation(EXACT, contract=_like)
    def zeros_like(self: Backend, x: Tensor, *, dtype: str | None = None) -> Tensor:
        """Zeros with the shape and, by default, the dtype of `x`."""
        return self.zeros(tuple(x.shape), dtype=dtype)

    @creation(EXACT, contract=_like)
    def ones_like(self: Backend, x: Tensor, *, dtype: str | None = None) -> Tensor:
        """Ones with the shape and, by default, the dtype of `x`."""
        return self.ones(tuple(x.shape), dtype=dtype)

    @creation(EXACT, contract=_like)
    def empty_like(self: Backend, x: Tensor, *, dtype: str | None = None) -> Tensor:
        """Unspecified values with the shape and, by default, the dtype of `x`."""
        return self.empty(tuple(x.shape), dtype=dtype)

    @creation(ALGEBRAIC, NUMERIC, contract=_arange, example=Example(0, 4, dtype=CALL_DTYPE))
    def arange(
        self: Backend,
        start: float,
        stop: float | None = None,
        step: float = 1,
        *,
        dtype: str | None = None,
    ) -> Tensor:
        """`start`, `start + step`, ... short of `stop`; int64 for integer arguments, else float32."""
        assert stop is not None
        count = (
            int(-((start - stop) // step))
            if isinstance(stop - start + step, int)
            else math.ceil((stop - start) / step)
        )
        if dtype == "uint64" and isinstance(start + step, int):
            steps = np.arange(count, dtype=np.uint64) * np.uint64(step % 2**64)
            return self.asarray(steps + np.uint64(start % 2**64))
        return self.asarray((start + step * np.arange(count)).astype(_dtypes.NUMPY[str(dtype)]))

    @creation(ALGEBRAIC, NUMERIC, contract=_linspace, example=Example(0, 2, 3, dtype=CALL_DTYPE))
    def linspace(
        self: Backend,
        start: complex,
        stop: complex,
        num: int,
        *,
        dtype: str | None = None,
        endpoint: bool = True,
    ) -> Tensor:
        """`num` evenly spaced values from `start` to `stop`, which `endpoint=False` leaves out."""
        return self.asarray(np.linspace(start, stop, num, endpoint=endpoint), dtype)

    @creation(ONCE, contract=_eye, example=Example(2, dtype=CALL_DTYPE))
    def eye(
        self: Backend, n_rows: int, n_cols: int | None = None, *, k: int = 0, dtype: str | None = None
    ) -> Tensor:
        """A matrix with ones on the `k`-th diagonal, float32 by default."""
        assert n_cols is not None
        return self.astype(self.equal(_diagonal_numbers(self, n_rows, n_cols), k), str(dtype))

    @movement(EXACT, contract=_triangle)
    def tril(self: Backend, x: Tensor, *, k: int = 0) -> Tensor:
        """The matrices of `x` with zeros above the `k`-th diagonal."""
        return self.where(self.less_equal(_diagonal_numbers(self, *x.shape[-2:]), k), x, False)

    @movement(EXACT, contract=_triangle)
    def triu(self: Backend, x: Tensor, *, k: int = 0) -> Tensor:
        """The matrices of `x` with zeros below the `k`-th diagonal."""
        return self.where(self.greater_equal(_diagonal_numbers(self, *x.shape[-2:]), k), x, False)

    @movement(SPREADING, contract=_meshgrid, example=Example(VECTOR, VECTOR))
    def meshgrid(self: Backend, *arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
        """Coordinate grids from vectors; "xy" swaps the first two axes and "ij" doesn't."""
        axes = list(range(len(arrays)))
        if indexing == "xy":
            axes[:2] = reversed(axes[:2])
        ones = (1,) * len(arrays)
        lines = [
            self.reshape(x, with_length(ones, axis, x.shape[0])) for x, axis in zip(arrays, axes, strict=True)
        ]
        return self.broadcast_arrays(*lines)
