"""Derivatives of elementwise ops from their closed forms, judged element by element.

Differences are poor at zeros and at huge or tiny arguments, which is where frameworks go wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._model.concrete import ConcreteCall
from .._model.dtypes import Array, limits
from .._model.inputs import Input
from .._model.nests import leaves
from .scales import elementwise_sensitivity, finite


class Slope(NamedTuple):
    # NaN where there is no derivative, or the dtype can't hold it or the op's result.
    value: Array
    scale: Array


def partial_derivatives(concrete: ConcreteCall, arrays: Sequence[Array]) -> list[Array]:
    """One for each operand, in the result's shape."""
    args, kwargs = concrete.arguments(arrays)
    spec = concrete.call.spec
    assert spec.slopes is not None
    slopes = leaves(spec.slopes(*[arg if arg is None else np.asarray(arg) * 1.0 for arg in args], **kwargs))
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    pairs = zip(concrete.call.arguments[0], slopes, strict=False)
    return [np.broadcast_to(slope, shape) * 1.0 for arg, slope in pairs if isinstance(arg, Input)]


def slopes(concrete: ConcreteCall, result: Array, dtype: str) -> list[Slope]:
    values = partial_derivatives(concrete, concrete.wide)
    moved = elementwise_sensitivity(
        lambda arrays: partial_derivatives(concrete, arrays), concrete.wide, values
    )
    cancellation = concrete.call.spec.slope_cancellation
    cancelled = concrete.apply(cancellation) if cancellation else 0
    if not isinstance(cancelled, tuple):
        cancelled = (cancelled,) * len(values)
    elif concrete.scalars:
        cancelled = tuple(
            x for x, arg in zip(cancelled, concrete.call.args, strict=True) if isinstance(arg, Input)
        )
    largest = float(limits(dtype).max)
    return [
        Slope(
            np.where((abs(value) < largest / 8) & (abs(result) < largest), value, np.nan),
            finite(abs(value)) + shift + finite(np.asarray(size)),
        )
        for value, shift, size in zip(values, moved, cancelled, strict=True)
    ]


def sum_to(array: Array, shape: tuple[int, ...]) -> Array:
    """Undoes broadcasting."""
    array = np.sum(array, axis=tuple(range(array.ndim - len(shape))))
    return np.asarray(np.sum(array, axis=tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))


def pull_back(slope: Slope, cotangent: Array, operand: Array) -> Slope:
    # An element with no slope is dropped, so not even an infinite cotangent reaches it.
    value = sum_to(np.where(slope.value == 0, 0, np.conj(slope.value) * cotangent), operand.shape)
    terms = slope.scale * finite(abs(cotangent))
    if terms.size > operand.size:
        terms = finite(abs(value)) + np.sqrt(sum_to(terms**2, operand.shape))
    return Slope(value if operand.dtype.kind == "c" else value.real, terms.reshape(operand.shape))
