"""Layouts. A copy into a framework comes out contiguous, so a view is made there, from a base array.

A view is a list of steps, each a method of the backend (or indexing) with its arguments.
"""

from typing import Any, NamedTuple

import numpy as np

from .dtypes import Array

VIEWS = {
    "transposed": ("transposed",),
    "rotated": ("rotated",),
    "offset": ("offset",),
    "inner": ("inner",),
    "strided": ("strided",),
    "reversed": ("reversed",),
    "broadcast": ("broadcast",),
    "conjugated": ("conjugated",),
    "adjoint": ("transposed", "conjugated"),
    "view-of-view": ("strided", "rotated", "offset"),
}

# What lies between and around a view's elements: reading it shows in any result.
_FILLER = 77


class Step(NamedTuple):
    """`backend.<method>(tensor, *args)`, or `tensor[args]` where `method` is "getitem"."""

    method: str
    args: tuple[Any, ...] = ()


def _embed(array: Array, shape: tuple[int, ...], index: tuple[slice, ...]) -> tuple[Array, Step]:
    base = np.full(shape, _FILLER).astype(array.dtype)
    base[index] = array
    return base, Step("getitem", index)


def _undo(layout: str, array: Array) -> tuple[Array, Step]:
    """The array from which one step gives `array`."""
    shape, axes = array.shape, tuple(range(array.ndim))
    if layout == "conjugated":
        return np.conj(array), Step("conj")
    if layout in ("transposed", "rotated"):
        order = (*axes[:-2], *axes[:-3:-1]) if layout == "transposed" else axes[::-1]
        return array.transpose(order), Step("permute_dims", (order,))
    if layout == "reversed":
        return np.flip(array), Step("flip")
    if layout == "broadcast":
        return array[:1], Step("broadcast_to", (shape,))
    if layout == "offset":
        return _embed(array, (shape[0] + 1, *shape[1:]), (slice(1, None),))
    if layout == "inner":
        return _embed(array, tuple(n + 2 for n in shape), tuple(slice(1, n + 1) for n in shape))
    index = (*[slice(None)] * (array.ndim - 1), slice(1, None, 2))
    return _embed(array, (*shape[:-1], 2 * shape[-1] + 1), index)


def recipe(array: Array, view: str | None) -> tuple[Array, list[Step]]:
    """A contiguous base, and the steps that make `array` from it in the layout `view`."""
    steps: list[Step] = []
    for layout in reversed(VIEWS[view]) if view and array.ndim else ():
        if layout != "conjugated" or array.dtype.kind == "c":
            array, step = _undo(layout, array)
            steps.insert(0, step)
    return np.array(array, order="C"), steps


def to_backend(backend: Any, array: Array, view: str | None = None) -> Any:
    base, steps = recipe(array, view)
    tensor = backend.asarray(base, dtype=base.dtype.name)
    for method, args in steps:
        tensor = tensor[args] if method == "getitem" else getattr(backend, method)(tensor, *args)
    return tensor
