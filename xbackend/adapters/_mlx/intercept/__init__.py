"""Reroute MLX's own functions to `+invariant`, by patching `mlx.core`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import mlx.core as mx

import xbackend as xb

from ...._intercept import handlers as shared
from ...._intercept.handlers import Axes, invariant, is_exact
from ...._intercept.patching import Handler, Patches, SharedChange

# Its tables must bind the functions before any is patched.
from ..backend import ADAPTER  # noqa: F401


def _on_stream(handler: Handler) -> Handler:
    """Honour `stream=`, which every MLX function takes. A number in place of the array isn't batched."""

    def call(*args: Any, stream: Any = None, **kwargs: Any) -> Any:
        if not any(isinstance(value, mx.array) for value in (*args, *kwargs.values())):
            return NotImplemented
        if stream is None:
            return handler(*args, **kwargs)
        with mx.stream(stream):
            return handler(*args, **kwargs)

    return call


def _matmul_operator(a: mx.array, b: Any) -> Any:
    return shared.matmul(a, b) if isinstance(b, mx.array) else NotImplemented


def _matmul_in_place(a: mx.array, b: mx.array) -> mx.array:
    product = shared.matmul(a, b)
    if product.shape != a.shape:
        return product  # assignment can't change a shape; `@=` rebinds the name to this
    a[...] = product
    return a


def _addmm(c: mx.array, a: mx.array, b: mx.array, alpha: float = 1.0, beta: float = 1.0) -> Any:
    return shared.add_product(c, shared.matmul(a, b), beta, alpha)


def _einsum(subscripts: str, *operands: mx.array) -> Any:
    return invariant(operands[0]).einsum(subscripts, *operands)


def _tensordot(a: mx.array, b: mx.array, axes: Any = 2) -> Any:
    return invariant(a).tensordot(a, b, axes=axes)


def _inner(a: mx.array, b: mx.array) -> Any:
    return _tensordot(a, b, ([-1], [-1])) if a.ndim and b.ndim else NotImplemented


def _unary(op: str, a: mx.array) -> Any:
    return getattr(invariant(a), op)(a)


def _power(a: Any, b: Any) -> Any:
    arrays = [x for x in (a, b) if isinstance(x, mx.array)]
    if all(is_exact(x) if isinstance(x, mx.array) else isinstance(x, int) for x in (a, b)):
        return NotImplemented
    return shared.power(invariant(arrays[0]), a, b)


def _reduction(op: str, a: mx.array, axis: Axes = None, keepdims: bool = False, **options: Any) -> Any:
    if axis in ((), []) or (is_exact(a) and op in ("sum", "prod")):
        return NotImplemented
    return shared.reduce(op, a.astype(mx.float32) if is_exact(a) else a, axis, keepdims, **options)


def _spread(
    op: str, a: mx.array, axis: Axes = None, keepdims: bool = False, ddof: int = 0, correction: Any = None
) -> Any:
    return _reduction(op, a, axis, keepdims, correction=ddof if correction is None else correction)


def _cumsum(
    a: mx.array, axis: int | None = None, reverse: bool = False, inclusive: bool = True, dtype: Any = None
) -> Any:
    a = a if dtype is None else a.astype(dtype)
    if is_exact(a) or a.size == 0:
        return NotImplemented
    last = a.reshape(-1) if axis is None else mx.moveaxis(a, axis, -1)
    last = last[..., ::-1] if reverse else last
    if not inclusive:
        last = mx.concatenate([mx.zeros_like(last[..., :1]), last[..., :-1]], axis=-1)
    sums = shared.cumulative_sum(last, -1)
    sums = sums[..., ::-1] if reverse else sums
    return sums if axis is None else mx.moveaxis(sums, -1, axis)


def _softmax(a: mx.array, axis: Axes = None, precise: bool = False) -> Any:
    axes = range(a.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
    if len(axes) < 2:
        return invariant(a).softmax(a, axis=axes[0]) if axes else NotImplemented
    joined = sorted(each % a.ndim for each in axes)
    order = [each for each in range(a.ndim) if each not in joined] + joined
    moved = a.transpose(order)
    weights = invariant(a).softmax(moved.flatten(a.ndim - len(joined))).reshape(moved.shape)
    return weights.transpose([order.index(each) for each in range(a.ndim)])


def _conv2d(
    x: mx.array, weight: mx.array, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Any:
    x, weight = x.transpose(0, 3, 1, 2), weight.transpose(0, 3, 1, 2)
    return invariant(x).conv2d(x, weight, None, stride, padding, dilation, groups).transpose(0, 2, 3, 1)


def _conv1d(
    x: mx.array, weight: mx.array, stride: int = 1, padding: int = 0, dilation: int = 1, groups: int = 1
) -> Any:
    return _conv2d(x[:, None], weight[:, None], (1, stride), (0, padding), (1, dilation), groups)[:, 0]


def _rms_norm(x: mx.array, weight: mx.array | None, eps: float) -> Any:
    return invariant(x).rms_norm(x, weight, eps)


def _layer_norm(x: mx.array, weight: mx.array | None, bias: mx.array | None, eps: float) -> Any:
    return invariant(x).layer_norm(x, weight, bias, eps)


def _attention(
    q: mx.array, k: mx.array, v: mx.array, *, scale: float, mask: Any = None, **options: Any
) -> Any:
    if options.get("sinks") is not None or options.get("window_size", -1) != -1:
        raise xb.Unsupported("batch-invariant attention has no sinks or window_size; a mask gives a window")
    if isinstance(mask, str):
        return (
            invariant(q).attention(q, k, v, causal=True, scale=scale) if mask == "causal" else NotImplemented
        )
    return invariant(q).attention(q, k, v, mask=mask, scale=scale)


def _targets() -> Iterator[tuple[Any, str, Handler]]:
    def each(handler: Callable[..., Any], *ops: str) -> dict[str, Handler]:
        # NumPy's spelling: arcsin for asin.
        return {"arc" + op[1:] if op[0] == "a" else op: functools.partial(handler, op) for op in ops}

    # A method of `mx.array` has the arguments of the function of its name.
    functions: dict[str, Handler] = {
        **{
            "matmul": shared.matmul,
            "addmm": _addmm,
            "einsum": _einsum,
            "tensordot": _tensordot,
            "inner": _inner,
        },
        **{"softmax": _softmax, "cumsum": _cumsum, "conv1d": _conv1d, "conv2d": _conv2d},
        **{"rsqrt": shared.rsqrt, "power": _power, "erf": functools.partial(_unary, "_erf")},
        **each(_unary, *shared.TRANSCENDENTAL),
        **each(_reduction, "sum", "mean", "prod", "logsumexp"),
        **each(_spread, "var", "std"),
    }
    fast: dict[str, Any] = {
        "rms_norm": _rms_norm,
        "layer_norm": _layer_norm,
        "scaled_dot_product_attention": _attention,
    }
    operators: dict[str, Any] = {
        "__matmul__": _matmul_operator,
        "__imatmul__": _matmul_in_place,
        "__pow__": _power,
    }
    for owner, handlers in ((mx, functions), (mx.array, functions | operators), (mx.fast, fast)):
        for name, handler in handlers.items():
            yield owner, name, _on_stream(handler)


def _stop_compiling(undo: ExitStack) -> None:
    """A compiled function keeps its first trace: the native one in a block, or ours after it."""
    traces: list[None] = []

    @mx.compile
    def probe(x: mx.array) -> mx.array:
        traces.append(None)
        return x

    for _ in range(2):
        probe(mx.array(0))
    if len(traces) == 1:  # MLX has no other way to say that compiling is on
        mx.disable_compile()
        undo.callback(mx.enable_compile)


_patches = Patches(_targets)
_uncompiled = SharedChange(_stop_compiling)


@contextmanager
def switched(enabled: bool) -> Iterator[None]:
    with _uncompiled.held(), _patches.switched(enabled):
        yield
