"""MLX's subscripts, and its ways to cut and to pad."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table
from ...._ops.subscripts import pairs_of_widths


def _without_masks(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, mx.array) and part.dtype == mx.bool_ for part in parts):
        raise Unsupported("MLX has no mask in a key")
    return tuple(mx.stop_gradient(part) if isinstance(part, mx.array) else part for part in parts)


def _setitem(x: Tensor, key: Any, value: Any, donate: bool) -> Tensor:
    out = x.__copy__()
    out[_without_masks(key)] = value
    return out


def _pad(x: Tensor, pad_width: Any, mode: str, constant_values: Any) -> Tensor:
    if mode not in ("constant", "edge"):
        raise Unsupported(f"MLX has no {mode} padding")
    return mx.pad(x, list(pairs_of_widths(pad_width, x.ndim)), mode, constant_values)


SUBSCRIPTS = kernel_table(
    {
        "getitem": lambda x, key: x[_without_masks(key)],
        "setitem": _setitem,
        "put_along_axis": lambda x, indices, values, axis: mx.put_along_axis(
            x, mx.stop_gradient(indices), mx.array(values), axis
        ),
        "pad": _pad,
        "split": lambda x, cuts, axis: list(mx.split(x, cuts, axis)),
        "swapaxes": mx.swapaxes,
    }
)
