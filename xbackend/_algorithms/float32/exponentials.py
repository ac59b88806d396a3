"""Roots, exponentials, logarithms and their relatives in float32, from correctly rounded steps alone."""

from __future__ import annotations

import math
from math import inf, nan

from .real import Real, decomposed, polynomial, power_of_two, times_power_of_two

_LN2, _LOG2_E = math.log(2), 1 / math.log(2)
# Leading parts short enough that their product with an exponent is exact.
_LN2_HIGH, _LOG10_2_HIGH = 22713 / 2**15, 1233 / 2**12

_EXP_SERIES = [1 / math.factorial(n) for n in range(2, 9)]
_ATANH_SERIES = [2 / (2 * n + 1) for n in range(1, 6)]
_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11)]
# A least-squares fit of exp(x²) erfc(x) on [1, 4], in powers of 1/x − 5/8. It puts erf within 1.5e-8.
_ERFCX_FIT = [0.305953053, 0.38228529, -0.172419412, 0.0437050422, 0.024511303, -0.0480860507, 0.0313480481]


def _unless_special(x: Real, ordinary: Real, at_zero: Real | float) -> Real:
    """`ordinary` for positive, finite x; NaN for negative x; and inf and NaN as they are."""
    return (x > 0).choose((x < inf).choose(ordinary, x), x.equals(0).choose(at_zero, nan))


def sqrt(x: Real) -> Real:
    m, k = decomposed(x)
    half = (k * 0.5 - 0.25).rounded()
    m = m * ((k - half * 2) + 1)
    root = m * 0.39 + 0.6
    for _ in range(2):
        root = (root + m / root) * 0.5
    # A last Newton step, on the exact residual, rounds correctly, but for a tie just below 1.
    high, low = root.halves()
    residual = ((m - high * high) - high * low * 2) - low * low
    root = m.equals(1 - 2.0**-24).choose(m, root + residual / (root * 2))
    return _unless_special(x, root * power_of_two(half), x)


def hypot(x: Real, y: Real) -> Real:
    large, small = x.call("maximum", abs(x), abs(y)), x.call("minimum", abs(x), abs(y))
    scale = power_of_two((-decomposed(large)[1]).within(-126, 126))
    large, small = large * scale, small * scale
    root = sqrt(large * large + small * small)
    # A Newton step on the exact residual, so that equal lengths compare equal.
    (a, da), (b, db), (r, dr) = large.halves(), small.halves(), root.halves()
    residual = ((a * a - r * r) + b * b) + (a * da - r * dr + b * db) * 2 + (da * da - dr * dr + db * db)
    length = (root > 0).choose(root + residual / (root * 2), root) / scale
    return (abs(x).equals(inf) | abs(y).equals(inf)).choose(inf, length)


def _expm1_near_zero(r: Real) -> Real:
    return r + r * r * polynomial(r, _EXP_SERIES)


def _reduced(x: Real) -> tuple[Real, Real]:
    """q and whole n with exp(x) = (1 + q) × 2ⁿ."""
    n = (x * _LOG2_E).rounded()
    return _expm1_near_zero((x - n * _LN2_HIGH) - n * (_LN2 - _LN2_HIGH)), n


def exp(x: Real) -> Real:
    q, n = _reduced(x.within(-105, 89))
    return times_power_of_two(q + 1, n)


def expm1(x: Real) -> Real:
    q, n = _reduced(x.within(-20, 89))
    half = (n * 0.5).rounded()
    first, second = power_of_two(half), power_of_two(n - half)
    return x.equals(0).choose(x, (q * first + (first - 1 / second)) * second)


def _log_parts(x: Real) -> tuple[Real, Real]:
    """log m and k, for x = m × 2ᵏ. With s = (m − 1) / (m + 1), log m is 2 atanh s."""
    m, k = decomposed(x)
    f = m - 1
    s = f / (f + 2)
    square = s * s
    return f - s * (f - square * polynomial(square, _ATANH_SERIES)), k


def log(x: Real) -> Real:
    fraction, k = _log_parts(x)
    return _unless_special(x, k * _LN2_HIGH + (fraction + k * (_LN2 - _LN2_HIGH)), -inf)


def log2(x: Real) -> Real:
    fraction, k = _log_parts(x)
    return _unless_special(x, k + fraction * _LOG2_E, -inf)


def log10(x: Real) -> Real:
    fraction, k = _log_parts(x)
    rest = fraction * math.log10(math.e) + k * (math.log10(2) - _LOG10_2_HIGH)
    return _unless_special(x, k * _LOG10_2_HIGH + rest, -inf)


def log1p(x: Real) -> Real:
    shifted = x + 1
    rough = log(shifted)
    mended = rough + (x - (shifted - 1)) / shifted
    return x.equals(0).choose(x, (abs(rough) < inf).choose(mended, rough))


def _power_of_positive(x: Real, y: Real) -> Real:
    """2^(yk + y log₂ m), with yk exact. Beyond |y| = 2³², every x but 1 overflows or underflows."""
    fraction, k = _log_parts(x)
    y = y.within(-(2.0**32), 2.0**32)
    high, low = (part * k for part in y.halves())
    rest = y * fraction
    n = (high + low + rest * _LOG2_E).within(-200, 200).rounded()
    whole = (high - n) + low
    r = whole * _LN2_HIGH + rest + whole * (_LN2 - _LN2_HIGH)
    return times_power_of_two(_expm1_near_zero(r.within(-0.5, 0.5)) + 1, n)


def pow(x: Real, y: Real) -> Real:
    size = abs(x)
    at_ends = (y > 0).choose(size, (y < 0).choose(1 / size, y))
    power = ((size > 0) & (size < inf)).choose(_power_of_positive(size, y), at_ends)
    # The commonest exponents, as the products that users compare them with.
    for exponent, product in ((1, size), (2, size * size), (3, size * size * size), (-1, 1 / size)):
        power = y.equals(exponent).choose(product, power)
    whole, even = (z.equals(z.call("floor", z)) for z in (y, y * 0.5))
    fractional = ((x < 0) & (x > -inf)).choose(nan, power)
    signed = whole.choose(even.choose(power, power.with_sign_of(x)), fractional)
    return (y.equals(0) | x.equals(1)).choose(1.0, signed)


def _half_exp(size: Real) -> Real:
    """exp(size) / 2, which is finite a little further than exp."""
    q, n = _reduced(size.within(0, 90))
    return times_power_of_two(q + 1, n - 1)


def sinh(x: Real) -> Real:
    size = abs(x)
    t = expm1(size)
    return (size < 20).choose((t + t / (t + 1)) * 0.5, _half_exp(size)).with_sign_of(x)


def cosh(x: Real) -> Real:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Real) -> Real:
    t = expm1(abs(x).within(0, 10) * 2)
    return (t / (t + 2)).with_sign_of(x)


def _area(size: Real, excess: Real) -> Real:
    """log(1 + excess), which for a large size is log(2 × size)."""
    large = size > 2.0**13
    area = log1p(large.choose(size - 1, excess))
    return large.choose(area + _LN2, area)


def asinh(x: Real) -> Real:
    size, square = abs(x), x * x
    return _area(size, size + square / (sqrt(square + 1) + 1)).with_sign_of(x)


def acosh(x: Real) -> Real:
    t = x - 1
    return (t < 0).choose(nan, _area(x, t + sqrt(t * (t + 2))))


def atanh(x: Real) -> Real:
    size = abs(x)
    return (log1p(size * 2 / (1 - size)) * 0.5).with_sign_of(x)


def erf_near_zero(x: Real) -> Real:
    """For sizes up to 1."""
    return x * polynomial(x * x, _ERF_SERIES)


def erf(x: Real) -> Real:
    size = abs(x).within(0, 4)
    far = 1 - exp(-(size * size)) * polynomial(1 / size - 0.625, _ERFCX_FIT)
    return (size < 1).choose(erf_near_zero(size), far).with_sign_of(x)
