"""torch's subscripts, and its ways to cut and to pad."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from ...._core.arguments import with_length
from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table
from ...._ops.subscripts import pairs_of_widths

_PADDINGS = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _forward_key(key: Any) -> Any:
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice) and (part.step or 1) < 0:
            raise Unsupported("torch has no negative step")
    return key


def _setitem(x: Tensor, key: Any, value: Any, donate: bool) -> Tensor:
    out = x.clone()
    out[_forward_key(key)] = value
    return out


def _put_along_axis(x: Tensor, indices: Tensor, values: Any, axis: int) -> Tensor:
    """torch's scatter neither broadcasts nor takes a negative index."""
    shape = with_length(x.shape, axis % x.ndim, indices.shape[axis])
    ids = torch.where(indices < 0, indices + x.shape[axis], indices).long().expand(shape)
    return x.scatter(axis, ids, values.expand(shape) if isinstance(values, torch.Tensor) else values)


def _pad(x: Tensor, pad_width: Any, mode: str, constant_values: Any) -> Tensor:
    """torch starts from the last axis, and for the other modes wants a batch and channels."""
    pairs = pairs_of_widths(pad_width, x.ndim)
    if mode == "constant":
        return functional.pad(x, [width for pair in reversed(pairs) for width in pair], value=constant_values)
    for axis, pair in enumerate(pairs):
        if mode not in _PADDINGS or 0 in x.shape or (mode != "edge" and max(pair) >= x.shape[axis]):
            raise Unsupported(f"torch has no {mode} padding of that width")
        rows = x.movedim(axis, -1)
        wider = functional.pad(rows.reshape(1, -1, rows.shape[-1]), pair, _PADDINGS[mode])
        x = wider.reshape(*rows.shape[:-1], -1).movedim(-1, axis)
    return x


def _split(x: Tensor, cuts: Any, axis: int) -> list[Tensor]:
    return list(torch.tensor_split(x, cuts, axis))


SUBSCRIPTS = kernel_table(
    {
        "getitem": lambda x, key: x[_forward_key(key)],
        "setitem": _setitem,
        "put_along_axis": _put_along_axis,
        "pad": _pad,
        "split": _split,
        "swapaxes": torch.swapaxes,
        "one_hot": lambda ids, num_classes: functional.one_hot(ids.long(), num_classes),
    }
)
