"""Ways to fill a tensor. Each gives wide values, which are then rounded to the tensor's dtype.

A saved call names its fills, so a fill's name, arguments and numbers stay as they are.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, NamedTuple, ParamSpec

import numpy as np

from .dtypes import COMPLEX, INEXACT, UNSIGNED, WIDE_UNSIGNED, Array, limits, real_dtype
from .vocabulary import known

P = ParamSpec("P")


class Draw(NamedTuple):
    """What a fill is asked for. `sizes` has the length of each named axis of the case."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype: str
    sizes: Mapping[str, Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


_FUNCTIONS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Fill:
    """A recipe for values, as plain data: the name of a function of a `Draw`, and its other arguments."""

    name: str
    args: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        known("fill", [self.name], _FUNCTIONS)

    def __call__(self, draw: Draw) -> Any:
        return _FUNCTIONS[self.name](draw, *self.args)


def fill_maker(function: Callable[Concatenate[Draw, P], Any]) -> Callable[P, Fill]:
    """Names `function(draw, *args)`. Calling the result with `args` gives a `Fill`."""
    name, signature = function.__name__.lstrip("_"), inspect.signature(function)
    if _FUNCTIONS.setdefault(name, function) is not function:
        raise ValueError(f"two fills are named {name!r}")

    def make(*args: P.args, **kwargs: P.kwargs) -> Fill:
        bound = signature.bind(None, *args, **kwargs)
        bound.apply_defaults()
        return Fill(name, bound.args[1:])

    return make


def as_fill(function: Callable[[Draw], Any]) -> Fill:
    """The `Fill` for a function that takes only the draw."""
    return fill_maker(function)()


@as_fill
def normal(draw: Draw) -> Array:
    """Standard normal; for the exact dtypes, small values of both signs."""
    rng, shape, dtype, _ = draw
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype not in INEXACT:
        return rng.integers(0 if dtype in UNSIGNED else -9, 10, shape)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if dtype in COMPLEX else values


@as_fill
def signs(draw: Draw) -> Array:
    """±1, or a point on the unit circle."""
    if draw.dtype in COMPLEX:
        return np.exp(2j * np.pi * draw.rng.random(draw.shape))
    return draw.rng.choice([1, 1 if draw.dtype in (*UNSIGNED, "bool") else -1], draw.shape)


@fill_maker
def between(draw: Draw, low: float, high: float) -> Array:
    """Uniform in a real function's domain; complex values leave the axis, and so its branch cuts."""
    if draw.dtype in WIDE_UNSIGNED and low < 0 < high:
        low = 0  # else it would wrap to where float32 has no integers left
    if draw.dtype not in INEXACT:
        return draw.rng.integers(math.ceil(low), math.floor(high) + 1, draw.shape)
    values = draw.rng.uniform(low, high, draw.shape)
    if draw.dtype in COMPLEX:
        return values + 1j * draw.rng.uniform(0.2, 1, draw.shape) * draw.rng.choice([-1, 1], draw.shape)
    return values


positive = between(0.5, 1.5)


@as_fill
def nonzero(draw: Draw) -> Array:
    return between(0.5, 4)(draw) * signs(draw)


@as_fill
def near_one(draw: Draw) -> Array:
    """Factors whose product stays in range however many there are."""
    if draw.dtype not in INEXACT:
        return nonzero(draw)
    spread = min(0.5, 2 / math.sqrt(max(draw.size, 1)))
    return np.exp(spread * draw.rng.uniform(-1, 1, draw.shape)) * signs(draw)


@as_fill
def distinct(draw: Draw) -> Array:
    """Far from each other and from 0, so that differences cross no kink. Up to 256 survive bfloat16."""
    ranks = draw.rng.permutation(draw.size).reshape(draw.shape) - draw.size // 2
    if draw.dtype not in INEXACT:
        return ranks % 2 if draw.dtype == "bool" else ranks
    values = (ranks + 0.5) / 2 ** max(draw.size.bit_length() - 3, 0)
    return values * signs(draw) if draw.dtype in COMPLEX else values


@as_fill
def quarters(draw: Draw) -> Array:
    """Nonzero multiples of 1/4, whose quotients are integers or well away from one in every dtype."""
    steps = draw.rng.integers(1, 17, draw.shape) * signs(draw)
    return steps / 4 if draw.dtype in INEXACT else steps


@fill_maker
def among(draw: Draw, *choices: Any) -> Array:
    return draw.rng.choice(np.array(choices), draw.shape)


@fill_maker
def constant(draw: Draw, value: Any) -> Array:
    """A number, or a row that is repeated."""
    return np.full(draw.shape, value)


@fill_maker
def scaled(draw: Draw, fill: Fill, factor: float, offset: float = 0) -> Array:
    return fill(draw) * factor + offset


@fill_maker
def ids(draw: Draw, axis: str | int, negative: bool = False) -> Array:
    """Indices into the named axis, with repeats."""
    length = draw.sizes[axis] if isinstance(axis, str) else axis
    length = min(length, int(limits(draw.dtype).max))
    return draw.rng.integers(-length if negative else 0, max(length, 1), draw.shape)


@as_fill
def identity(draw: Draw) -> Array:
    return np.broadcast_to(np.eye(draw.shape[-2], draw.shape[-1]), draw.shape)


@as_fill
def counting(draw: Draw) -> Array:
    """1 to 7, over and over."""
    return 1.0 + np.arange(draw.size) % 7


@as_fill
def random_state_normal(draw: Draw) -> Array:
    """The same standard normal values for every seed, which a script can make in one line."""
    rng = np.random.RandomState(0)
    if draw.dtype in COMPLEX:
        return rng.standard_normal((*draw.shape, 2)) @ np.array([1, 1j])
    return rng.standard_normal(draw.shape)


@as_fill
def ascending(draw: Draw) -> Array:
    return np.sort(normal(draw), axis=-1)


@as_fill
def full_range(draw: Draw) -> Array:
    """Integers of every size, with the dtype's ends and the first that floats can't hold."""
    info = limits(draw.dtype)
    ends = [info.min, info.max, info.min + 1, info.max - 1, 0, 1, -1, 2**24 + 1, 2**53 + 1, 2**53]
    ends = [end for end in ends if info.min <= end <= info.max]
    wide = np.uint64 if draw.dtype == "uint64" else np.int64
    values = draw.rng.integers(info.min, info.max, draw.shape, wide, endpoint=True)
    values = values >> draw.rng.integers(0, info.bits // 2, draw.shape, wide)
    return np.where(
        draw.rng.random(draw.shape) < 0.5, draw.rng.choice(np.array(ends, wide), draw.shape), values
    )


@fill_maker
def magnitudes(draw: Draw, low: float, high: float) -> Array:
    """Both signs, with exponents spread evenly between two fractions of the dtype's largest."""
    top = math.log(float(limits(draw.dtype).max))
    exponents = draw.rng.permutation(np.linspace(low, high, draw.size)).reshape(draw.shape)
    return np.exp(top * exponents) * draw.rng.uniform(0.8, 1, draw.shape) * signs(draw)


@fill_maker
def by_dtype(draw: Draw, fill: Fill, factors: Mapping[str, float]) -> Array:
    return fill(draw) * factors[real_dtype(draw.dtype)]


@fill_maker
def with_entries(draw: Draw, fill: Fill, entries: Sequence[float]) -> Array:
    """`fill` with a few entries replaced, the last element and the first among them."""
    values = np.array(fill(draw) * 1.0, order="C")
    places = [draw.size - 1, 0, draw.size // 2 + 1, draw.size // 2 + 2]
    for place, entry in zip(places, entries, strict=False):
        values.flat[place % draw.size] = entry
    return values


@fill_maker
def sprinkled(draw: Draw, fill: Fill, share: float, entries: Sequence[float]) -> Array:
    """`fill` with about that share of its elements, and one at least, replaced by some of `entries`."""
    chances = draw.rng.random(draw.shape)
    chosen = chances <= max(share, np.min(chances, initial=1))
    return np.where(chosen, draw.rng.choice(np.array(entries), draw.shape), fill(draw))


@fill_maker
def log_uniform(draw: Draw, low: float, high: float) -> Array:
    """Both signs, with sizes spread evenly over the octaves from `low` to `high`."""
    return np.exp(draw.rng.uniform(math.log(low), math.log(high), draw.shape)) * signs(draw)


def adjoint(matrices: Array) -> Array:
    return np.conj(np.swapaxes(matrices, -1, -2))


def hermitian_part(matrices: Array) -> Array:
    return (matrices + adjoint(matrices)) / 2


def _orthonormal(draw: Draw, rows: int, columns: int) -> Array:
    return np.linalg.qr(normal(draw._replace(shape=(*draw.shape[:-2], rows, columns))))[0]


@fill_maker
def geometric(draw: Draw, first: float, last: float) -> Array:
    return np.geomspace(first, last, draw.size)


@fill_maker
def evenly_spaced(draw: Draw, first: float, last: float) -> Array:
    return np.linspace(first, last, draw.size)


@fill_maker
def staircase(draw: Draw, first: float, step: float, repeats: int = 1) -> Array:
    return first + step * (np.arange(draw.size) // repeats)


@fill_maker
def spectrum(draw: Draw, values: Fill, hermitian: bool = False) -> Array:
    """Matrices with the given singular values or eigenvalues, scaled a little differently each."""
    *batch, rows, columns = draw.shape
    if draw.size == 0:
        return np.zeros(draw.shape)
    rank = min(rows, columns)
    left = _orthonormal(draw, rows, rank)
    right = left if hermitian else _orthonormal(draw, columns, rank)
    diagonal = values(draw._replace(shape=(rank,)))
    matrices = (left * diagonal * draw.rng.uniform(0.8, 1.25, (*batch, 1, 1))) @ adjoint(right)
    return hermitian_part(matrices) if hermitian else matrices


well_conditioned = spectrum(geometric(2, 0.5))
definite = spectrum(geometric(2, 0.5), hermitian=True)
indefinite = spectrum(evenly_spaced(-1.5, 2), hermitian=True)
