"""Paddle's products, elementwise functions and reductions."""

from functools import partial
from typing import Any

import paddle

from ...._backend import Backend
from ...._intercept import translators as shared
from ...._intercept.calls import Inexpressible, OpCall, Steps, Translation, Translator, declared, for_ops
from ...._intercept.translators import AxisList, is_integral


def _transposed_if(b: Backend, transpose: bool, x: Any) -> Any:
    return b.matrix_transpose(x) if transpose and x.ndim > 1 else x


def _matmul(
    b: Backend, x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False, name: Any = None
) -> Translation:
    return OpCall("matmul", (_transposed_if(b, transpose_x, x), _transposed_if(b, transpose_y, y)))


def _matmul_operator(b: Backend, x: Any, y: Any) -> Translation:
    return _matmul(b, x, y) if isinstance(x, paddle.Tensor) and isinstance(y, paddle.Tensor) else None


def _bmm(b: Backend, x: Any, y: Any, name: Any = None) -> Translation:
    return OpCall("bmm", (x, y))


def _dot(b: Backend, x: Any, y: Any, name: Any = None) -> Translation:
    # `vecdot` conjugates its first operand, and Paddle's `dot` doesn't.
    return OpCall("vecdot", (b.conj(x) if x.is_complex() else x, y, -1))


def _linear(b: Backend, x: Any, weight: Any, bias: Any, transposed: bool = False) -> Translation:
    if bias is None:
        return _matmul(b, x, weight, False, transposed)
    matrix = _transposed_if(b, transposed, weight)
    if shared.is_linear_layer(x, matrix, bias):
        rows = weight if transposed else paddle._C_ops.transpose(weight, [1, 0])
        return OpCall("linear", (x, rows, bias if bias.dtype == x.dtype else bias.astype(x.dtype)))

    def formula(step: Any) -> Any:
        product = step("matmul", x, matrix)
        return step("add", product, bias.astype(product.dtype))

    return Steps(formula)


def _addmm(b: Backend, base: Any, x: Any, y: Any, beta: float, alpha: float) -> Translation:
    return Steps(lambda step: shared.add_product(step, base, step("matmul", x, y), beta, alpha))


def _einsum(b: Backend, operands: list[Any], equation: str) -> Translation:
    return OpCall("einsum", (equation, tuple(operands)), lambda out: (out, None, None), lambda outs: outs[0])


def _unary(op: str, b: Backend, x: Any, name: Any = None) -> Translation:
    return OpCall(op, (x,))


def _rsqrt(b: Backend, x: Any, name: Any = None) -> Translation:
    return shared.rsqrt(b, x)


def _gelu(b: Backend, x: Any, approximate: bool | str = False, name: Any = None) -> Translation:
    return OpCall("gelu", (x, approximate in (True, "tanh")))


def _pow(b: Backend, x: Any, y: Any) -> Translation:
    # Paddle promotes an integer tensor in a way that the library doesn't.
    floating = [not is_integral(each) for each in (x, y) if isinstance(each, paddle.Tensor)]
    known = all(isinstance(each, int | float | paddle.Tensor) for each in (x, y))
    return OpCall("pow", (x, y)) if known and floating[0] else None


def _atan2(b: Backend, y: Any, x: Any) -> Translation:
    return None if is_integral(y) or is_integral(x) else OpCall("atan2", (y, x))


def _reduction(
    op: str, b: Backend, x: Any, axis: Any = None, keepdim: bool = False, name: Any = None
) -> Translation:
    if op not in ("sum", "prod") and is_integral(x):
        return None
    return shared.reduction(op, x, axis.tolist() if isinstance(axis, paddle.Tensor) else axis, keepdim)


def _sum(b: Backend, x: Any, axis: AxisList = None, *args: Any, **kwargs: Any) -> Translation:
    # Paddle's order is (dtype, keepdim); it takes torch's (keepdim, dtype) as well.
    order = ("keepdim", "dtype") if args and isinstance(args[0], bool) else ("dtype", "keepdim")
    kwargs.update(zip(order, args, strict=False))
    dtype = kwargs.get("dtype")
    cast = x if dtype in (None, paddle.base.core.DataType.UNDEFINED) else x.astype(dtype)
    return _reduction("sum", b, cast, axis, kwargs.get("keepdim", False))


def _prod(b: Backend, x: Any, axis: AxisList, keepdim: bool, every_axis: bool) -> Translation:
    return _reduction("prod", b, x, None if every_axis else axis, keepdim)


def _spread(
    op: str, b: Backend, x: Any, axis: AxisList, keepdim: bool, unbiased: Any, correction: float
) -> Translation:
    return shared.spread(op, x, axis, correction, keepdim)


def _cumsum(b: Backend, x: Any, axis: Any, flatten: bool, exclusive: bool, reverse: bool) -> Translation:
    if exclusive or reverse:
        what = "an exclusive or reversed cumsum; flip or shift first"
        return None if is_integral(x) else Inexpressible(what)
    return shared.cumulative_sum(x.flatten(), 0) if flatten else shared.cumulative_sum(x, int(axis))


def _softmax(op: str, b: Backend, x: Any, axis: int) -> Translation:
    return OpCall(op, (x, axis)) if x.ndim else None


FUNCTIONS: dict[str, Translator] = {
    "matmul": _matmul,
    "bmm": _bmm,
    "mv": _matmul,
    "dot": _dot,
    "einsum": _einsum,
    "linear": _linear,
    "linear_v2": _linear,
    "addmm": _addmm,
    "baddbmm": _addmm,
    "sum": _sum,
    "prod": _prod,
    "cumsum": _cumsum,
    "gelu": _gelu,
    "rsqrt": _rsqrt,
    "pow": _pow,
    "elementwise_pow": _pow,
    "atan2": _atan2,
    "erf": partial(_unary, declared("_erf")),
    "swish": partial(_unary, declared("silu")),
    **for_ops(_unary, *shared.ELEMENTARY_FUNCTIONS, "silu"),
    **for_ops(_reduction, "mean", "logsumexp"),
    **for_ops(_spread, "var", "std"),
    **for_ops(_softmax, "softmax", "log_softmax"),
}
OPERATORS: dict[str, Translator] = {
    "__matmul__": _matmul_operator,
    "__rmatmul__": lambda b, y, x: _matmul_operator(b, x, y),
    "__pow__": _pow,
    "__rpow__": lambda b, y, x: _pow(b, x, y),
}
