"""Layouts. A copy into a framework comes out contiguous, so a view is made there, from a base array.

A view is a list of steps, each a method of the backend (or indexing) with its arguments.
"""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import xbackend as xb

from .dtypes import Array
from .vocabulary import known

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
    "reversed-twice": ("reversed", "reversed"),
    "reversed-slices": ("reversed", "offset", "reversed", "strided", "reversed"),
    "view-of-view": ("strided", "rotated", "offset"),
}

# What lies between and around a view's elements: reading it shows in any result.
_FILLER = 77


class Step(NamedTuple):
    """`backend.<method>(tensor, *args)`, or `tensor[args]` where `method` is "getitem"."""

    method: str
    args: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Strides:
    """A layout as a framework reports it, in elements. `offset` counts those before the lowest address."""

    strides: tuple[int, ...]
    offset: int = 0

    def __post_init__(self) -> None:
        if not all(type(number) is int for number in (*self.strides, self.offset)) or self.offset < 0:
            raise ValueError(f"strides must be integers, and their offset 0 or more, not {self}")


View = str | Strides


def known_views(*names: str) -> tuple[str, ...]:
    return known("view", names, VIEWS)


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


def _from_strides(array: Array, layout: Strides) -> tuple[Array, list[Step]]:
    """Slices of a base whose axes nest as the strides do; then their order, direction and repeats."""
    strides, shape = layout.strides, array.shape
    if len(strides) != array.ndim:
        raise ValueError(f"the strides {strides} don't fit the shape {shape}")
    moving = [axis for axis, stride in enumerate(strides) if stride and shape[axis] > 1]
    outer_first = sorted(moving, key=lambda axis: -abs(strides[axis]))
    backwards = tuple(axis for axis in moving if strides[axis] < 0)
    core = np.flip(array, backwards)[tuple(slice(None) if a in moving else 0 for a in range(array.ndim))]
    order = tuple(map(outer_first.index, moving))

    lengths, block = [], 0
    index: list[Any] = []
    for axis in outer_first:
        inner_block = math.gcd(block, strides[axis])
        step = abs(strides[axis]) // inner_block
        lengths.append(block // inner_block or shape[axis])
        index.append(slice(0, (shape[axis] - 1) * step + 1, step))
        if index[-1].stop > lengths[-1]:
            raise ValueError(f"the strides {strides} overlap or interleave in the shape {shape}")
        block = inner_block
    nested_shape = (*lengths, block or 1)
    base = np.full(layout.offset + math.prod(nested_shape), _FILLER).astype(array.dtype)
    base[layout.offset :].reshape(nested_shape)[..., 0][(*index, ...)].transpose(order)[...] = core

    steps = [
        Step("getitem", (slice(layout.offset, None),)),
        Step("reshape", (nested_shape,)),
        Step("getitem", (*index, 0)),
    ]
    if outer_first != moving:
        steps.append(Step("permute_dims", (order,)))
    if backwards:
        steps.append(Step("flip", (tuple(map(moving.index, backwards)),)))
    if len(moving) < array.ndim:
        steps.append(Step("getitem", tuple(slice(None) if a in moving else None for a in range(array.ndim))))
        steps.append(Step("broadcast_to", (shape,)))
    return base, steps


def repeating_axes(view: View | None, rank: int) -> list[int]:
    """The axes along which a tensor in this layout has one element, over and over."""
    if isinstance(view, Strides):
        return [axis for axis, stride in enumerate(view.strides[:rank]) if not stride]
    return [0] if view == "broadcast" and rank else []


def recipe(array: Array, view: View | None) -> tuple[Array, list[Step]]:
    """A contiguous base, and the steps that make `array` from it in the layout `view`."""
    if isinstance(view, Strides):
        return _from_strides(array, view) if array.size else (array.copy(), [])
    steps: list[Step] = []
    for layout in reversed(VIEWS[view]) if view and array.ndim else ():
        if layout != "conjugated" or array.dtype.kind == "c":
            array, step = _undo(layout, array)
            steps.insert(0, step)
    return np.array(array, order="C"), steps


def _where_slices_are_taken(backend: xb.Backend) -> AbstractContextManager[Any]:
    """MLX's operators follow its default device, which on a Mac refuses float64. A slice runs no kernel."""
    if backend.framework != "mlx":
        return nullcontext()
    mx = sys.modules["mlx.core"]
    return mx.stream(mx.cpu)


def to_backend(backend: xb.Backend, array: Array, view: View | None = None) -> Any:
    base, steps = recipe(array, view)
    tensor = backend.asarray(base, dtype=base.dtype.name)
    for method, args in steps:
        if method == "getitem":
            with _where_slices_are_taken(backend):
                tensor = tensor[args]
        elif method == "flip" and args:
            tensor = backend.flip(tensor, axis=args[0])
        else:
            tensor = getattr(backend, method)(tensor, *args)
    return tensor
