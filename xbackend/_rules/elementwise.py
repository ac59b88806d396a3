"""Gradients of the elementwise ops. For complex ones, the cotangent takes the conjugate of the derivative."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._core.op import Kernel, Tensor
from .._ops.elementwise import is_complex
from .._ops.nn import gelu_gate
from .._transforms.gradient_rule import RULES, rule

if TYPE_CHECKING:
    from .._backend import Backend


def _root_of_one_less_square(b: Backend, x: Tensor) -> Tensor:
    # Two roots, so that the branch cuts are the function's own and nothing cancels near ±1.
    return b.multiply(b.sqrt(b.subtract(1, x)), b.sqrt(b.add(x, 1)))


def _root_of_one_plus_square(b: Backend, x: Tensor) -> Tensor:
    return _root_of_one_less_square(b, b.multiply(x, 1j)) if is_complex(b, x) else b.hypot(x, 1)


def _sigmoid_slope(b: Backend, x: Tensor) -> Tensor:
    return b.multiply(b.sigmoid(x), b.sigmoid(b.negative(x)))


def _tanh_slope(b: Backend, x: Tensor) -> Tensor:
    # 1 − tanh² would cancel to 0 long before the derivative underflows.
    if not is_complex(b, x):
        return b.multiply(_sigmoid_slope(b, b.multiply(x, 2)), 4)
    decay = b.exp(b.where(b.less(b.real(x), 0), x, b.negative(x)))
    return b.square(b.divide(b.multiply(decay, 2), b.add(b.square(decay), 1)))


# Each function's derivative, from its argument x and its value y.
_SLOPES: dict[str, Callable[[Backend, Tensor, Tensor], Tensor]] = {
    "square": lambda b, x, y: b.multiply(x, 2),
    "reciprocal": lambda b, x, y: b.negative(b.square(y)),
    "exp": lambda b, x, y: y,
    "expm1": lambda b, x, y: b.exp(x),
    "sin": lambda b, x, y: b.cos(x),
    "cos": lambda b, x, y: b.negative(b.sin(x)),
    "tan": lambda b, x, y: _tanh_slope(b, b.multiply(x, 1j)) if is_complex(b, x) else b.add(b.square(y), 1),
    "atan": lambda b, x, y: b.square(b.reciprocal(_root_of_one_plus_square(b, x))),
    "sinh": lambda b, x, y: b.cosh(x),
    "cosh": lambda b, x, y: b.sinh(x),
    "tanh": lambda b, x, y: _tanh_slope(b, x),
    "atanh": lambda b, x, y: b.divide(b.reciprocal(b.subtract(1, x)), b.add(x, 1)),
    "_erf": lambda b, x, y: b.multiply(b.exp(b.negative(b.square(x))), 2 / math.sqrt(math.pi)),
    "sigmoid": lambda b, x, y: _sigmoid_slope(b, x),
    "silu": lambda b, x, y: b.add(b.sigmoid(x), b.multiply(x, _sigmoid_slope(b, x))),
}
# The reciprocals of others' derivatives.
_INVERSE_SLOPES: dict[str, Callable[[Backend, Tensor, Tensor], Tensor]] = {
    "sqrt": lambda b, x, y: b.multiply(y, 2),
    "log": lambda b, x, y: x,
    "log1p": lambda b, x, y: b.add(x, 1),
    "asin": lambda b, x, y: _root_of_one_less_square(b, x),
    "acos": lambda b, x, y: b.negative(_root_of_one_less_square(b, x)),
    "asinh": lambda b, x, y: _root_of_one_plus_square(b, x),
    "acosh": lambda b, x, y: b.multiply(b.sqrt(b.subtract(x, 1)), b.sqrt(b.add(x, 1))),
}


def _chain(apply: str, slope: Kernel) -> Kernel:
    return lambda b, g, y, x: getattr(b, apply)(g, b.conj(slope(b, x, y)))


RULES.update({name: _chain("multiply", slope) for name, slope in _SLOPES.items()})
RULES.update({name: _chain("divide", slope) for name, slope in _INVERSE_SLOPES.items()})
RULES.update(dict.fromkeys(("floor", "ceil", "trunc", "round"), lambda b, g, y, x: None))
RULES.update(dict.fromkeys(("floor_divide", "nextafter"), lambda b, g, y, x1, x2: (None, None)))
RULES.update(
    log2=lambda b, g, y, x: b.divide(b.multiply(g, math.log2(math.e)), b.conj(x)),
    log10=lambda b, g, y, x: b.divide(b.multiply(g, math.log10(math.e)), b.conj(x)),
    negative=lambda b, g, y, x: b.negative(g),
    positive=lambda b, g, y, x: g,
    conj=lambda b, g, y, x: b.conj(g),
    real=lambda b, g, y, x: b._complex(g, 0),
    imag=lambda b, g, y, x: b._complex(0, g),
    _complex=lambda b, g, y, x1, x2: (b.real(g), b.imag(g)),
    abs=lambda b, g, y, x: b.multiply(g, b.sign(x)),
    relu=lambda b, g, y, x: b.where(b.greater(x, 0), g, 0),
    add=lambda b, g, y, x1, x2: (g, g),
    subtract=lambda b, g, y, x1, x2: (g, b.negative(g)),
    multiply=lambda b, g, y, x1, x2: (b.multiply(g, b.conj(x2)), b.multiply(g, b.conj(x1))),
    copysign=lambda b, g, y, x1, x2: (b.multiply(g, b.multiply(b.sign(x1), b.sign(y))), None),
)


@rule("divide")
def _divide(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    top = b.divide(g, b.conj(x2))
    return top, b.negative(b.multiply(top, b.conj(y)))


@rule("remainder")
def _remainder(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    times = b.floor_divide(b.stop_gradient(x1), b.stop_gradient(x2))
    return g, b.negative(b.multiply(g, times))


@rule("pow")
def _pow(b: Backend, g: Tensor, y: Tensor, base: Tensor, exponent: Tensor) -> tuple[Tensor, Tensor]:
    # At a zero base, x⁰ is constant in x and 0ᵉ is constant in e; the formulas would give 0 × inf.
    zero = b.equal(base, 0)
    lowered = b.where(b.logical_and(zero, b.equal(exponent, 0)), 0, b.subtract(exponent, 1))
    by_base = b.multiply(exponent, b.pow(base, lowered))
    by_exponent = b.multiply(y, b.log(b.where(zero, 1, base)))
    return b.multiply(g, b.conj(by_base)), b.multiply(g, b.conj(by_exponent))


@rule("sign")
def _sign(b: Backend, g: Tensor, y: Tensor, x: Tensor) -> Tensor | None:
    if not is_complex(b, x):
        return None
    turn = b.divide(b.imag(b.multiply(g, b.conj(y))), b.where(b.equal(x, 0), 1, b.abs(x)))
    return b.multiply(y, b._complex(0, turn))


def _share_at_ties(b: Backend, g: Tensor, wins: Tensor, loses: Tensor) -> tuple[Tensor, Tensor]:
    half = b.multiply(g, 0.5)
    return b.where(wins, g, b.where(loses, 0, half)), b.where(loses, g, b.where(wins, 0, half))


RULES["maximum"] = lambda b, g, y, x1, x2: _share_at_ties(b, g, b.greater(x1, x2), b.less(x1, x2))
RULES["minimum"] = lambda b, g, y, x1, x2: _share_at_ties(b, g, b.less(x1, x2), b.greater(x1, x2))


@rule("hypot")
def _hypot(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    length = b.where(b.equal(y, 0), 1, y)
    return b.multiply(g, b.divide(x1, length)), b.multiply(g, b.divide(x2, length))


@rule("atan2")
def _atan2(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    length = b.hypot(x1, x2)
    length = b.where(b.equal(length, 0), 1, length)
    by_x1, by_x2 = (b.divide(b.divide(side, length), length) for side in (x2, b.negative(x1)))
    return b.multiply(g, by_x1), b.multiply(g, by_x2)


@rule("logaddexp")
def _logaddexp(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    gap = b.where(b.logical_and(b.equal(x1, x2), b.isinf(x1)), 0, b.subtract(x1, x2))
    return b.multiply(g, b.sigmoid(gap)), b.multiply(g, b.sigmoid(b.negative(gap)))


@rule("gelu")
def _gelu(b: Backend, g: Tensor, y: Tensor, x: Tensor, approximate: bool) -> Tensor:
    # Beyond ±40 the derivative is 0 or 1, and the powers of x could overflow.
    x = b.clip(x, -40, 40)
    square = b.square(x)
    if approximate:
        gain = math.sqrt(8 / math.pi)
        inner = b.multiply(x, b.add(b.multiply(square, 0.044715 * gain), gain))
        density = b.multiply(_sigmoid_slope(b, inner), b.add(b.multiply(square, 3 * 0.044715 * gain), gain))
    else:
        density = b.multiply(b.exp(b.multiply(square, -0.5)), 1 / math.sqrt(2 * math.pi))
    return b.multiply(g, b.add(gelu_gate(b, x, approximate), b.multiply(x, density)))
