"""MLX's Fourier transforms."""

from __future__ import annotations

from functools import partial
from typing import Any

import mlx.core as mx

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table


def _transform(name: str, x: Tensor, lengths: Any, axes: Any, norm: str) -> Tensor:
    kernel = getattr(mx.fft, name)
    if norm != "backward" and "norm" not in kernel.__doc__:
        raise Unsupported("this release of MLX takes no norm")
    return kernel(x, lengths, axes) if norm == "backward" else kernel(x, lengths, axes, norm)


def _of_several_axes(name: str, x: Tensor, s: Any, axes: Any, norm: str) -> Tensor:
    """It takes no length of −1, and no lengths without their axes."""
    if s is not None:
        axes = range(-len(s), 0) if axes is None else axes
        s = tuple(x.shape[axis] if length == -1 else length for length, axis in zip(s, axes, strict=True))
    return _transform(name, x, s, axes and list(axes), norm)


FOURIER = kernel_table(
    {
        **{name: partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
        **{name: partial(_of_several_axes, name) for name in ("fftn", "ifftn", "rfftn", "irfftn")},
        "fftshift": lambda x, axes: mx.fft.fftshift(x, [axes] if isinstance(axes, int) else axes),
        "ifftshift": lambda x, axes: mx.fft.ifftshift(x, [axes] if isinstance(axes, int) else axes),
    }
)
