"""Paddle's Fourier transforms."""

from __future__ import annotations

from functools import partial
from typing import Any

import paddle

from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table
from ...._ops.fft import TRANSFORMS


def _of_several_axes(kernel: Kernel, x: Tensor, s: Any, axes: Any, norm: str) -> Tensor:
    """It takes no length of −1."""
    if s is not None:
        s = [
            x.shape[axis] if length == -1 else length
            for length, axis in zip(s, axes or range(-len(s), 0), strict=True)
        ]
    return kernel(x, s, axes, norm)


def _shift(kernel: Kernel, x: Tensor, axes: Any) -> Tensor:
    return kernel(x, list(axes) if isinstance(axes, tuple) else axes)


def _stft(
    x: Tensor, n_fft: int, hop: Any, taps: Any, window: Any, center: bool, pad_mode: str, *options: Any
) -> Tensor:
    normalized, onesided, return_complex = options
    if pad_mode not in ("reflect", "constant"):
        raise Unsupported(f"Paddle's stft has no pad_mode {pad_mode!r}")
    if n_fft > x.shape[-1] > 0 and center:
        raise Unsupported("Paddle's stft takes no frame longer than the signal")
    rows, onesided = (
        x.flatten(0, -2) if x.ndim > 2 else x,
        not x.is_complex() if onesided is None else onesided,
    )
    out = paddle.signal.stft(rows, n_fft, hop, taps, window, center, pad_mode, normalized, onesided)
    out = out.reshape([*x.shape[:-1], *out.shape[-2:]])
    return out if return_complex else paddle.as_real(out)


FOURIER = kernel_table(
    {
        **{name: getattr(paddle.fft, name) for name in TRANSFORMS},
        **{name: partial(_shift, getattr(paddle.fft, name)) for name in ("fftshift", "ifftshift")},
        **{
            name: partial(_of_several_axes, getattr(paddle.fft, name))
            for name in TRANSFORMS
            if name.endswith("n")
        },
        "stft": _stft,
    }
)
