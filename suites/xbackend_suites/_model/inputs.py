"""A tensor argument, as a recipe (`Input`) and as drawn (`Operand`)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import xbackend as xb

from . import fills
from .dtypes import ALL, Array, round_to
from .views import VIEWS, Strides, View, repeating_axes, to_backend
from .vocabulary import known

Sizes = Mapping[str, int | tuple[int, ...]]

# No two axes that meet in one op are equally long, so that a swap shows. `b` is the batch.
DEFAULT_SIZES: Sizes = {"b": 2, "m": 3, "k": 4, "n": 5, "p": 6, "h": 2, "t": 3, "s": 5, "d": 4}

_STRUCTURES = {"hermitian": fills.hermitian_part}


@dataclass(frozen=True)
class Input:
    """A tensor to be drawn.

    shape: lengths, or a string with a digit or a letter for each axis. Generators resize letters.
    values: a `Fill`, or the values themselves. In a `Case`, any function of a `Draw`.
    dtype: None for the case's.
    view: the layout to give it inside the framework, by name or as `Strides`.
    frozen: no gradient is taken for it.
    auxiliary: indices or a mask, which take no part in promotion and keep their values.
    structure: projects a tangent onto the inputs that the op accepts, such as "hermitian" matrices.
        In a `Case`, any function of an array.
    """

    shape: str | tuple[int | str, ...]
    values: Any = fills.normal
    dtype: str | None = None
    view: View | None = None
    frozen: bool = False
    auxiliary: bool = False
    structure: str | Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.view, Strides | None) and self.view not in VIEWS:
            raise ValueError(f"unknown view {self.view!r}; choose from {', '.join(VIEWS)}")
        if self.dtype is not None and self.dtype not in ALL:
            raise ValueError(f"unknown dtype {self.dtype!r}; choose from {', '.join(ALL)}")
        if isinstance(self.structure, str):
            known("structure", [self.structure], _STRUCTURES)

    def project(self, tangent: Array) -> Array:
        structure = _STRUCTURES[self.structure] if isinstance(self.structure, str) else self.structure
        return tangent if structure is None else structure(tangent)

    def lengths(self, sizes: Sizes) -> tuple[int, ...]:
        lengths: list[int] = []
        for axis in self.shape:
            length = sizes[axis] if isinstance(axis, str) and axis.isalpha() else int(axis)
            lengths += length if isinstance(length, tuple) else [length]
        return tuple(lengths)

    def draw(self, rng: np.random.Generator, dtype: str, sizes: Sizes) -> "Operand":
        dtype = self.dtype or dtype
        shape = self.lengths(sizes)
        values = self.values(fills.Draw(rng, shape, dtype, sizes)) if callable(self.values) else self.values
        array = round_to(values, dtype).reshape(shape)
        for axis in repeating_axes(self.view, len(shape)):
            array = np.broadcast_to(array[(slice(None),) * axis + (slice(1),)], shape).copy()
        return Operand(array, self)


@dataclass(frozen=True)
class Ref:
    """In a step of a program, one of its tensors: the inputs are counted first, then each step's result."""

    index: int
    auxiliary: bool = False


@dataclass(frozen=True, eq=False)
class Operand:
    """The bits that every backend gets."""

    array: Array
    source: Input

    @cached_property
    def dtype(self) -> str:
        return self.array.dtype.name

    def to(self, backend: xb.Backend) -> Any:
        return to_backend(backend, self.array, self.source.view)


def given(values: Any, dtype: str | None = None, **options: Any) -> Input:
    return Input(np.shape(values), np.asarray(values), dtype, **options)


def indices(shape: str | tuple[int | str, ...], values: Any, dtype: str = "int64") -> Input:
    return Input(shape, values, dtype, auxiliary=True)


def given_indices(values: Any) -> Input:
    return given(values, "int64", auxiliary=True)


def mask(shape: str | tuple[int | str, ...], values: Any = fills.normal) -> Input:
    return Input(shape, values, "bool", auxiliary=True)
