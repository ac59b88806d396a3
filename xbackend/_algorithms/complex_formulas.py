"""Complex functions from real ones, for where a framework's own are missing or lose accuracy.

Each takes the parts of z = x + iy, and keeps the standard's branch cuts and signed zeros. The inverse
functions follow Kahan, who builds them from the square roots of 1 − z and 1 + z."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._core.errors import Unsupported
from .._core.op import Kernel, Tensor
from .complex_parts import is_complex

if TYPE_CHECKING:
    from .._backend import Backend


def parts(b: Backend, z: Tensor) -> tuple[Tensor, Tensor]:
    if not is_complex(b, z):
        raise Unsupported(f"{b.name} has no kernel for this function of {b.dtype(z)}")
    return b.real(z), b.imag(z)


def _times(b: Backend, size: Tensor, factor: Tensor) -> Tensor:
    """size × factor, where a zero factor beats an infinite or NaN size."""
    return b.where(
        b.logical_and(b.equal(factor, 0), b.logical_not(b.isfinite(size))), factor, b.multiply(size, factor)
    )


def _over_i(b: Backend, z: Tensor) -> Tensor:
    return b._complex(b.imag(z), b.negative(b.real(z)))


def _dot(b: Backend, p: Tensor, q: Tensor, r: Tensor, s: Tensor) -> Tensor:
    return b.add(_times(b, p, q), _times(b, r, s))


def divide(b: Backend, top: Tensor, bottom: Tensor) -> Tensor:
    (p, q), (r, s) = parts(b, top), parts(b, bottom)
    largest = b.stop_gradient(b.maximum(b.abs(r), b.abs(s)))
    zero, infinite = b.equal(largest, 0), b.isinf(bottom)
    scale = b.where(zero, 1, largest)
    r = b.where(infinite, b.where(b.isinf(r), b.sign(r), 0), b.where(zero, 1, b.divide(r, scale)))
    s = b.where(infinite, b.where(b.isinf(s), b.sign(s), 0), b.divide(s, scale))
    norm = b.add(b.square(r), b.square(s))
    r, s = b.divide(r, norm), b.divide(s, norm)
    real, imag = _dot(b, p, r, q, s), _dot(b, q, r, b.negative(p), s)
    return b._complex(b.divide(real, largest), b.divide(imag, largest))


def power(b: Backend, base: Tensor, exponent: Tensor) -> Tensor:
    parts(b, base)
    zero = b.equal(base, 0)
    general = b.exp(b.multiply(exponent, b.log(b.where(zero, 1, base))))
    at_zero = b.where(b.greater(b.real(exponent), 0), b.zeros_like(general), complex(math.nan, math.nan))
    return b.where(b.equal(exponent, 0), 1, b.where(zero, at_zero, general))


def sqrt(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    # Scaling by an even power of two keeps |x| + |z| from overflowing or losing subnormal bits.
    large = b.greater(b.maximum(b.abs(x), b.abs(y)), 1)
    scale = b.where(large, b.full_like(x, 0.25), 2.0**40)
    near, far = b.multiply(x, scale), b.multiply(y, scale)
    major = b.divide(b.sqrt(b.multiply(b.add(b.abs(near), b.hypot(near, far)), 0.5)), b.sqrt(scale))
    minor = b.divide(b.abs(y), b.multiply(b.where(b.equal(major, 0), 1, major), 2))
    left, infinite = b.less(x, 0), b.isinf(y)
    real = b.where(infinite, math.inf, b.where(left, minor, major))
    return b._complex(real, b.copysign(b.where(infinite, math.inf, b.where(left, major, minor)), y))


def exp(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    # In two halves, as exp(x) can overflow where its product with a cosine doesn't.
    half = b.exp(b.multiply(x, 0.5))
    y = b.where(b.logical_and(b.equal(x, -math.inf), b.logical_not(b.isfinite(y))), 0, y)
    real, imag = (_times(b, half, _times(b, half, wave)) for wave in (b.cos(y), b.sin(y)))
    return b._complex(b.where(b.logical_and(b.equal(x, math.inf), b.isnan(real)), math.inf, real), imag)


def expm1(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    plain = exp(b, x, y)
    small = b.subtract(b.multiply(b.expm1(x), b.cos(y)), b.multiply(b.square(b.sin(b.multiply(y, 0.5))), 2))
    return b._complex(b.where(b.less(b.abs(x), 1), small, b.subtract(b.real(plain), 1)), b.imag(plain))


def _log_length(b: Backend, x: Tensor, y: Tensor, less_one: Tensor) -> Tensor:
    """log |x + iy|, given |x + iy|² − 1 for use near the unit circle."""
    half = b.hypot(b.multiply(x, 0.5), b.multiply(y, 0.5))
    plain = b.where(b.greater(half, 1e30), b.add(b.log(half), math.log(2)), b.log(b.hypot(x, y)))
    return b.where(b.less(b.abs(less_one), 0.5), b.multiply(b.log1p(less_one), 0.5), plain)


def log(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    high, low = b.maximum(b.abs(x), b.abs(y)), b.minimum(b.abs(x), b.abs(y))
    less_one = _dot(b, b.subtract(high, 1), b.add(high, 1), low, low)
    return b._complex(_log_length(b, x, y, less_one), b.atan2(y, x))


def log1p(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    shifted = b.add(x, 1)
    return b._complex(_log_length(b, shifted, y, _dot(b, x, b.add(x, 2), y, y)), b.atan2(y, shifted))


def _hyperbolic(b: Backend, x: Tensor, y: Tensor, of_real: Kernel, of_imag: Kernel) -> Tensor:
    def part(fn: Kernel, wave: Tensor) -> Tensor:
        size = fn(x)
        return b.where(b.equal(size, 0), _times(b, wave, size), _times(b, size, wave))

    real = part(of_real, b.cos(y))
    return b._complex(
        b.where(b.logical_and(b.isinf(x), b.isnan(real)), math.inf, real), part(of_imag, b.sin(y))
    )


def sinh(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return _hyperbolic(b, x, y, b.sinh, b.cosh)


def cosh(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return _hyperbolic(b, x, y, b.cosh, b.sinh)


def tanh(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    # Both sides divided by cosh²(x), so that nothing overflows.
    level, decay = b.tanh(x), b.square(b.reciprocal(b.cosh(x)))
    sine, cosine = b.sin(y), b.cos(y)
    bottom = b.add(b.square(level), b.multiply(b.square(cosine), decay))
    real = b.where(b.logical_or(b.isinf(x), b.equal(x, 0)), level, b.divide(level, bottom))
    imag = b.divide(b.multiply(b.multiply(sine, cosine), decay), bottom)
    return b._complex(real, b.where(b.equal(y, 0), y, b.where(b.isinf(x), b.copysign(0.0, y), imag)))


def sin(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return _over_i(b, sinh(b, b.negative(y), x))


def cos(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return cosh(b, b.negative(y), x)


def tan(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return _over_i(b, tanh(b, b.negative(y), x))


def _arcs(b: Backend, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The real parts of asin z and acos z, and the imaginary part of asin z."""
    (p, q), (r, s) = parts(b, sqrt(b, b.subtract(1, x), b.negative(y))), parts(b, sqrt(b, b.add(1, x), y))
    sine, cosine = b.atan2(x, _dot(b, p, r, b.negative(q), s)), b.multiply(b.atan2(p, r), 2)
    height = b.asinh(_dot(b, p, s, b.negative(q), r))
    # Far out, each is a logarithm of 2z.
    far = b.greater(b.hypot(x, y), 1e9)
    far_height = b.copysign(b.add(b.real(log(b, x, y)), math.log(2)), y)
    return (
        b.where(b.equal(x, 0), x, b.where(far, b.atan2(x, b.abs(y)), sine)),
        b.where(b.equal(x, 0), math.pi / 2, b.where(far, b.atan2(b.abs(y), x), cosine)),
        b.where(far, far_height, b.copysign(height, y)),
    )


def asin(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    sine, _, height = _arcs(b, x, y)
    return b._complex(sine, height)


def acos(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    _, cosine, height = _arcs(b, x, y)
    return b._complex(cosine, b.negative(height))


def asinh(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return _over_i(b, asin(b, b.negative(y), x))


def acosh(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    _, cosine, height = _arcs(b, x, y)
    return b._complex(b.abs(height), b.copysign(cosine, y))


def atanh(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    size, length = b.abs(x), b.hypot(x, y)
    gap = b.hypot(b.subtract(1, size), y)
    ratio = b.multiply(b.divide(b.divide(size, gap), gap), 4)
    pole = b.multiply(b.subtract(math.log(2), b.log(gap)), 0.5)
    real = b.where(b.isinf(length), 0, b.where(b.isinf(ratio), pole, b.multiply(b.log1p(ratio), 0.25)))
    angle = b.atan2(b.multiply(y, 2), _dot(b, b.subtract(1, size), b.add(1, size), b.negative(y), y))
    far = b.logical_and(b.greater(length, 1e18), b.logical_not(b.isnan(y)))
    imag = b.where(far, b.copysign(b.full_like(y, math.pi / 2), y), b.multiply(angle, 0.5))
    return b._complex(b.where(b.equal(x, 0), x, b.copysign(real, x)), imag)


def atan(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    return _over_i(b, atanh(b, b.negative(y), x))
