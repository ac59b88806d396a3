"""The size against which each element's error is measured."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._model.concrete import ConcreteCall, seeded_rng
from .._model.dtypes import Array, accumulator_eps, eps
from .bounds import VALUE

# Small enough to stay linear, large enough to stand clear of float64's rounding.
_NUDGE = 2.0**-30
# With this many random nudges, an estimate is ten times too small once in ten million.
_NUDGES = 8

Reference = Callable[[Sequence[Array]], Sequence[Array]]


def finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0)


def nudge(array: Array, amount: float, rng: np.random.Generator | None = None) -> Array:
    """Each part of each element moved by about `amount` of itself. Zeros stay, and so branch cuts' sides."""
    if array.dtype.kind not in "fc":
        return array
    parts = np.array(array, order="C").reshape(-1).view(np.float64)
    parts *= 1 - amount * (1 if rng is None else rng.uniform(-1.7, 1.7, parts.shape))
    return parts.view(array.dtype).reshape(array.shape)


def _nudge_normwise(array: Array, amount: float, rng: np.random.Generator) -> Array:
    """LAPACK's backward errors are small beside a matrix's largest element, not beside each one."""
    if array.ndim < 2:
        return nudge(array, amount, rng)
    size = finite(abs(array)).max((-2, -1), keepdims=True, initial=0)
    return array + amount * size * rng.uniform(-1, 1, array.shape)


def _movement(function: Reference, arrays: Sequence[Array], results: Sequence[Array]) -> list[Array]:
    pairs = zip(function(arrays), results, strict=True)
    return [finite(abs(moved * 1.0 - result) / _NUDGE) for moved, result in pairs]


def elementwise_sensitivity(
    function: Reference, arrays: Sequence[Array], results: Sequence[Array]
) -> list[Array]:
    """Σ |x ∂f/∂x| over the operands."""
    total = [np.zeros(result.shape) for result in results]
    for index, array in enumerate(arrays):
        moved = [*arrays[:index], nudge(array, _NUDGE), *arrays[index + 1 :]]
        total = [a + b for a, b in zip(total, _movement(function, moved, results), strict=True)]
    return total


def sensitivity(concrete: ConcreteCall, results: Sequence[Array]) -> list[Array]:
    """How far each result moves, per unit of relative noise in the inputs: √Σ (x ∂f/∂x)², estimated."""
    arrays = [
        array if operand.source.auxiliary else array * 1.0
        for operand, array in zip(concrete.operands, concrete.wide, strict=True)
    ]
    if concrete.call.spec.elementwise:
        return elementwise_sensitivity(concrete.reference, arrays, results)
    perturb = _nudge_normwise if concrete.call.spec.scale == "normwise" else nudge
    rng = seeded_rng(concrete.call, concrete.seed, "sensitivity")
    total = [np.zeros(result.shape) for result in results]
    for _ in range(_NUDGES):
        moved = _movement(concrete.reference, [perturb(array, _NUDGE, rng) for array in arrays], results)
        total = [np.hypot(a, b) for a, b in zip(total, moved, strict=True)]
    return [scale / np.sqrt(_NUDGES) for scale in total]


def scales(concrete: ConcreteCall, results: Sequence[Array]) -> list[Array]:
    spec = concrete.call.spec
    kind = spec.scale
    if kind in ("rounded", "relative") and any(
        array.dtype.kind == "c" for array in (*results, *concrete.wide)
    ):
        kind = "conditioned"  # complex arithmetic is several real operations
    sizes = [finite(np.maximum(abs(result.real * 1.0), abs(result.imag * 1.0))) for result in results]
    if kind == "rounded":
        # The hundredth allows for rounding twice, through float32.
        return [size * (0.505 / VALUE) for size in sizes]
    if kind != "relative":
        sizes = [size + moved for size, moved in zip(sizes, sensitivity(concrete, results), strict=True)]
    if spec.cancellation is not None:
        given = concrete.apply(spec.cancellation)
        each = given if isinstance(given, tuple) else (given,) * len(sizes)
        sizes = [size + finite(abs(part)) for size, part in zip(sizes, each, strict=True)]
    if kind == "normwise":
        batch = max(concrete.wide[0].ndim - 2, 0)
        sizes = [size.max(tuple(range(batch, size.ndim)), keepdims=True, initial=0) for size in sizes]
    return [np.minimum(size, np.finfo(np.float64).max) for size in sizes]


def underflow_gain(concrete: ConcreteCall) -> Any:
    rule = concrete.call.spec.underflow_gain
    return concrete.apply(rule) if rule else 1


def terms(concrete: ConcreteCall, results: Sequence[Array]) -> float:
    """How many terms are summed for one result."""
    spec = concrete.call.spec
    if spec.terms is not None:
        coarser = eps(spec.terms_dtype) / accumulator_eps(concrete.promoted_dtype) if spec.terms_dtype else 1
        return float(concrete.apply(spec.terms)) * coarser**2
    return max((array.size for array in concrete.wide), default=1) / max(results[0].size, 1)
