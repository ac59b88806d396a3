"""The ATen kernels of convolutional networks and of Fourier transforms, for observers."""

from functools import partial
from typing import Any

from torch import Tensor

from ...._backend import Backend
from ...._intercept import plain_ops
from ...._intercept.calls import OpCall, Translation, Translator
from ...._intercept.plain_ops import first_of
from .layers import general_convolution

# By ATen's number for what a transform divides by, the norm of a forward transform and of an inverse one.
_NORMS = (("backward", "forward"), ("ortho", "ortho"), ("forward", "backward"))


def _convolution(b: Backend, x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Translation:
    stride, padding, dilation, transposed, extra, groups = (
        tuple(one) if isinstance(one, list) else one for one in options
    )
    if transposed:
        arguments = x, weight, bias, stride, padding, extra, groups, dilation
        return OpCall(f"conv_transpose{x.ndim - 2}d", arguments) if x.ndim < 5 else None
    if x.ndim == 5:
        return OpCall("conv3d", (x, weight, bias, stride, padding, dilation, groups))
    return general_convolution(b, x, weight, bias, *options)


def _pool(op: str, b: Backend, x: Tensor, size: Any, stride: Any = (), *options: Any) -> Translation:
    rest = [tuple(one) if isinstance(one, list) else one for one in options]
    call = OpCall(op, (x, tuple(size), tuple(stride) or None, *rest))
    return None if x.ndim != 4 else call._replace(from_framework=first_of) if op == "max_pool2d" else call


def _resized(mode: str, antialias: bool, b: Backend, x: Tensor, size: Any, *options: Any) -> Translation:
    aligned, factors = (None, options) if mode.startswith("nearest") else (options[0], options[1:])
    return plain_ops.resized(x, tuple(size), factors, mode, aligned, antialias)


def _batch_norm(
    b: Backend, x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, training: bool, _: float, eps: float
) -> OpCall:
    return plain_ops.batch_norm(b, x, mean, var, weight, bias, training, eps)


def _group_norm(b: Backend, x: Tensor, weight: Any, bias: Any, *options: Any) -> OpCall:
    *_, groups, eps = options
    return OpCall("group_norm", (x, groups, weight, bias, eps), from_framework=first_of)


def _of_real(b: Backend, x: Tensor, axes: Any, divisor: int, onesided: bool) -> OpCall:
    return OpCall("rfftn" if onesided else "fftn", (x, None, tuple(axes), _NORMS[divisor][0]))


_MODES = {
    **{f"upsample_nearest{axes}d": ("nearest", False) for axes in (1, 2, 3)},
    **{f"_upsample_nearest_exact{axes}d": ("nearest-exact", False) for axes in (1, 2, 3)},
    **{
        f"upsample_{name}": (name[:-2], False)
        for name in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")
    },
    **{f"_upsample_{mode}2d_aa": (mode, True) for mode in ("bilinear", "bicubic")},
}
SPATIAL: dict[str, Translator] = {
    "convolution": _convolution,
    "max_pool2d_with_indices": partial(_pool, "max_pool2d"),
    "avg_pool2d": partial(_pool, "avg_pool2d"),
    "_adaptive_avg_pool2d": lambda b, x, size: (
        OpCall("adaptive_avg_pool2d", (x, tuple(size))) if x.ndim == 4 else None
    ),
    **{name: partial(_resized, *options) for name, options in _MODES.items()},
    "native_batch_norm": _batch_norm,
    "cudnn_batch_norm": _batch_norm,
    "native_group_norm": _group_norm,
    "_fft_c2c": lambda b, x, axes, divisor, forward: OpCall(
        "fftn" if forward else "ifftn", (x, None, tuple(axes), _NORMS[divisor][not forward])
    ),
    "_fft_r2c": _of_real,
    "_fft_c2r": lambda b, x, axes, divisor, length: plain_ops.real_signal(
        x, axes, length, _NORMS[divisor][1]
    ),
}
