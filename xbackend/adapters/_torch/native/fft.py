"""torch's Fourier transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ...._core.op import Kernel, Tensor, kernel_table
from ...._ops.fft import TRANSFORMS
from ..dtypes import DTYPES

if TYPE_CHECKING:
    from ..backend import TorchBackend


def _stft(x: Tensor, *options: Any) -> Tensor:
    """torch has one batch axis at most."""
    out = torch.stft(x.flatten(0, -2) if x.ndim > 2 else x, *options)
    return out.unflatten(0, x.shape[:-1]) if x.ndim > 2 else out


def fourier(b: TorchBackend) -> dict[str, Kernel]:
    def frequencies(kernel: Kernel) -> Kernel:
        return lambda n, d, dtype: kernel(n, d, dtype=DTYPES[dtype or "float32"], device=b._place)

    return kernel_table(
        {
            **{name: getattr(torch.fft, name) for name in (*TRANSFORMS, "fftshift", "ifftshift")},
            "fftfreq": frequencies(torch.fft.fftfreq),
            "rfftfreq": frequencies(torch.fft.rfftfreq),
            "stft": _stft,
        }
    )
