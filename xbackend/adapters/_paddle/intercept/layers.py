"""Paddle's convolutions, norms and attention."""

from typing import Any

import paddle

from ...._backend import Backend
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Translation, Translator


def _conv2d(
    b: Backend,
    x: Any,
    weight: Any,
    stride: Any,
    padding: Any,
    algorithm: str,
    dilation: Any,
    groups: int,
    layout: str,
    bias: Any = None,
) -> OpCall:
    def channels_first(image: Any) -> Any:
        return image if layout == "NCHW" else b.permute_dims(image, (0, 3, 1, 2))

    def in_layout(image: Any) -> Any:
        return image if layout == "NCHW" else b.permute_dims(image, (0, 2, 3, 1))

    x = channels_first(x)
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
    args = x, weight, bias, tuple(stride), tuple(padding), tuple(dilation), groups
    return OpCall("conv2d", args, in_layout, channels_first)


def _depthwise_conv2d(
    b: Backend,
    x: Any,
    weight: Any,
    stride: Any,
    padding: Any,
    algorithm: str,
    groups: int,
    dilation: Any,
    layout: str,
    *tuning: Any,  # `conv1d` passes some in a build for CUDA
    bias: Any = None,
) -> OpCall:
    return _conv2d(b, x, weight, stride, padding, algorithm, dilation, groups, layout, bias)


def _depthwise_conv2d_bias(b: Backend, x: Any, weight: Any, bias: Any, *settings: Any) -> OpCall:
    return _depthwise_conv2d(b, x, weight, *settings, bias=bias)


def _layer_norm(b: Backend, x: Any, weight: Any, bias: Any, eps: float, first_axis: int) -> OpCall:
    return shared.norm("layer_norm", b, x, x.ndim - first_axis, weight, bias, eps=eps)


def _rms_norm(b: Backend, x: Any, weight: Any, shape: Any, eps: float, *fused: Any) -> Translation:
    if fused:  # before Paddle 3.3, the name of a kernel for GPUs that also adds and quantizes
        return None
    norm = shared.norm("rms_norm", b, x, len(shape), weight, eps=eps)

    def with_scale(out: Any) -> tuple[Any, Any]:
        """The kernel also returns what it multiplied each row by."""
        mean_square = b.mean(b.square(b.astype(x, "float32")), axis=tuple(range(-len(shape), 0)))
        return norm.to_framework(out), b.divide(1.0, b.sqrt(b.add(mean_square, eps)))

    return norm._replace(to_framework=with_scale, from_framework=lambda outs: norm.from_framework(outs[0]))


def _attention(
    b: Backend,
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
    name: Any = None,
) -> Translation:
    def heads_first(x: Any) -> Any:
        return b.permute_dims(x if x.ndim == 4 else x[None], (0, 2, 1, 3))

    def like_query(out: Any) -> Any:
        out = b.permute_dims(b.astype(out, b.dtype(query)), (0, 2, 1, 3))
        return out if query.ndim == 4 else out[0]

    if dropout_p and training:  # the op has no dropout
        return None
    q, k, v = map(heads_first, (query, key, value))
    args = shared.top_left_attention_args(b, q, k, v, attn_mask, is_causal, scale)
    return OpCall("attention", args, like_query, heads_first)


LAYERS: dict[str, Translator] = {
    "conv2d": _conv2d,
    "depthwise_conv2d": _depthwise_conv2d,
    "depthwise_conv2d_bias": _depthwise_conv2d_bias,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
}
# It chooses among several kernels, so it is taken before it does.
FUNCTIONAL: dict[str, Translator] = {"scaled_dot_product_attention": _attention}
