"""Paddle's kernels of convolutional networks and of Fourier transforms, for observers."""

from typing import Any

from ...._backend import Backend
from ...._intercept import plain_ops
from ...._intercept.calls import OpCall, Translation, Translator


def _is_plain(x: Any, padding: Any, algorithm: str, layout: str) -> bool:
    return algorithm == "EXPLICIT" and len(padding) == x.ndim - 2 and layout.startswith("NC")


def _conv3d(b: Backend, x: Any, weight: Any, stride: Any, padding: Any, *options: Any) -> Translation:
    algorithm, groups, dilation, layout = options
    arguments = x, weight, None, tuple(stride), tuple(padding), tuple(dilation), groups
    return OpCall("conv3d", arguments) if _is_plain(x, padding, algorithm, layout) else None


def _transposed(b: Backend, x: Any, weight: Any, stride: Any, padding: Any, *options: Any) -> Translation:
    extra, size, algorithm, groups, dilation, layout = options
    arguments = x, weight, None, tuple(stride), tuple(padding), tuple(extra) or 0, groups, tuple(dilation)
    return (
        OpCall("conv_transpose2d", arguments)
        if _is_plain(x, padding, algorithm, layout) and not size
        else None
    )


def _pool(
    b: Backend, x: Any, size: Any, stride: Any, padding: Any, ceil_mode: bool, *options: Any
) -> Translation:
    exclusive, layout, kind, whole, adaptive, algorithm = options
    if whole or not _is_plain(x, padding, algorithm, layout):
        return None
    if adaptive:
        return OpCall("adaptive_avg_pool2d", (x, tuple(size))) if kind == "avg" else None
    rest = (1, ceil_mode) if kind == "max" else (ceil_mode, not exclusive)
    return OpCall(f"{kind}_pool2d", (x, tuple(size), tuple(stride), tuple(padding), *rest))


def _resized(b: Backend, x: Any, *options: Any) -> Translation:
    *tensors, layout, depth, height, width, factors, mode, aligned, grid = options
    if (
        any(one is not None for one in tensors)
        or grid
        or not layout.startswith("NC")
        or (aligned and mode == "nearest")
    ):
        return None
    size = tuple(length for length in (depth, height, width) if length > 0)
    return plain_ops.resized(x, size or None, factors, mode, aligned, False)


def _batch_norm(
    b: Backend, x: Any, mean: Any, var: Any, weight: Any, bias: Any, *options: Any
) -> Translation:
    is_test, _, eps, layout, uses_running, trains_them = options
    training = not (uses_running or (is_test and not trains_them))
    return (
        plain_ops.batch_norm(b, x, mean, var, weight, bias, training, eps)
        if layout.startswith("NC")
        else None
    )


def _group_norm(
    b: Backend, x: Any, weight: Any, bias: Any, eps: float, groups: int, layout: str
) -> Translation:
    return OpCall("group_norm", (x, groups, weight, bias, eps)) if layout.startswith("NC") else None


def _of_real(b: Backend, x: Any, axes: Any, norm: str, forward: bool, onesided: bool) -> Translation:
    if onesided and not forward:
        return OpCall("ihfft", (x, None, axes[0], norm)) if len(axes) == 1 else None
    return OpCall("rfftn" if onesided else "fftn" if forward else "ifftn", (x, None, tuple(axes), norm))


def _to_real(b: Backend, x: Any, axes: Any, norm: str, forward: bool, length: int) -> Translation:
    if forward:
        return OpCall("hfft", (x, length or None, axes[0], norm)) if len(axes) == 1 else None
    return plain_ops.real_signal(x, axes, length or 2 * (x.shape[axes[-1]] - 1), norm)


SPATIAL: dict[str, Translator] = {
    "conv3d": _conv3d,
    "conv2d_transpose": _transposed,
    "pool2d": _pool,
    **{f"{mode}_interp": _resized for mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear")},
    "batch_norm": _batch_norm,
    "group_norm": _group_norm,
    "fft_c2c": lambda b, x, axes, norm, forward: OpCall(
        "fftn" if forward else "ifftn", (x, None, tuple(axes), norm)
    ),
    "fft_r2c": _of_real,
    "fft_c2r": _to_real,
}
