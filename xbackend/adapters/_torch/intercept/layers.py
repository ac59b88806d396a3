"""torch's attention, norms and convolutions, as the function mode sees them."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...._backend import Backend
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Translation, Translator


def _need_no_broadcast(q: torch.Size, k: torch.Size, v: torch.Size, grouped: bool) -> bool:
    return len(q) == len(k) == len(v) == 4 and q[0] == k[0] == v[0] and (grouped or q[1] == k[1] == v[1])


def _attention(
    b: Backend,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Translation:
    if dropout_p:  # the op has no dropout
        return None
    operands, mask = (query, key, value), attn_mask
    if _need_no_broadcast(query.shape, key.shape, value.shape, enable_gqa):
        args = shared.top_left_attention_args(b, *operands, mask, is_causal, scale)
        return OpCall("attention", args, lambda out: out.to(query.dtype))
    rank = max(x.ndim for x in operands)
    q, k, v = (x[(None,) * (max(rank, 4) - x.ndim)] for x in operands)
    batch = torch.broadcast_shapes(*(x.shape[:-3] for x in (q, k, v)))
    if not enable_gqa:
        (heads,) = torch.broadcast_shapes(*(x.shape[-3:-2] for x in (q, k, v)))
        q = q.expand(*q.shape[:-3], heads, -1, -1)
    if mask is not None and len(batch) > 1:
        mask = mask[(None,) * (rank - mask.ndim)].expand(*batch, -1, -1, -1).flatten(0, -4)
    q, k, v = (x.expand(*batch, -1, -1, -1).flatten(0, -4) for x in (q, k, v))
    return OpCall(
        "attention",
        shared.top_left_attention_args(b, q, k, v, mask, is_causal, scale),
        lambda out: out.to(q.dtype).reshape((*batch, *out.shape[1:])[-rank:]),
        lambda out: out.reshape(*q.shape[:-1], v.shape[-1]),
    )


def _normed_axes(x: Tensor, shape: Any) -> int:
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape {shape} isn't the end of the input's shape {tuple(x.shape)}")
    return len(shape)


def _layer_norm(
    b: Backend,
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> OpCall:
    return shared.norm("layer_norm", b, input, _normed_axes(input, normalized_shape), weight, bias, eps=eps)


def _rms_norm(
    b: Backend, input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> OpCall:
    eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps if eps is None else eps
    return shared.norm("rms_norm", b, input, _normed_axes(input, normalized_shape), weight, eps=eps)


def _convolution(axes: int) -> Translator:
    def lengths(value: Any, first: int) -> tuple[int, ...]:
        values = (value,) if isinstance(value, int) else tuple(value)
        return (first,) * (2 - axes) + values * (axes // len(values))

    def translate(
        b: Backend,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> OpCall:
        def as_images(x: Tensor) -> Tensor:
            x = x if batched else x[None]
            return x.unsqueeze(2) if axes == 1 else x

        def like_input(out: Tensor) -> Tensor:
            out = out.squeeze(2) if axes == 1 else out
            return out if batched else out[0]

        batched, dilation = input.ndim == axes + 2, lengths(dilation, 1)
        x, weight = as_images(input), weight.unsqueeze(2) if axes == 1 else weight
        if padding == "same":
            totals = [step * (size - 1) for step, size in zip(dilation, weight.shape[2:], strict=True)]
            x = F.pad(x, [side for total in totals[::-1] for side in (total // 2, math.ceil(total / 2))])
        padding = lengths(0 if isinstance(padding, str) else padding, 0)
        args = x, weight, bias, lengths(stride, 1), padding, dilation, groups
        return OpCall("conv2d", args, like_input, as_images)

    return translate


def general_convolution(
    b: Backend,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Translation:
    if transposed or weight.ndim not in (3, 4):
        return None
    return _convolution(weight.ndim - 2)(b, input, weight, bias, stride, padding, dilation, groups)


def autocast_dtype(translator: Translator, device: str) -> torch.dtype | None:
    """What `torch.autocast` casts this layer's operands to, if anything."""
    if translator in (_layer_norm, _rms_norm):
        return torch.float32 if translator is _layer_norm and device != "cpu" else None
    return torch.get_autocast_dtype(device)


def _spellings(name: str) -> list[Any]:
    """A layer's functions, and its ATen ops, which are what an exported program calls."""
    packet = getattr(torch.ops.aten, name)
    overloads = [getattr(packet, each) for each in packet.overloads() if each != "out"]
    return [*(getattr(module, name) for module in (torch, F) if hasattr(module, name)), packet, *overloads]


_TRANSLATORS: dict[str, Translator] = {
    "scaled_dot_product_attention": _attention,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "conv1d": _convolution(1),
    "conv2d": _convolution(2),
    "convolution": general_convolution,
}
LAYERS = {function: translator for name, translator in _TRANSLATORS.items() for function in _spellings(name)}
