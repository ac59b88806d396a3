"""Argument checks that several op families share. The caller's frame adds the op's name and operands."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .dtypes import INEXACTS, known
from .errors import AxisError, DTypeError
from .op import Axes, Shape, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def integer(value: Any, what: str) -> int:
    """`value` as a Python int; it may be NumPy's, or a 0-d tensor."""
    if type(value) is int:
        return value
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if hasattr(number, "ndim") or not hasattr(number, "__index__"):
        raise TypeError(f"{what} must be an integer, not {_describe(value)}")
    return int(operator.index(number))


def setting(value: Any, kinds: tuple[type, ...], what: str) -> Any:
    """A flag, number or word as one of `kinds`: the frameworks differ in which other types they take."""
    if what == "dtype":
        return known(value)
    if kinds[0] is int:
        return integer(value, what)
    plain = value.item() if isinstance(value, np.generic) else value
    if kinds[0] is bool and isinstance(plain, int):
        return bool(plain)
    if not isinstance(plain, kinds):
        wanted = {bool: "True or False", str: "a string"}.get(kinds[0], "a Python number")
        raise TypeError(f"{what} must be {wanted}, not {_describe(value)}")
    return plain


def _describe(value: Any) -> str:
    return f"an array of shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else repr(value)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def as_shape(shape: Shape) -> tuple[int, ...]:
    lengths = tuple(integer(length, "a length") for length in as_tuple(shape))
    if any(length < 0 for length in lengths):
        raise ValueError(f"the shape {lengths} has a negative length")
    # Beyond this the size in bytes overflows, which Paddle doesn't notice.
    if math.prod(lengths) >= 2**59:
        raise ValueError(f"the shape {lengths} has too many elements")
    return lengths


def one_axis(axis: Any, ndim: int) -> int:
    """`axis`, counted from the front."""
    at = integer(axis, "axis")
    if not -ndim <= at < ndim:
        raise AxisError(f"axis {at} is out of range for {ndim} dimensions")
    return at % ndim


def many_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` names, counted from the front; None names all."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple([one_axis(one, ndim) for one in as_tuple(axis)])
    if len(set(axes)) != len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    return axes


def nearest_diagonal(shape: Sequence[int], k: int) -> int:
    """`k`, or the first diagonal beyond the matrices of `shape`: kernels take an int32, or allocate by it."""
    return min(max(k, -shape[-2]), shape[-1])


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    result = list(shapes[0]) if shapes else []
    for shape in shapes[1:]:
        if not shape or shape == shapes[0]:
            continue
        result = [1] * (len(shape) - len(result)) + result
        for at, length in enumerate(shape, len(result) - len(shape)):
            if result[at] == 1:
                result[at] = length
            elif length != 1 and length != result[at]:
                raise ValueError(f"the shapes {' and '.join(str(tuple(s)) for s in shapes)} don't broadcast")
    return tuple(result)


def broadcastable(b: Backend, *tensors: Tensor) -> None:
    broadcast_shapes(*[x.shape for x in tensors if x is not None])


def with_length(shape: Sequence[int], axis: int, *lengths: int) -> tuple[int, ...]:
    """`shape` with the length at `axis` (counted from the front) replaced by `lengths`."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def index_tensor(b: Backend, ids: Tensor, what: str) -> Tensor:
    """`ids` as int64."""
    b._require_tensor(ids, what)
    if not b.dtype(ids).startswith(("int", "uint")):
        raise DTypeError(f"{what} must be integers, not {b.dtype(ids)}")
    return b._cast(ids, "int64")


def ids_in_range(
    b: Backend, ids: Tensor, length: int, what: str, *, wrap: bool = False
) -> tuple[Tensor, Tensor | None]:
    """`ids` as int64 in [0, length), or IndexError; with `wrap`, negative ones count from the end.

    Under compilation the values can't be read. Bad ids then become 0, and the second result, otherwise
    None, marks the good ones for `nan_unless_valid`.
    """
    given, ids = ids, index_tensor(b, ids, what)
    if 0 in ids.shape:
        return ids, None
    wrap = wrap and b.dtype(given) != "uint64"  # its upper half has turned negative
    low, valid = -length if wrap else 0, None
    values = b._peek_extremes(ids)
    if values is not None:
        least, most = int(values.min()), int(values.max())
        if least < low or most >= length:
            raise IndexError(
                f"{what} must be in [{low}, {length}), but one is {least if least < low else most}"
            )
        wrap = least < 0
    elif length == 0:
        raise IndexError(f"{what} point into an empty axis")
    else:
        valid = b.logical_and(b.greater_equal(ids, low), b.less(ids, length))
        ids = b.where(valid, ids, 0)
    return (b.where(b.less(ids, 0), b.add(ids, length), ids) if wrap else ids), valid


def nan_unless_valid(b: Backend, x: Tensor, valid: Tensor | None) -> Tensor:
    """`x` with NaN (0 in integers) where the input was bad and no error could be raised."""
    if valid is None:
        return x
    return b.where(valid, x, float("nan") if b.dtype(x) in INEXACTS else False)
