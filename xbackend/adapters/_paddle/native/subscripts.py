"""Paddle's subscripts, and its ways to cut and to pad."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.nn import functional

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table
from ...._ops.subscripts import pairs_of_widths


def _setitem(x: Tensor, key: Any, value: Any, donate: bool) -> Tensor:
    out = paddle.assign(x)
    out[key] = value
    return out


def _put_along_axis(x: Tensor, indices: Tensor, values: Any, axis: int) -> Tensor:
    ids = indices.astype("int64")
    return paddle.put_along_axis(x, ids + (ids < 0).astype("int64") * x.shape[axis], values, axis)


def _pad(x: Tensor, pad_width: Any, mode: str, constant_values: Any) -> Tensor:
    if mode != "constant":
        raise Unsupported(f"Paddle has {mode} padding only for the sides of images")
    widths = [width for pair in pairs_of_widths(pad_width, x.ndim) for width in pair]
    return functional.pad(x, widths, value=constant_values)


def _one_hot(ids: Tensor, num_classes: int) -> Tensor:
    """Paddle gives float32."""
    count = int(ids.max()) + 1 if num_classes == -1 else num_classes
    return functional.one_hot(ids, count).astype("int64")


SUBSCRIPTS = kernel_table(
    {
        "getitem": lambda x, key: x[key],
        "setitem": _setitem,
        "put_along_axis": _put_along_axis,
        "pad": _pad,
        "split": lambda x, cuts, axis: paddle.tensor_split(x, cuts, axis=axis),
        "one_hot": _one_hot,
    }
)
