"""MLX's convolutions, norms and attention."""

from functools import partial
from typing import Any

import mlx.core as mx

from ...._backend import Backend
from ...._intercept.calls import Inexpressible, OpCall, Translation, Translator


def channels_first(x: mx.array) -> mx.array:
    return mx.moveaxis(x, -1, 1)


def _channels_last(x: mx.array) -> mx.array:
    return mx.moveaxis(x, 1, -1)


def convolution(
    op: str,
    b: Backend,
    x: mx.array,
    weight: mx.array,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> OpCall:
    operands = channels_first(x), channels_first(weight)
    return OpCall(op, (*operands, None, stride, padding, dilation, groups), _channels_last, channels_first)


def _conv1d(
    b: Backend,
    x: mx.array,
    weight: mx.array,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
    groups: int = 1,
) -> OpCall:
    steps = (1, stride), (0, padding), (1, dilation)
    return convolution("conv2d", b, x[:, None], weight[:, None], *steps, groups)._replace(
        to_framework=lambda out: _channels_last(out)[:, 0],
        from_framework=lambda out: channels_first(out[:, None]),
    )


def _rms_norm(b: Backend, x: mx.array, weight: mx.array | None, eps: float) -> OpCall:
    return OpCall("rms_norm", (x, weight, eps))


def _layer_norm(
    b: Backend, x: mx.array, weight: mx.array | None, bias: mx.array | None, eps: float
) -> OpCall:
    return OpCall("layer_norm", (x, weight, bias, eps))


def _attention(
    b: Backend, q: mx.array, k: mx.array, v: mx.array, *, scale: float, mask: Any = None, **options: Any
) -> Translation:
    if options.get("sinks") is not None or options.get("window_size", -1) != -1:
        return Inexpressible("attention with sinks or window_size; a mask gives a window")
    if isinstance(mask, str):
        return OpCall("attention", (q, k, v, None, True, scale)) if mask == "causal" else None
    return OpCall("attention", (q, k, v, mask, False, scale))


CONVOLUTIONS: dict[str, Translator] = {"conv1d": _conv1d, "conv2d": partial(convolution, "conv2d")}
FAST: dict[str, Translator] = {
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "scaled_dot_product_attention": _attention,
}
