"""Exponentials, logarithms, trigonometry and activations."""

from typing import Any

import numpy as np
from numpy import cos, cosh, exp, hypot, log, sin, sinh, sqrt
from scipy import special

from .._model.dtypes import FLOATS, REALS, Array
from .._model.fills import between, distinct, nonzero, normal, scaled
from .._model.inputs import Input, given
from .._model.op import sample
from .elementwise import NAN, ORDERED, PAIR, POSITIVE, UNIT, exact, floating, kink, step


def _log1p(x: Array) -> Array:
    """NumPy's complex log1p rounds 1 + x first."""
    if x.dtype.kind != "c":
        return np.log1p(x)
    near_zero = np.log1p(x.real * (2 + x.real) + x.imag**2) / 2 + 1j * np.arctan2(x.imag, 1 + x.real)
    return np.where(abs(x) < 0.5, near_zero, log(1 + x))


def _atan2_slopes(y: Array, x: Array) -> tuple[Array, Array]:
    radius = hypot(x, y)
    return np.where((y == 0) & (x < 0), NAN, x / radius / radius), -y / radius / radius


def _gelu(x: Array, approximate: bool = False) -> Array:
    return x * (
        special.expit(2 * sqrt(2 / np.pi) * (x + 0.044715 * x**3)) if approximate else special.ndtr(x)
    )


def _gelu_slope(x: Array, approximate: bool = False) -> Array:
    if not approximate:
        return special.ndtr(x) + x * exp(-(x**2) / 2) / sqrt(2 * np.pi)
    inner = 2 * sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    return special.expit(inner) + x * _sigmoid_slope(inner) * 2 * sqrt(2 / np.pi) * (1 + 3 * 0.044715 * x**2)


def _sigmoid_slope(x: Array) -> Array:
    return special.expit(x) * special.expit(-x)


def _infinite(x: Array, **_: Any) -> Array:
    return np.isinf(x)


ACTIVATION: dict[str, Any] = {
    "dtypes": FLOATS,
    "scale": "conditioned",
    "without": ("signed-zeros",),
}

OPS = [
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
        without=("signed-zeros",),
    ),
    floating("sin", sin, cos),
    floating("cos", cos, lambda x: -sin(x)),
    floating("tan", np.tan, lambda x: 1 / cos(x) ** 2, (between(-1.3, 1.3),)),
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
    floating(
        "hypot",
        hypot,
        lambda x, y: (x / hypot(x, y), y / hypot(x, y)),
        (nonzero, nonzero),
        kink([0.0], [0.0]),
        dtypes=REALS,
    ),
    exact(
        "relu",
        lambda x: np.maximum(x, 0),
        lambda x: step(x > 0, x == 0),
        (distinct,),
        kink([0.0, -0.0, 1.5]),
        **ORDERED,
    ),
    floating("sigmoid", special.expit, _sigmoid_slope, slope_cancellation=special.expit, **ACTIVATION),
    floating(
        "silu",
        lambda x: x * special.expit(x),
        lambda x: special.expit(x) + x * _sigmoid_slope(x),
        unspecified=_infinite,
        slope_cancellation=lambda x: special.expit(x) * np.clip(abs(x), 1, 40),
        underflow_gain=lambda x: np.fmin(1 + abs(x), 800),
        **ACTIVATION,
    ),
    # torch's formula, x/2 + x erf/2, has two terms of size x/2 that cancel in the left tail.
    floating(
        "gelu",
        _gelu,
        _gelu_slope,
        more={
            "approximate": sample(Input("bmn", scaled(normal, 2)), approximate=True).only(*FLOATS),
            "approximate-large": sample(given([-300, -40, -9, 0, 9, 40, 300.0]), approximate=True).only(
                *FLOATS
            ),
        },
        cancellation=lambda x, **_: x,
        slope_cancellation=lambda x, **_: np.clip(abs(x), 1, 8),
        unspecified=_infinite,
        **ACTIVATION,
    ),
]
