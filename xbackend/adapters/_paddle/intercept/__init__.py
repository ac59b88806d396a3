"""Reroute Paddle's own functions to `+invariant`.

Its Python functions, methods and layers all end in `paddle._C_ops`, so that is where most patches go.
The newer ones pass their arguments on as the user wrote them, hence the aliases.
"""

import functools
from collections.abc import Iterator
from typing import Any

import paddle

import xbackend as xb

from ...._intercept import handlers as shared
from ...._intercept.handlers import Axes, invariant, is_exact
from ...._intercept.patching import Handler, Patches

# Its tables must bind the functions before any is patched.
from ..backend import ADAPTER  # noqa: F401

_ALIASES = {"input": "x", "other": "y", "mat2": "y", "tensor": "y", "dim": "axis"}


def _eager(handler: Handler) -> Handler:
    """Take torch's argument names, `name=` and `out=`, and leave static graphs alone."""

    def call(*args: Any, name: Any = None, out: Any = None, **kwargs: Any) -> Any:
        if not paddle.in_dynamic_mode():
            return NotImplemented
        if paddle.base.core._get_amp_attrs()._amp_level != paddle.base.core.AmpLevel.O0:
            # It would round the operands of the exact sums inside our ops.
            raise xb.Unsupported("batch-invariant mode doesn't work under auto_cast; cast the model instead")
        result = handler(*args, **{_ALIASES.get(key, key): value for key, value in kwargs.items()})
        if out is None or result is NotImplemented:
            return result
        paddle.assign(result, out)
        return out

    return call


def _matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False, name: Any = None) -> Any:
    b = invariant(x)
    x = b.matrix_transpose(x) if transpose_x and x.ndim > 1 else x
    return b.matmul(x, b.matrix_transpose(y) if transpose_y and y.ndim > 1 else y)


def _matmul_operator(x: Any, y: Any) -> Any:
    return _matmul(x, y) if isinstance(x, paddle.Tensor) and isinstance(y, paddle.Tensor) else NotImplemented


def _bmm(x: Any, y: Any, name: Any = None) -> Any:
    return invariant(x).bmm(x, y)


def _dot(x: Any, y: Any, name: Any = None) -> Any:
    return NotImplemented if is_exact(x) else shared.reduce("sum", invariant(x).multiply(x, y), -1, False)


def _linear(x: Any, weight: Any, bias: Any, transposed: bool = False) -> Any:
    product = _matmul(x, weight, False, transposed)
    return product if bias is None else invariant(x).add(product, bias.astype(product.dtype))


def _addmm(base: Any, x: Any, y: Any, beta: float, alpha: float) -> Any:
    return shared.add_product(base, shared.matmul(x, y), beta, alpha)


def _einsum(operands: list[Any], equation: str) -> Any:
    return invariant(operands[0]).einsum(equation, *operands), None, None


def _conv2d(
    x: Any, weight: Any, stride: Any, padding: Any, algorithm: str, dilation: Any, groups: int, layout: str
) -> Any:
    b = invariant(x)
    x = x if layout == "NCHW" else b.permute_dims(x, (0, 3, 1, 2))
    if algorithm == "SAME":
        dilation = (1, 1)
        sizes = zip(x.shape[2:], weight.shape[2:], stride, strict=True)
        totals = [max((-(-size // step) - 1) * step + kernel - size, 0) for size, kernel, step in sizes]
        padding = [side for total in totals for side in (total // 2, total - total // 2)]
    if algorithm == "VALID":
        padding = (0, 0)
    if len(padding) == 4:  # top, bottom, left, right
        wide = paddle.nn.functional.pad(
            x.astype("float32") if x.element_size() == 2 else x, [0] * 4 + padding
        )
        x, padding = wide.astype(x.dtype), (0, 0)
    out = b.conv2d(x, weight, None, tuple(stride), tuple(padding), tuple(dilation), groups)
    return out if layout == "NCHW" else b.permute_dims(out, (0, 2, 3, 1))


def _depthwise_conv2d(*args: Any) -> Any:
    *leading, groups, dilation, layout = args
    return _conv2d(*leading, dilation, groups, layout)  # type: ignore[call-arg]


def _unary(op: str, x: Any, name: Any = None) -> Any:
    return getattr(invariant(x), op)(x)


def _rsqrt(x: Any, name: Any = None) -> Any:
    return shared.rsqrt(x)


def _gelu(x: Any, approximate: bool | str = False, name: Any = None) -> Any:
    return invariant(x).gelu(x, approximate=approximate in (True, "tanh"))


def _pow(x: Any, y: Any) -> Any:
    usable = isinstance(y, int | float | paddle.Tensor) and not is_exact(x)
    return shared.power(invariant(x), x, y) if usable else NotImplemented


def _reduction(op: str, x: Any, axis: Any = None, keepdim: bool = False, name: Any = None) -> Any:
    if is_exact(x):
        return NotImplemented
    return shared.reduce(op, x, axis.tolist() if isinstance(axis, paddle.Tensor) else axis, keepdim)


def _sum(x: Any, axis: Axes = None, *args: Any, **kwargs: Any) -> Any:
    # Paddle's order is (dtype, keepdim); it takes torch's (keepdim, dtype) as well.
    order = ("keepdim", "dtype") if args and isinstance(args[0], bool) else ("dtype", "keepdim")
    kwargs.update(zip(order, args, strict=False))
    dtype = kwargs.get("dtype")
    cast = x if dtype in (None, paddle.base.core.DataType.UNDEFINED) else x.astype(dtype)
    return _reduction("sum", cast, axis, kwargs.get("keepdim", False))


def _prod(x: Any, axis: Axes, keepdim: bool, every_axis: bool) -> Any:
    return _reduction("prod", x, None if every_axis else axis, keepdim)


def _var(x: Any, axis: Axes, keepdim: bool, unbiased: Any, correction: float) -> Any:
    return shared.reduce("var", x, axis, keepdim, correction=correction)


def _cumsum(x: Any, axis: Any, flatten: bool, exclusive: bool, reverse: bool) -> Any:
    if is_exact(x):
        return NotImplemented
    if exclusive or reverse:
        raise xb.Unsupported("batch-invariant cumsum is neither exclusive nor reversed; flip or shift first")
    return shared.cumulative_sum(x.flatten(), 0) if flatten else shared.cumulative_sum(x, int(axis))


def _softmax(op: str, x: Any, axis: int) -> Any:
    return getattr(invariant(x), op)(x, axis=axis) if x.ndim else NotImplemented


def _layer_norm(x: Any, weight: Any, bias: Any, eps: float, first_axis: int) -> Any:
    return shared.norm("layer_norm", x, x.ndim - first_axis, weight, bias, eps=eps)


def _rms_norm(x: Any, weight: Any, shape: Any, eps: float, *fused: Any) -> Any:
    if fused:  # before Paddle 3.3, the name of a kernel for GPUs that also adds and quantizes
        return NotImplemented
    b, axes = invariant(x), list(range(-len(shape), 0))
    mean_square = shared.reduce("mean", b.square(b.astype(x, "float32")), axes, False)
    return shared.norm("rms_norm", x, len(axes), weight, eps=eps), shared.rsqrt(b.add(mean_square, eps))


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: Any = None,
    scale: float | None = None,
    enable_gqa: bool = True,
) -> Any:
    if dropout_p and training:  # random, so there is nothing to keep the same
        return NotImplemented
    b = invariant(query)
    q, k, v = (b.permute_dims(x if x.ndim == 4 else x[None], (0, 2, 1, 3)) for x in (query, key, value))
    out = b.permute_dims(shared.attention_top_left(q, k, v, attn_mask, is_causal, scale), (0, 2, 1, 3))
    return out if query.ndim == 4 else out[0]


def _targets() -> Iterator[tuple[Any, str, Handler]]:
    kernels: dict[str, Handler] = {
        **{"matmul": _matmul, "bmm": _bmm, "mv": _matmul, "dot": _dot, "einsum": _einsum},
        **{"linear": _linear, "linear_v2": _linear, "addmm": _addmm, "baddbmm": _addmm},
        **{"conv2d": _conv2d, "depthwise_conv2d": _depthwise_conv2d},
        **{"sum": _sum, "prod": _prod, "var": _var, "cumsum": _cumsum},
        **{"layer_norm": _layer_norm, "rms_norm": _rms_norm},
        **{"gelu": _gelu, "rsqrt": _rsqrt, "pow": _pow, "elementwise_pow": _pow},
        "erf": functools.partial(_unary, "_erf"),
        "swish": functools.partial(_unary, "silu"),
        **{op: functools.partial(_unary, op) for op in (*shared.TRANSCENDENTAL, "silu")},
        **{op: functools.partial(_reduction, op) for op in ("mean", "logsumexp")},
        **{op: functools.partial(_softmax, op) for op in ("softmax", "log_softmax")},
    }
    operators: dict[str, Handler] = {
        "__matmul__": _matmul_operator,
        "__rmatmul__": lambda y, x: _matmul_operator(x, y),
        "__pow__": _pow,
    }
    layers: dict[str, Handler] = {"scaled_dot_product_attention": _attention}
    for owner, handlers in (
        (paddle._C_ops, kernels),
        (paddle.Tensor, operators),
        (paddle.nn.functional, layers),
    ):
        for name, handler in handlers.items():
            yield owner, name, _eager(handler)


switched = Patches(_targets).switched
