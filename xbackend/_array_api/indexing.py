"""The keys that loops use most, without the cost of the general form. Any other key gives None."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _reshaped(b: Backend, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return b._kernels["reshape"][b.dtype(x)](x, shape, None)


def sliced(b: Backend, x: Tensor, key: Any) -> Tensor | None:
    """For integers that are in range, slices with positive steps, None and `...`."""
    parts, shape, kept = key if type(key) is tuple else (key,), x.shape, []
    cut, axis, has_gap = b._kernels["_slice"][b.dtype(x)], 0, False
    for at, part in enumerate(parts):
        if part is None:
            kept.append(1)
            continue
        if part is Ellipsis and not has_gap:
            end = max(len(shape) - sum([later is not None for later in parts[at + 1 :]]), axis)
            kept += shape[axis:end]
            axis, has_gap = end, True
            continue
        if axis == len(shape):
            return None
        length = shape[axis]
        if type(part) is slice:
            start, stop, step = part.indices(length)
            if step < 0 or stop <= start:
                return None
            kept.append((stop - start + step - 1) // step)
        elif type(part) is int and -length <= part < length:
            start, stop, step = part % length, part % length + 1, 1
        else:
            return None
        if stop - start < length or step > 1:
            x = cut(x, axis, start, stop, step)
        axis += 1
    wanted = (*kept, *shape[axis:])
    return x if wanted == tuple(x.shape) else _reshaped(b, x, wanted)


def with_element(b: Backend, x: Tensor, key: Any, value: Any, donate: bool) -> Tensor | None:
    """For an integer on every axis, and a real Python number or a 0-d tensor of the same dtype."""
    parts, shape, dtype, start = key if type(key) is tuple else (key,), tuple(x.shape), b.dtype(x), 0
    if not shape or len(parts) != len(shape):
        return None
    for part, length in zip(parts, shape, strict=True):
        if type(part) is not int or not -length <= part < length:
            return None
        start = start * length + part % length
    if type(value) is float or (type(value) in (int, bool) and 0 <= value < 128):
        value = b._scalar(value, dtype)
    elif type(value) is int and dtype != "bool":
        value = b.full((), value, dtype=dtype)
    elif not (b.is_tensor(value) and value.dtype == x.dtype and value.ndim == 0):
        return None
    flat = x if len(shape) == 1 else _reshaped(b, x, (math.prod(shape),))
    flat = b._kernels["slice_update"][dtype](flat, _reshaped(b, value, (1,)), start, 0, donate)
    return flat if len(shape) == 1 else _reshaped(b, flat, shape)
