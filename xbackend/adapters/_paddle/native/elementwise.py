"""Paddle's elementwise ops."""

import operator
from typing import Any

import paddle

from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table


def _clip(x: Tensor, low: Any, high: Any) -> Tensor:
    if any(getattr(bound, "ndim", 0) for bound in (low, high)):
        raise Unsupported("Paddle's bounds are single numbers")
    return paddle.clip(x, low, high)


def _ieee_divide(x1: Tensor, x2: Tensor) -> Tensor:
    """Operands of one shape go to MKL, which is within an ulp. Others get a correctly rounded quotient."""
    if x1.shape != x2.shape or 0 in x1.shape:
        return x1 / x2
    return (x1.reshape([1, -1]) / x2.reshape([-1])).reshape(x1.shape)


def _or_operator(function: Kernel, symbol: Kernel) -> Kernel:
    """The function keeps the dtype of its first operand. Beside a float, it is the operator that promotes."""
    return lambda x1, x2: symbol(x1, x2) if isinstance(x2, float) else function(x1, x2)


ELEMENTWISE = kernel_table(
    {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "_ieee_divide": _ieee_divide,
        "floor_divide": paddle.floor_divide,
        "remainder": _or_operator(paddle.remainder, operator.mod),
        "pow": _or_operator(paddle.pow, operator.pow),
        "maximum": paddle.maximum,
        "minimum": paddle.minimum,
        "copysign": paddle.copysign,
        "nextafter": paddle.nextafter,
        "hypot": paddle.hypot,
        "negative": paddle.neg,
        "positive": paddle.positive,
        "abs": paddle.abs,
        "square": paddle.square,
        "reciprocal": paddle.reciprocal,
        "floor": paddle.floor,
        "ceil": paddle.ceil,
        "trunc": paddle.trunc,
        "round": paddle.round,
        "real": paddle.real,
        "imag": paddle.imag,
        "conj": paddle.conj,
        "sqrt": paddle.sqrt,
        "exp": paddle.exp,
        "expm1": paddle.expm1,
        "log": paddle.log,
        "log1p": paddle.log1p,
        "log2": paddle.log2,
        "log10": paddle.log10,
        "sin": paddle.sin,
        "cos": paddle.cos,
        "tan": paddle.tan,
        "asin": paddle.asin,
        "acos": paddle.acos,
        "atan": paddle.atan,
        "sinh": paddle.sinh,
        "cosh": paddle.cosh,
        "tanh": paddle.tanh,
        "asinh": paddle.asinh,
        "acosh": paddle.acosh,
        "atanh": paddle.atanh,
        "atan2": paddle.atan2,
        "logaddexp": paddle.logaddexp,
        "not_equal": paddle.not_equal,
        "less": paddle.less_than,
        "less_equal": paddle.less_equal,
        "greater": paddle.greater_than,
        "greater_equal": paddle.greater_equal,
        "isnan": paddle.isnan,
        "isinf": paddle.isinf,
        "isfinite": paddle.isfinite,
        "signbit": paddle.signbit,
        "logical_not": paddle.logical_not,
        "logical_and": paddle.logical_and,
        "logical_or": paddle.logical_or,
        "logical_xor": paddle.logical_xor,
        "bitwise_and": paddle.bitwise_and,
        "bitwise_or": paddle.bitwise_or,
        "bitwise_xor": paddle.bitwise_xor,
        "bitwise_left_shift": paddle.bitwise_left_shift,
        "bitwise_right_shift": paddle.bitwise_right_shift,
        "equal": _or_operator(paddle.equal, operator.eq),
        "sign": lambda x: paddle.sgn(x) if x.is_complex() else paddle.sign(x),
        "bitwise_invert": paddle.bitwise_not,
        "clip": _clip,
        "_complex": paddle.complex,
        "_erf": paddle.erf,
    }
)
