"""Reading and writing by NumPy's keys, and its other ways to cut and to pad."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._algorithms import keys
from .._core import dtypes as _dtypes
from .._core.arguments import (
    broadcast_shapes,
    ids_in_range,
    index_tensor,
    integer,
    nan_unless_valid,
    one_axis,
    require,
    with_length,
)
from .._core.contract import convert_operand
from .._core.declare import EXACT, SPREADING, creation, movement
from .._core.example import IDS, MATRIX, VECTOR, Example, Fixed, Sample
from .._core.op import Kernel, Scalar, Tensor
from .elementwise import Operand
from .indexing import flat_positions

if TYPE_CHECKING:
    from .._backend import Backend

_PADDINGS = ("constant", "edge", "reflect", "symmetric", "wrap")


def _to_write(b: Backend, value: Operand, x: Tensor, shape: Sequence[int]) -> Tensor:
    """`value` in the dtype of `x`, broadcast to `shape`. As in NumPy, it may have more axes of length 1."""
    if not (isinstance(value, np.generic) or _dtypes.scalar_dtype(value)):
        b._require_tensor(value, "the value")
    value = convert_operand(b, value, b.dtype(x))
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = b.squeeze(value, 0)
    require(
        broadcast_shapes(shape, value.shape) == tuple(shape), f"the value must broadcast to {tuple(shape)}"
    )
    return b.broadcast_to(value, tuple(shape))


def _put_along_axis(
    b: Backend, run: Kernel, x: Tensor, indices: Tensor, values: Operand, axis: int
) -> Tensor:
    axis = one_axis(axis, x.ndim)
    ids, valid = ids_in_range(b, indices, x.shape[axis], "indices", wrap=True)
    require(ids.ndim == x.ndim, f"indices of shape {tuple(ids.shape)} must have as many dimensions as x")
    shape = with_length(x.shape, axis, ids.shape[axis])
    out = run(x, b.broadcast_to(ids, shape), _to_write(b, values, x, shape), axis)
    return nan_unless_valid(b, out, None if valid is None else b.all(valid))


def _pad(b: Backend, run: Kernel, x: Tensor, pad_width: Any, mode: str, constant_values: Scalar) -> Tensor:
    require(mode in _PADDINGS, f"mode must be one of {', '.join(_PADDINGS)}, not {mode!r}")
    if not _dtypes.scalar_dtype(constant_values):
        raise TypeError(f"constant_values must be a Python number, not {constant_values!r}")
    widths = pairs_of_widths(pad_width, x.ndim)
    require(all(width >= 0 for pair in widths for width in pair), "pad_width must not be negative")
    for length, pair in zip(x.shape, widths, strict=True):
        require(mode == "constant" or length > 0 or not any(pair), f"an empty axis has nothing to {mode}")
    return run(x, widths, mode, constant_values) if any(map(any, widths)) else b._adopt(x, True)


def pairs_of_widths(pad_width: Any, ndim: int) -> tuple[tuple[int, int], ...]:
    """One (before, after) for each axis, from a number, a pair or pairs."""
    given = pad_width.tolist() if isinstance(pad_width, np.ndarray) else pad_width
    given = given if isinstance(given, (tuple, list)) else (given,)
    rows = given if all(isinstance(row, (tuple, list)) for row in given) else (given,)
    fits = len(rows) in (1, ndim) and all(len(row) in (1, 2) for row in rows)
    require(fits, f"pad_width must be a number, a pair, or a pair for each axis, not {pad_width}")
    pairs = tuple((integer(row[0], "a width"), integer(row[-1], "a width")) for row in rows)
    return pairs * ndim if len(pairs) == 1 else pairs


def _split(b: Backend, run: Kernel, x: Tensor, indices_or_sections: Any, axis: int) -> list[Tensor]:
    axis = one_axis(axis, x.ndim)
    if isinstance(indices_or_sections, (tuple, list)) or getattr(indices_or_sections, "ndim", 0) == 1:
        return list(run(x, tuple(integer(at, "an index") for at in indices_or_sections), axis))
    count, length = integer(indices_or_sections, "the number of sections"), x.shape[axis]
    require(count > 0 and length % count == 0, f"a length of {length} has no {count} equal sections")
    return list(run(x, tuple(at * (length // count) for at in range(1, count)), axis))


def _one_hot(b: Backend, run: Kernel, ids: Tensor, num_classes: int) -> Tensor:
    ids = index_tensor(b, ids, "ids")
    if num_classes == -1:
        require(0 not in ids.shape, "num_classes is needed where there are no ids")
        num_classes = max(int(b.to_numpy(b.max(ids))) + 1, 1)
    require(num_classes > 0, f"num_classes must be positive, not {num_classes}")
    ids, valid = ids_in_range(b, ids, num_classes, "ids")
    return nan_unless_valid(b, run(ids, num_classes), None if valid is None else b.expand_dims(valid, -1))


class Subscripts:
    @movement(SPREADING, example=Example(MATRIX, (1, slice(1, 3))))
    def getitem(self: Backend, x: Tensor, key: Any) -> Tensor:
        """`x[key]`, with NumPy's keys: ints, slices of any step, None, ..., and tensors of ints or bools.

        An index out of range is an IndexError. With a mask, the result's shape depends on its values.
        """
        parsed = keys.parse(self, x, key)
        return nan_unless_valid(self, keys.read(self, x, parsed), parsed.valid)

    @movement(SPREADING, operands=("x",), example=Example(MATRIX, 1, VECTOR))
    def setitem(self: Backend, x: Tensor, key: Any, value: Operand, donate: bool = False) -> Tensor:
        """`x` after `x[key] = value`, with the keys of `getitem`. With `donate`, `x` may be overwritten.

        The value is converted to the dtype of `x`. The last write to an element wins, in the gradient too.
        """
        parsed = keys.parse(self, x, key)
        values = _to_write(self, value, x, parsed.result_shape)
        return nan_unless_valid(self, keys.write(self, x, parsed, values, donate), parsed.valid)

    @movement(
        SPREADING,
        operands=("x",),
        contract=_put_along_axis,
        example=Example(MATRIX, Fixed([[2], [0], [2], [3]]), Sample(4, 1)),
    )
    def put_along_axis(self: Backend, x: Tensor, indices: Tensor, values: Operand, axis: int = -1) -> Tensor:
        """`x` with `values` where `take_along_axis` would read. The last write wins, as in `setitem`."""
        return keys.write_at(self, x, flat_positions(self, x.shape, indices, axis), values)

    @movement(SPREADING, contract=_pad, example=Example(MATRIX, 1))
    def pad(
        self: Backend,
        x: Tensor,
        pad_width: Any,
        mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
        constant_values: Scalar = 0,
    ) -> Tensor:
        """`x` with margins, as in NumPy. `pad_width` is a number, (before, after), or pairs by axis."""
        for axis, (before, after) in enumerate(pad_width):
            if mode == "constant":
                x = self._pad(x, axis, before, after, constant_values)
            elif before or after:
                sources = np.pad(np.arange(x.shape[axis]), (before, after), mode)
                x = self._take(x, self.asarray(sources), axis)
        return x

    @movement(SPREADING, contract=_split, example=Example(MATRIX, 2))
    def split(self: Backend, x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
        """`x` cut along `axis` into that many equal sections, or at each of those indices."""
        return [self._slice(x, axis, *bounds) for bounds in pairwise((0, *indices_or_sections, None))]

    @movement(
        EXACT,
        contract=lambda b, run, x, axis1, axis2: run(x, one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)),
        example=Example(MATRIX, 0, 1),
    )
    def swapaxes(self: Backend, x: Tensor, axis1: int, axis2: int) -> Tensor:
        """`x` with two axes swapped."""
        return self.permute_dims(x, tuple({axis1: axis2, axis2: axis1}.get(at, at) for at in range(x.ndim)))

    @creation(EXACT, operands=(), contract=_one_hot, example=Example(IDS, 4))
    def one_hot(self: Backend, ids: Tensor, num_classes: int = -1) -> Tensor:
        """int64 zeros with a last axis of classes, and 1 at each id. By default the largest is the last."""
        return self._cast(self.equal(self.expand_dims(ids, -1), self.arange(num_classes)), "int64")
