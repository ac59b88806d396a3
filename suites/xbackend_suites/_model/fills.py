"""Ways to fill a tensor. Each gives wide values, which are then rounded to the tensor's dtype."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .dtypes import COMPLEX, INEXACT, Array, limits, real_dtype


class Draw(NamedTuple):
    """What a fill is asked for. `sizes` has the length of each named axis of the case."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype: str
    sizes: Mapping[str, Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Fill = Callable[[Draw], Any]


def normal(draw: Draw) -> Array:
    """Standard normal; for the exact dtypes, small values of both signs."""
    rng, shape, dtype, _ = draw
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype not in INEXACT:
        return rng.integers(0 if dtype == "uint8" else -9, 10, shape)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if dtype in COMPLEX else values


def signs(draw: Draw) -> Array:
    """±1, or a point on the unit circle."""
    if draw.dtype in COMPLEX:
        return np.exp(2j * np.pi * draw.rng.random(draw.shape))
    return draw.rng.choice([1, 1 if draw.dtype in ("uint8", "bool") else -1], draw.shape)


def between(low: float, high: float) -> Fill:
    """Uniform in a real function's domain; complex values leave the axis, and so its branch cuts."""

    def fill(draw: Draw) -> Array:
        if draw.dtype not in INEXACT:
            return draw.rng.integers(math.ceil(low), math.floor(high) + 1, draw.shape)
        values = draw.rng.uniform(low, high, draw.shape)
        if draw.dtype in COMPLEX:
            return values + 1j * draw.rng.uniform(0.2, 1, draw.shape) * draw.rng.choice([-1, 1], draw.shape)
        return values

    return fill


positive = between(0.5, 1.5)


def nonzero(draw: Draw) -> Array:
    return between(0.5, 4)(draw) * signs(draw)


def near_one(draw: Draw) -> Array:
    """Factors whose product stays in range however many there are."""
    if draw.dtype not in INEXACT:
        return nonzero(draw)
    spread = min(0.5, 2 / math.sqrt(max(draw.size, 1)))
    return np.exp(spread * draw.rng.uniform(-1, 1, draw.shape)) * signs(draw)


def distinct(draw: Draw) -> Array:
    """Far from each other and from 0, so that differences cross no kink. Up to 256 survive bfloat16."""
    ranks = draw.rng.permutation(draw.size).reshape(draw.shape) - draw.size // 2
    if draw.dtype not in INEXACT:
        return ranks % 2 if draw.dtype == "bool" else ranks
    values = (ranks + 0.5) / 2 ** max(draw.size.bit_length() - 3, 0)
    return values * signs(draw) if draw.dtype in COMPLEX else values


def quarters(draw: Draw) -> Array:
    """Nonzero multiples of 1/4, whose quotients are integers or well away from one in every dtype."""
    steps = draw.rng.integers(1, 17, draw.shape) * signs(draw)
    return steps / 4 if draw.dtype in INEXACT else steps


def among(*choices: Any) -> Fill:
    return lambda draw: draw.rng.choice(np.array(choices), draw.shape)


def constant(value: Any) -> Fill:
    return lambda draw: np.full(draw.shape, value)


def scaled(fill: Fill, factor: float, offset: float = 0) -> Fill:
    return lambda draw: fill(draw) * factor + offset


def ids(axis: str | int, *, negative: bool = False) -> Fill:
    """Indices into the named axis, with repeats."""

    def fill(draw: Draw) -> Array:
        length = draw.sizes[axis] if isinstance(axis, str) else axis
        length = min(length, limits(draw.dtype).max)
        return draw.rng.integers(-length if negative else 0, max(length, 1), draw.shape)

    return fill


def ascending(draw: Draw) -> Array:
    return np.sort(normal(draw), axis=-1)


def full_range(draw: Draw) -> Array:
    """Integers of every size, with the dtype's ends and the first that floats can't hold."""
    info = limits(draw.dtype)
    ends = [info.min, info.max, info.min + 1, info.max - 1, 0, 1, -1, 2**24 + 1, 2**53 + 1, 2**53]
    ends = [end for end in ends if info.min <= end <= info.max]
    values = draw.rng.integers(info.min, info.max, draw.shape, endpoint=True)
    values = values >> draw.rng.integers(0, info.bits // 2, draw.shape)
    return np.where(draw.rng.random(draw.shape) < 0.5, draw.rng.choice(ends, draw.shape), values)


def magnitudes(low: float, high: float) -> Fill:
    """Both signs, with exponents spread evenly between two fractions of the dtype's largest."""

    def fill(draw: Draw) -> Array:
        top = math.log(float(limits(draw.dtype).max))
        exponents = draw.rng.permutation(np.linspace(low, high, draw.size)).reshape(draw.shape)
        return np.exp(top * exponents) * draw.rng.uniform(0.8, 1, draw.shape) * signs(draw)

    return fill


def by_dtype(fill: Fill, factors: Mapping[str, float]) -> Fill:
    return lambda draw: fill(draw) * factors[real_dtype(draw.dtype)]


def with_entries(fill: Fill, entries: Sequence[float]) -> Fill:
    """`fill` with a few entries replaced, the last element and the first among them."""

    def filled(draw: Draw) -> Array:
        values = np.array(fill(draw) * 1.0, order="C")
        places = [draw.size - 1, 0, draw.size // 2 + 1, draw.size // 2 + 2]
        for place, entry in zip(places, entries, strict=False):
            values.flat[place % draw.size] = entry
        return values

    return filled


def adjoint(matrices: Array) -> Array:
    return np.conj(np.swapaxes(matrices, -1, -2))


def hermitian_part(matrices: Array) -> Array:
    return (matrices + adjoint(matrices)) / 2


def _orthonormal(draw: Draw, rows: int, columns: int) -> Array:
    return np.linalg.qr(normal(draw._replace(shape=(*draw.shape[:-2], rows, columns))))[0]


def spectrum(values: Callable[[int], Any], *, hermitian: bool = False) -> Fill:
    """Matrices with the given singular values or eigenvalues, scaled a little differently each."""

    def fill(draw: Draw) -> Array:
        *batch, rows, columns = draw.shape
        if draw.size == 0:
            return np.zeros(draw.shape)
        rank = min(rows, columns)
        left = _orthonormal(draw, rows, rank)
        right = left if hermitian else _orthonormal(draw, columns, rank)
        matrices = (left * values(rank) * draw.rng.uniform(0.8, 1.25, (*batch, 1, 1))) @ adjoint(right)
        return hermitian_part(matrices) if hermitian else matrices

    return fill


well_conditioned = spectrum(lambda n: np.geomspace(2, 0.5, n))
definite = spectrum(lambda n: np.geomspace(2, 0.5, n), hermitian=True)
indefinite = spectrum(lambda n: np.linspace(-1.5, 2, n), hermitian=True)
