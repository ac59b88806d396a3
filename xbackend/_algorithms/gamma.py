"""The logarithm of the gamma function and its derivative, by Stirling's series."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

# From here on, the series reach float64's precision. Γ(x + 1) = x Γ(x) takes a smaller argument there.
_SHIFT = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _series(b: Backend, inverse: Tensor, coefficients: Sequence[float]) -> Tensor:
    """c₀ + c₁ inverse² + c₂ inverse⁴ + ..."""
    square, total = b.square(inverse), b.full_like(inverse, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = b.add(b.multiply(total, square), coefficient)
    return total


def _shifted(b: Backend, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where `size` is too small for the series; it there, and 1 elsewhere; and the series' argument."""
    is_small = b.less(size, _SHIFT)
    return is_small, b.where(is_small, size, 1), b.where(is_small, b.add(size, _SHIFT), size)


def _past_a_pole(b: Backend, x: Tensor) -> Tensor:
    """π times the distance from a negative x to the nearest integer, and a harmless angle elsewhere."""
    return b.multiply(b.where(b.less(x, 0), b.subtract(x, b.round(b.stop_gradient(x))), 0.25), math.pi)


def lgamma(b: Backend, x: Tensor) -> Tensor:
    size = b.abs(x)
    is_small, small, z = _shifted(b, size)
    inverse = b.reciprocal(z)
    terms = [number / (2 * n * (2 * n - 1)) for n, number in enumerate(_BERNOULLI, 1)]
    rest = b.add(b.multiply(_series(b, inverse, terms), inverse), (math.log(2 * math.pi) - 1) / 2)
    # Each factor of the shift is taken over z, which keeps small the terms that cancel.
    factors = inverse
    for step in range(1, _SHIFT):
        factors = b.multiply(factors, b.multiply(b.add(small, step), inverse))
    shift = b.where(is_small, b.add(b.add(b.log(factors), _SHIFT), b.log(small)), 0)
    positive = b.add(b.multiply(b.subtract(size, 0.5), b.subtract(b.log(z), 1)), b.subtract(rest, shift))
    sine = b.log(b.divide(b.abs(b.sin(_past_a_pole(b, x))), math.pi))
    reflected = b.negative(b.add(b.add(positive, b.log(size)), sine))
    is_pole = b.logical_and(b.less_equal(x, 0), b.equal(x, b.floor(x)))
    return b.where(is_pole, math.inf, b.where(b.less(x, 0), reflected, positive))


def digamma(b: Backend, x: Tensor) -> Tensor:
    size = b.abs(x)
    is_small, small, z = _shifted(b, size)
    inverse = b.reciprocal(z)
    series = _series(b, inverse, [number / (2 * n) for n, number in enumerate(_BERNOULLI, 1)])
    shift = b.reciprocal(b.add(small, _SHIFT - 1))
    for step in reversed(range(1, _SHIFT - 1)):
        shift = b.add(shift, b.reciprocal(b.add(small, step)))
    tail = b.multiply(b.add(b.multiply(series, inverse), 0.5), inverse)
    # ψ(1 + |x|), from which both signs follow.
    next_one = b.add(b.subtract(b.log(z), tail), b.where(is_small, b.negative(shift), inverse))
    is_negative = b.less(x, 0)
    pole = b.where(is_negative, b.divide(b.tan(_past_a_pole(b, x)), math.pi), size)
    return b.subtract(next_one, b.reciprocal(pole))
