"""torch's creation and conversion."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ...._core.arguments import as_tuple
from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table
from ..dtypes import DTYPES

if TYPE_CHECKING:
    from ..backend import TorchBackend


def creation(b: TorchBackend) -> dict[str, Kernel]:
    def on(dtype: str | None) -> dict[str, Any]:
        return {"dtype": DTYPES.get(dtype or ""), "device": b._place}

    def linspace(start: Any, stop: Any, num: int, dtype: str | None, endpoint: bool) -> Tensor:
        return torch.linspace(start, stop, num + (not endpoint), **on(dtype))[:num]

    def eye(n_rows: int, n_cols: int | None, k: int, dtype: str | None) -> Tensor:
        """torch's has only the main diagonal."""
        shape = n_rows, n_rows if n_cols is None else n_cols
        if k == 0:
            return torch.eye(*shape, **on(dtype))
        out = torch.zeros(shape, **on(dtype))
        out.diagonal(k).fill_(1)
        return out

    def asarray(x: Any, dtype: str | None, copy: bool | None) -> Tensor:
        if dtype is not None or b.is_tensor(x):
            return type(b).asarray(b, x, dtype, copy=copy)
        if getattr(getattr(x, "dtype", None), "name", None) == "bfloat16":
            raise Unsupported("torch takes no NumPy bfloat16")
        return torch.tensor(x, device=b._place)

    return kernel_table(
        {
            "full": lambda shape, fill_value, dtype: torch.full(as_tuple(shape), fill_value, **on(dtype)),
            "zeros": lambda shape, dtype: torch.zeros(as_tuple(shape), **on(dtype)),
            "ones": lambda shape, dtype: torch.ones(as_tuple(shape), **on(dtype)),
            "empty": lambda shape, dtype: torch.empty(as_tuple(shape), **on(dtype)),
            "full_like": lambda x, fill_value, dtype: torch.full_like(x, fill_value, **on(dtype)),
            "zeros_like": lambda x, dtype: torch.zeros_like(x, **on(dtype)),
            "ones_like": lambda x, dtype: torch.ones_like(x, **on(dtype)),
            "empty_like": lambda x, dtype: torch.empty_like(x, **on(dtype)),
            "arange": lambda start, stop, step, dtype: torch.arange(
                *((0, start) if stop is None else (start, stop)), step, **on(dtype)
            ),
            "linspace": linspace,
            "eye": eye,
            "asarray": asarray,
            "from_dlpack": lambda x, copy: torch.from_dlpack(x).to(b._place),
            "astype": lambda x, dtype, copy: x.to(DTYPES[dtype], copy=copy),
            "_bitcast": lambda x, dtype: x.detach().view(DTYPES[dtype]),
        }
    )
