"""MLX's creation and conversion."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import mlx.core as mx

from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table
from ..dtypes import DTYPES

if TYPE_CHECKING:
    from ..backend import MlxBackend


def creation(b: MlxBackend) -> dict[str, Kernel]:
    def of(dtype: str | None, default: Any = mx.float32) -> Any:
        return default if dtype is None else DTYPES[b._require_dtype(dtype)]

    def asarray(x: Any, dtype: str | None, copy: bool | None) -> Tensor:
        return (
            mx.array(x) if dtype is None and not b.is_tensor(x) else type(b).asarray(b, x, dtype, copy=copy)
        )

    def linspace(start: Any, stop: Any, num: int, dtype: str | None, endpoint: bool) -> Tensor:
        if isinstance(start, complex) or isinstance(stop, complex):
            raise Unsupported("MLX's linspace has real ends")
        return mx.linspace(start, stop, num + (not endpoint), dtype=of(dtype))[:num]

    return kernel_table(
        {
            "full": lambda shape, fill_value, dtype: mx.full(shape, fill_value, of(dtype, None)),
            "zeros": lambda shape, dtype: mx.zeros(shape, of(dtype)),
            "ones": lambda shape, dtype: mx.ones(shape, of(dtype)),
            "empty": lambda shape, dtype: mx.zeros(shape, of(dtype)),
            "full_like": lambda x, fill_value, dtype: mx.full(x.shape, fill_value, of(dtype, x.dtype)),
            "zeros_like": lambda x, dtype: mx.zeros_like(x).astype(of(dtype, x.dtype)),
            "ones_like": lambda x, dtype: mx.ones_like(x).astype(of(dtype, x.dtype)),
            "empty_like": lambda x, dtype: mx.zeros(x.shape, of(dtype, x.dtype)),
            "arange": lambda start, stop, step, dtype: mx.arange(
                *((0, start) if stop is None else (start, stop)), step, of(dtype, None)
            ),
            "linspace": linspace,
            "eye": lambda n_rows, n_cols, k, dtype: mx.eye(n_rows, n_cols, k, of(dtype)),
            "asarray": asarray,
            "from_dlpack": lambda x, copy: mx.from_dlpack(x),
            "astype": lambda x, dtype, copy: x.astype(of(dtype)),
            "_bitcast": lambda x, dtype: mx.view(mx.stop_gradient(x), DTYPES[dtype]),
        }
    )
