"""MLX's products, elementwise functions and reductions."""

from functools import partial
from numbers import Number
from typing import Any

import mlx.core as mx

from ...._backend import Backend
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Steps, Translation, Translator, declared, for_ops
from ...._intercept.translators import AxisList, is_integral


def _matmul(b: Backend, x: Any, y: Any) -> Translation:
    return OpCall("matmul", (x, y)) if isinstance(y, mx.array) else None


def _in_place(translator: Translator) -> Translator:
    def translate(b: Backend, target: mx.array, other: Any) -> Translation:
        def assign(result: mx.array) -> mx.array:
            if result.shape != target.shape:
                return result  # assignment can't change a shape; the operator rebinds the name to this
            target[...] = result
            return target

        # The op gets a handle apart from the target's, which keeps the old value.
        call = translator(b, mx.array(target), other)
        return call._replace(to_framework=assign) if isinstance(call, OpCall) else None

    return translate


def _addmm(
    b: Backend, base: mx.array, x: mx.array, y: mx.array, alpha: float = 1.0, beta: float = 1.0
) -> Translation:
    if alpha == beta == 1 and shared.is_linear_layer(x, y, base):
        return OpCall("linear", (x, y.T, base))
    return Steps(lambda step: shared.add_product(step, base, step("matmul", x, y), beta, alpha))


def _einsum(b: Backend, subscripts: str, *operands: mx.array) -> Translation:
    return OpCall("einsum", (subscripts, operands))


def _tensordot(b: Backend, x: mx.array, y: mx.array, axes: Any = 2) -> Translation:
    return OpCall("tensordot", (x, y, axes))


def _inner(b: Backend, x: mx.array, y: mx.array) -> Translation:
    return _tensordot(b, x, y, ([-1], [-1])) if x.ndim and y.ndim else None


def _unary(op: str, b: Backend, x: mx.array) -> Translation:
    return OpCall(op, (x,))


def _power(b: Backend, base: Any, exponent: Any) -> Translation:
    known = all(isinstance(x, mx.array | Number) for x in (base, exponent))
    return OpCall("pow", (base, exponent)) if known else None


def _power_in_place(b: Backend, base: mx.array, exponent: Any) -> Translation:
    # MLX has rules, and errors, for an exponent that would change the target's dtype.
    same_dtype = (
        exponent.dtype == base.dtype if isinstance(exponent, mx.array) else type(exponent) in (int, float)
    )
    return _power(b, base, exponent) if same_dtype and not is_integral(base) else None


def _arctan2(b: Backend, y: Any, x: Any) -> Translation:
    return OpCall("atan2", (y, x))


def _floating(x: mx.array) -> mx.array:
    return x.astype(mx.float32) if is_integral(x) else x


def _reduction(
    op: str, b: Backend, x: mx.array, axis: AxisList = None, keepdims: bool = False
) -> Translation:
    if axis in ((), []):
        return None
    return shared.reduction(op, x if op in ("sum", "prod") else _floating(x), axis, keepdims)


def _spread(
    op: str,
    b: Backend,
    x: mx.array,
    axis: AxisList = None,
    keepdims: bool = False,
    ddof: int = 0,
    correction: Any = None,
) -> Translation:
    if axis in ((), []):
        return None
    return shared.spread(op, _floating(x), axis, ddof if correction is None else correction, keepdims)


def _cumsum(
    b: Backend,
    x: mx.array,
    axis: int | None = None,
    reverse: bool = False,
    inclusive: bool = True,
    dtype: Any = None,
) -> Translation:
    def along_last(array: mx.array) -> mx.array:
        last = array.reshape(-1) if axis is None else mx.moveaxis(array, axis, -1)
        return last[..., ::-1] if reverse else last

    def along_axis(sums: mx.array) -> mx.array:
        sums = sums[..., ::-1] if reverse else sums
        return sums if axis is None else mx.moveaxis(sums, -1, axis)

    if x.size == 0:
        return None
    terms = along_last(x if dtype is None else x.astype(dtype))
    if not inclusive:
        terms = mx.concatenate([mx.zeros_like(terms[..., :1]), terms[..., :-1]], axis=-1)
    return OpCall("cumulative_sum", (terms, -1, None, False), along_axis, along_last)


def _softmax(b: Backend, x: mx.array, axis: AxisList = None, precise: bool = False) -> Translation:
    axes = range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
    if len(axes) < 2:
        return OpCall("softmax", (x, axes[0])) if axes else None
    joined = sorted(each % x.ndim for each in axes)
    order = [each for each in range(x.ndim) if each not in joined] + joined

    def join(array: mx.array) -> mx.array:
        return array.transpose(order).flatten(x.ndim - len(joined))

    def split(weights: mx.array) -> mx.array:
        moved = weights.reshape([x.shape[each] for each in order])
        return moved.transpose([order.index(each) for each in range(x.ndim)])

    return OpCall("softmax", (join(x), -1), split, join)


def _numpy_name(op: str) -> str:
    return "arc" + op[1:] if op[0] == "a" else op


FUNCTIONS: dict[str, Translator] = {
    "matmul": _matmul,
    "addmm": _addmm,
    "einsum": _einsum,
    "tensordot": _tensordot,
    "inner": _inner,
    "softmax": _softmax,
    "cumsum": _cumsum,
    "rsqrt": shared.rsqrt,
    "power": _power,
    "arctan2": _arctan2,
    "erf": partial(_unary, declared("_erf")),
    **{_numpy_name(op): each for op, each in for_ops(_unary, *shared.ELEMENTARY_FUNCTIONS).items()},
    **for_ops(_reduction, "sum", "mean", "prod", "logsumexp"),
    **for_ops(_spread, "var", "std"),
}
OPERATORS: dict[str, Translator] = {
    "__matmul__": _matmul,
    "__imatmul__": _in_place(_matmul),
    "__pow__": _power,
    "__rpow__": lambda b, exponent, base: _power(b, base, exponent),
    "__ipow__": _in_place(_power_in_place),
}
