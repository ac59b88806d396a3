"""Roots, exponentials, logarithms and trigonometry."""

import numpy as np
from numpy import cos, cosh, exp, hypot, log, sin, sinh, sqrt
from scipy import special

from .._model.dtypes import REALS, Array
from .._model.fills import between, nonzero
from .shared.common import NAN
from .shared.elementwise import PAIR, floating
from .shared.reasons import ANY_ZERO

UNIT, POSITIVE = (between(-0.9, 0.9),), (between(0.2, 4),)


def _log1p(x: Array) -> Array:
    """NumPy's complex log1p rounds 1 + x first."""
    if x.dtype.kind != "c":
        return np.log1p(x)
    near_zero = np.log1p(x.real * (2 + x.real) + x.imag**2) / 2 + 1j * np.arctan2(x.imag, 1 + x.real)
    # Less -1, since adding 1 + 0j would lose the sign of an imaginary zero, and so the side of the cut.
    return np.where(abs(x) < 0.5, near_zero, log(x - complex(-1, 0)))


def _atan2_slopes(y: Array, x: Array) -> tuple[Array, Array]:
    radius = hypot(x, y)
    return np.where((y == 0) & (x < 0), NAN, x / radius / radius), -y / radius / radius


OPS = [
    floating("sqrt", sqrt, lambda x: 0.5 / sqrt(x), POSITIVE),
    floating("exp", exp, exp, scale="conditioned"),
    floating("expm1", np.expm1, exp, scale="conditioned", slope_cancellation=lambda x: 1),
    floating("log", log, lambda x: 1 / x, POSITIVE),
    floating("log1p", _log1p, lambda x: 1 / (1 + x), (between(-0.8, 4),)),
    floating("log2", np.log2, lambda x: 1 / x / log(2), POSITIVE),
    floating("log10", np.log10, lambda x: 1 / x / log(10), POSITIVE),
    floating(
        "logaddexp",
        np.logaddexp,
        lambda x, y: (special.expit(x - y), special.expit(y - x)),
        PAIR,
        dtypes=REALS,
        scale="conditioned",
        cancellation=lambda x, y: np.log1p(exp(-abs(x * 1.0 - y))),
        without=ANY_ZERO,
    ),
    floating("sin", sin, cos),
    floating("cos", cos, lambda x: -sin(x)),
    floating(
        "tan",
        np.tan,
        lambda x: 1 / cos(x) ** 2,
        (between(-1.3, 1.3),),
        # Far from the real axis it is i tanh, and the 1 of 1 + y² cancels.
        slope_cancellation=lambda x: 1.0 * (abs(np.imag(x)) > 1),
    ),
    floating("asin", np.arcsin, lambda x: 1 / sqrt((1 - x) * (1 + x)), UNIT),
    floating("acos", np.arccos, lambda x: -1 / sqrt((1 - x) * (1 + x)), UNIT),
    floating("atan", np.arctan, lambda x: 1 / (1 + x * x), UNIT),
    floating("atan2", np.arctan2, _atan2_slopes, (nonzero, nonzero), dtypes=REALS),
    floating("sinh", sinh, cosh, scale="conditioned"),
    floating("cosh", cosh, sinh, scale="conditioned"),
    floating("tanh", np.tanh, lambda x: 1 / cosh(x) ** 2, UNIT, slope_cancellation=lambda x: 1),
    floating(
        "asinh", np.arcsinh, lambda x: 1 / (sqrt(1 + x * x) if x.dtype.kind == "c" else hypot(1, x)), UNIT
    ),
    floating("acosh", np.arccosh, lambda x: 1 / sqrt(x - 1) / sqrt(x + 1), (between(1.2, 5),)),
    floating("atanh", np.arctanh, lambda x: 1 / ((1 - x) * (1 + x)), UNIT),
]
