"""Derivatives of a float64 reference by central differences, each with an estimate of its own error."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._model.dtypes import Array
from .scales import finite, nudge

Function = Callable[[Sequence[Array]], list[Array]]

_EPS = float(np.finfo(np.float64).eps)
# Truncation and rounding balance near eps^(1/3) for one difference, and eps^(1/4) for two nested ones.
STEP = 2.0**-17
NESTED_STEP = 2.0**-13
# The inputs move no further than this when measuring how a derivative responds to their rounding.
_LARGEST_NUDGE = 2.0**-20


class Estimate(NamedTuple):
    value: Array
    # The size of the terms that were summed for it.
    scale: Array
    # What differencing, and one rounding of each input, may have changed it by.
    noise: float


def norm(array: Array) -> float:
    sizes = finite(abs(array))
    largest = float(sizes.max(initial=0))
    return largest * math.sqrt(np.sum((sizes / largest) ** 2)) if largest else 0.0


def rms(array: Array) -> float:
    return norm(array) / math.sqrt(max(array.size, 1))


def spread(array: Array) -> float:
    """The power of two over which a function of `array` may be expected to change."""
    values = array[np.isfinite(array)]
    size = (rms(values - values.mean()) or rms(values)) if values.size else 0
    return 2.0 ** round(math.log2(size)) if size else 1.0


def along(function: Function, point: Sequence[Array], direction: Sequence[Array], step: float) -> list[Array]:
    ahead = function([x + step * v for x, v in zip(point, direction, strict=True)])
    behind = function([x - step * v for x, v in zip(point, direction, strict=True)])
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def flat(arrays: Sequence[Array]) -> Array:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate([array.ravel() for array in arrays])


class Differences:
    """Differences `function` at `point`, and again with another step at a point one rounding away.

    `noise` is the function's own relative error, and `eps` that of the dtype under test.
    """

    def __init__(
        self,
        function: Function,
        point: Sequence[Array],
        eps: float,
        rng: np.random.Generator,
        step: float = STEP,
        noise: float = _EPS,
    ) -> None:
        self.function, self.point, self.step = function, list(point), step
        amount = min(eps, _LARGEST_NUDGE)
        self.nearby = [nudge(x, amount, rng) for x in point]
        self.gain = eps / amount
        self.spreads = [spread(x) for x in point]
        self.errors = [noise * finite(abs(result)) for result in function(point)]

    def step_along(self, direction: Sequence[Array]) -> float:
        steps = [size / rms(v) for size, v in zip(self.spreads, direction, strict=True) if v.any()]
        return self.step * min(steps, default=1.0)

    def tangents(self, direction: Sequence[Array]) -> list[Estimate]:
        step = self.step_along(direction)
        first = along(self.function, self.point, direction, step)
        second = along(self.function, self.nearby, direction, 2 * step)
        return [
            Estimate(a, finite(abs(a)), self._noise(a, b) + float(error.max(initial=0)) / step)
            for a, b, error in zip(first, second, self.errors, strict=True)
        ]

    def gradient(self, index: int, cotangent: Array, coordinates: Sequence[int]) -> Estimate:
        """The given elements of the gradient of Re Σ conj(cotangent) × results, for one input."""
        step = self.step * self.spreads[index]
        first, scale = partials(self.function, self.point, index, cotangent, coordinates, step)
        second, _ = partials(self.function, self.nearby, index, cotangent, coordinates, 2 * step)
        rounding = norm(cotangent * flat(self.errors)) / step
        return Estimate(first, finite(abs(first) + scale), self._noise(first, second) + rounding)

    def projection(self, index: int, cotangent: Array, direction: Array) -> Estimate:
        """That gradient's inner product with `direction`."""
        directions = [direction if i == index else np.zeros_like(x) for i, x in enumerate(self.point)]
        step = self.step_along(directions)
        first = np.conj(cotangent) * flat(along(self.function, self.point, directions, step))
        second = np.conj(cotangent) * flat(along(self.function, self.nearby, directions, 2 * step))
        noise = self.gain * norm(first - second) + norm(cotangent * flat(self.errors)) / step
        return Estimate(np.asarray(first.real.sum()), np.asarray(norm(first)), noise)

    def _noise(self, first: Array, second: Array) -> float:
        return self.gain * float(finite(abs(first - second)).max(initial=0))


def partials(
    function: Function,
    point: Sequence[Array],
    index: int,
    cotangent: Array,
    coordinates: Sequence[int],
    step: float,
) -> tuple[Array, Array]:
    """Elements of one input's gradient, and the root sum of squares of each one's terms."""
    moved = np.array(point[index], order="C")
    arrays = [*point[:index], moved, *point[index + 1 :]]
    elements, weights = moved.reshape(-1), np.conj(cotangent)
    values, scales = np.zeros(len(coordinates), moved.dtype), np.zeros(len(coordinates))
    for slot, coordinate in enumerate(coordinates):
        centre = elements[coordinate]
        for axis in (1, 1j) if moved.dtype.kind == "c" else (1,):
            elements[coordinate] = centre + step * axis
            ahead = flat(function(arrays)).copy()
            elements[coordinate] = centre - step * axis
            behind = flat(function(arrays))
            # A result that stays at −inf, as a masked logit's does, adds nothing.
            terms = np.where(ahead == behind, 0, weights * (ahead - behind)) / (2 * step)
            values[slot] += axis * terms.real.sum()
            scales[slot] += math.sqrt(np.vdot(terms, terms).real)
        elements[coordinate] = centre
    return values, scales
