"""Trigonometry in float32, from correctly rounded steps and integer arithmetic alone."""

from __future__ import annotations

import math
from math import inf, nan

from .exponentials import sqrt
from .real import BIAS, Real, polynomial

_SIN_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 5)]
_COS_SERIES = [(-1) ** n / math.factorial(2 * n) for n in range(1, 6)]
_ATAN_SERIES = [(-1) ** n / (2 * n + 1) for n in range(1, 12)]

_TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163AB  # × 2²²⁴
_LIMB, _POINT = 30, 58
# For each float32 exponent, the quarter turns in one unit of the mantissa, modulo a full turn: 2 whole
# and 88 fractional bits, in three limbs.
_QUARTER_TURNS = [
    [(_TWO_OVER_PI >> (224 - 88 - (field - BIAS - 23) + _LIMB * limb)) % 2**_LIMB for field in range(256)]
    for limb in range(3)
]


def _reduced(size: Real) -> tuple[Real, Real]:
    """r in [−π/4, π/4] and the integer q with size = r + qπ/2, modulo 2π (Payne and Hanek's method)."""
    b, bits = size.b, size.bits_as("int32").to("int64")
    mantissa, fields = (bits & (2**23 - 1)) + 2**23, b.reshape(((bits >> 23) & 255).tensor, (-1,))
    low, middle, high = (
        mantissa * size.call("reshape", b._take(b.asarray(limbs, "int64"), fields, 0), b.shape(size.tensor))
        for limbs in _QUARTER_TURNS
    )
    turns = (high & (2**_LIMB - 1)) * 2**_LIMB + middle + (low >> _LIMB) + 2 ** (_POINT - 1)
    fraction = ((turns & (2**_POINT - 1)) - 2 ** (_POINT - 1)).to("float32") * 2.0**-_POINT
    r = fraction * 1.5 + fraction * (math.pi / 2 - 1.5)
    return (size < math.pi / 4).choose(size, (size < inf).choose(r, nan)), turns >> _POINT


def _waves(x: Real) -> tuple[Real, Real, Real]:
    """The sine and cosine of the reduced |x|, and its quadrant."""
    r, quadrant = _reduced(abs(x))
    square = r * r
    sine = r + r * square * polynomial(square, _SIN_SERIES)
    return sine, square * polynomial(square, _COS_SERIES) + 1, quadrant


def _in_quadrant(sine: Real, cosine: Real, quadrant: Real) -> Real:
    value = (quadrant & 1).equals(0).choose(sine, cosine)
    return (quadrant & 2).equals(0).choose(value, -value)


def _odd(x: Real, of_size: Real) -> Real:
    return x.call("signbit", x).choose(-of_size, of_size)


def sin(x: Real) -> Real:
    return _odd(x, _in_quadrant(*_waves(x)))


def cos(x: Real) -> Real:
    sine, cosine, quadrant = _waves(x)
    return _in_quadrant(sine, cosine, quadrant + 1)


def tan(x: Real) -> Real:
    sine, cosine, quadrant = _waves(x)
    return _odd(x, (quadrant & 1).equals(0).choose(sine / cosine, -(cosine / sine)))


def _angle(rise: Real, run: Real) -> Real:
    """The angle, in [0, π/2], of two lengths."""
    steep = rise > run
    slope = steep.choose(run, rise) / steep.choose(rise, run)
    slope = rise.equals(run).choose((rise > 0).to("float32"), slope)
    wide = slope > 0.5
    t = wide.choose((slope - 1) / (slope + 1), slope)
    square = t * t
    angle = t + t * square * polynomial(square, _ATAN_SERIES)
    angle = wide.choose(angle + math.pi / 4, angle)
    return steep.choose(math.pi / 2 - angle, angle)


def atan2(y: Real, x: Real) -> Real:
    angle = _angle(abs(y), abs(x))
    return x.call("signbit", x).choose(math.pi - angle, angle).with_sign_of(y)


def atan(x: Real) -> Real:
    return atan2(x, x.call("ones_like", x))


def asin(x: Real) -> Real:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Real) -> Real:
    return atan2(sqrt((1 - x) * (1 + x)), x)
