"""MLX's convolutions, norms and attention."""

from typing import Any

import mlx.core as mx

from ...._backend import Backend
from ...._intercept.calls import Inexpressible, OpCall, Translation, Translator


def _channels_first(x: mx.array) -> mx.array:
    return x.transpose(0, 3, 1, 2)


def _channels_last(x: mx.array) -> mx.array:
    return x.transpose(0, 2, 3, 1)


def _conv2d(
    b: Backend,
    x: mx.array,
    weight: mx.array,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> OpCall:
    operands = _channels_first(x), _channels_first(weight)
    return OpCall(
        "conv2d", (*operands, None, stride, padding, dilation, groups), _channels_last, _channels_first
    )


def _conv1d(
    b: Backend,
    x: mx.array,
    weight: mx.array,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
    groups: int = 1,
) -> OpCall:
    return _conv2d(b, x[:, None], weight[:, None], (1, stride), (0, padding), (1, dilation), groups)._replace(
        to_framework=lambda out: _channels_last(out)[:, 0],
        from_framework=lambda out: _channels_first(out[:, None]),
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


CONVOLUTIONS: dict[str, Translator] = {"conv1d": _conv1d, "conv2d": _conv2d}
FAST: dict[str, Translator] = {
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "scaled_dot_product_attention": _attention,
}
