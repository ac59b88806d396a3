"""Elementwise functions: by our formulas, or by a native kernel that a probe has found to be uniform.

A CPU kernel runs a vector loop and then a scalar tail, and the two may round differently. Which of them
an element meets depends on the tensor's size and layout, and on how threads share it out.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .._algorithms.exact_slices import has_float64
from .._algorithms.float32 import exponentials
from .._algorithms.float32.real import Real
from .._core.dtypes import HALVES, NUMPY
from .._core.layer import Site, takes_route
from .._core.op import Kernel, Tensor
from .._core.probe import Probe

if TYPE_CHECKING:
    from .._backend import Backend

_SAMPLES = 2048
# More elements than any unrolled vector loop takes at a time.
WIDEST_VECTOR = 64
# One short of each vector width, so that nearly every element falls in a tail.
_TAILS = (1, 3, 7, 15, 31)


@takes_route("composed")
def by_formula(site: Site, *operands: Tensor) -> Tensor:
    plain = site.b._in_mode(None)
    assert site.op.formula is not None
    return site.op.formula(*[Real(plain, x) for x in operands]).tensor


@takes_route("native")
def natively(site: Site, *operands: Tensor) -> Tensor:
    return site.b._in_mode(None)._kernels[site.op.name][site.dtype](*operands)


@takes_route("upcast")
def root_in_float64(site: Site, x: Tensor) -> Tensor:
    """The formula's bits: no float32's root is within three of float64's spacings of a tie."""
    plain = site.b._in_mode(None)
    return plain._cast(plain.sqrt(plain._cast(x, "float64")), "float32")


def rounds_roots_correctly(site: Site) -> bool:
    plain, x = site.b._in_mode(None), abs(_samples(0, "float32"))
    if not has_float64(plain):
        return False
    x[:2] = 1 - 2.0**-24, 1 + 2.0**-23  # their roots are nearest to a tie
    return _same_bits(plain.to_host(root_in_float64(site, plain.from_host(x.copy()))), np.sqrt(x))


@takes_route("composed")
def sigmoid(site: Site, x: Tensor) -> Tensor:
    """The body without its selections, each of which costs a CPU as much as all the other steps."""
    b, plain = site.b, site.b._in_mode(None)
    decay = b.exp(plain.negative(plain.abs(x)))
    numerator = plain.maximum(decay, plain._cast(plain.greater(x, 0), site.dtype))
    return plain._ieee_divide(numerator, plain.add(decay, 1.0))


@takes_route("composed")
def erf(site: Site, x: Tensor) -> Tensor:
    """By its formula: a kernel that only has to serve `gelu` may lose a small result, or pass 1."""
    return exponentials.erf(Real(site.b._in_mode(None), x)).tensor


def ieee_divide(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    return site.b._in_mode(None)._ieee_divide(x1, x2)


@Probe
def misrounds(b: Backend) -> bool:
    """Whether the device's float32 sums, products or quotients differ from IEEE 754's, as fast maths' may."""
    x, y = np.random.default_rng(0).standard_normal((2, 2**16), np.float32)
    operands = b.from_host(x.copy()), b.from_host(y.copy())
    pairs = (b.add, x + y), (b.multiply, x * y), (b._ieee_divide, x / y)
    return not all(np.array_equal(b.to_host(op(*operands)), expected) for op, expected in pairs)


@takes_route("native")
def spaced_out(site: Site, *operands: Tensor) -> Tensor:
    """The native kernel on operands with a gap after each element, which keeps them out of vector loops."""
    plain = site.b._in_mode(None)
    operands = tuple(plain.broadcast_arrays(*operands))
    return plain.reshape(natively(site, *[_with_gaps(plain, x) for x in operands]), plain.shape(operands[0]))


@takes_route("native")
def padded_out(site: Site, *operands: Tensor) -> Tensor:
    """The native kernel on operands padded to whole vectors, which leaves no tail."""
    plain = site.b._in_mode(None)
    operands = tuple(plain.broadcast_arrays(*operands))
    size = math.prod(operands[0].shape)
    out = natively(
        site, *[plain._pad(plain.reshape(x, (size,)), 0, 0, -size % WIDEST_VECTOR, 1) for x in operands]
    )
    return plain.reshape(plain._slice(out, 0, 0, size), plain.shape(operands[0]))


def _with_gaps(b: Backend, x: Tensor) -> Tensor:
    flat = b.reshape(x, (-1,))
    return b._slice(b.reshape(b.stack([flat, flat], axis=1), (-1,)), 0, 0, None, 2)


def is_uniform(method: Kernel, site: Site) -> bool:
    """Whether `method` gives an element the same bits in a long tensor, a short one and a strided one."""
    plain, options = site.b._in_mode(None), site.op.defaults[len(site.op.operands) :]
    samples = [_samples(seed, site.dtype) for seed in site.op.operands]

    def kernel(*operands: Tensor) -> Tensor:
        return plain._cast(
            method(site, *operands, *options), "float32" if site.dtype in HALVES else site.dtype
        )

    def on(start: int, stop: int) -> np.ndarray:
        return plain.to_host(kernel(*[plain.from_host(x[start:stop].copy()) for x in samples]))

    whole = on(0, _SAMPLES)
    strided = plain.to_host(kernel(*[_with_gaps(plain, plain.from_host(x.copy())) for x in samples]))
    cuts = np.cumsum([0, *_TAILS * (_SAMPLES // sum(_TAILS))]).tolist()
    pieces = np.concatenate(
        [on(start, stop) for start, stop in zip(cuts, [*cuts[1:], _SAMPLES], strict=True)]
    )
    return _same_bits(whole, strided) and _same_bits(whole, pieces)


def _samples(seed: int, dtype: str) -> np.ndarray:
    """Values in every function's domain, at every magnitude, and the special ones."""
    generator, share = np.random.default_rng(seed), _SAMPLES // 4
    special = np.resize([0.0, -0.0, 1.0, -1.0, 2.0, 0.5, np.inf, -np.inf, np.nan], share // 8)
    extreme = generator.choice([-1, 1], share - special.size) * 2 ** generator.uniform(
        -149, 127, share - special.size
    )
    usual = [generator.uniform(low, high, share) for low, high in ((-1, 1), (0, 8), (-110, 110))]
    with np.errstate(over="ignore"):
        return generator.permutation(np.concatenate([*usual, extreme, special])).astype(NUMPY[dtype])


def _same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    return (
        np.where(np.isnan(first), np.nan, first).tobytes()
        == np.where(np.isnan(second), np.nan, second).tobytes()
    )
