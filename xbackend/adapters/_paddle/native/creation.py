"""Paddle's creation and conversion."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import paddle

from ...._core.arguments import as_tuple
from ...._core.dtypes import scalar_dtype
from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table
from ..dtypes import DTYPES

if TYPE_CHECKING:
    from ..backend import PaddleBackend


def _eye(n_rows: int, n_cols: int | None, k: int, dtype: str | None) -> Tensor:
    if k:
        raise Unsupported("Paddle's eye has only the main diagonal")
    return paddle.eye(n_rows, n_cols, dtype)


def _linspace(start: float, stop: float, num: int, dtype: str | None, endpoint: bool) -> Tensor:
    return (
        paddle.linspace(start, stop, num, dtype)
        if endpoint
        else paddle.linspace(start, stop, num + 1, dtype)[:num]
    )


def _from_dlpack(x: Any, copy: bool | None) -> Tensor:
    try:
        return paddle.from_dlpack(x)
    except BufferError as error:  # the other library's refusal
        raise Unsupported(f"the source can't be exported: {error}") from error


_ON_DEFAULT_DEVICE = kernel_table(
    {
        "full": lambda shape, fill_value, dtype: paddle.full(
            as_tuple(shape), fill_value, dtype or scalar_dtype(fill_value)
        ),
        "zeros": lambda shape, dtype: paddle.zeros(as_tuple(shape), dtype),
        "ones": lambda shape, dtype: paddle.ones(as_tuple(shape), dtype),
        "empty": lambda shape, dtype: paddle.empty(as_tuple(shape), dtype),
        "full_like": paddle.full_like,
        "zeros_like": paddle.zeros_like,
        "ones_like": paddle.ones_like,
        "empty_like": paddle.empty_like,
        "arange": paddle.arange,
        "linspace": _linspace,
        "eye": _eye,
        "from_dlpack": _from_dlpack,
    }
)


def creation(b: PaddleBackend) -> dict[str, Kernel]:
    def on_device(make: Kernel) -> Kernel:
        return (lambda *args: b._adopt(make(*args), None)) if paddle.is_compiled_with_cuda() else make

    def asarray(x: Any, dtype: str | None, copy: bool | None) -> Tensor:
        infers_dtype = dtype is None and not b.is_tensor(x)
        return (
            paddle.to_tensor(x, place=b._place) if infers_dtype else type(b).asarray(b, x, dtype, copy=copy)
        )

    return kernel_table(
        {
            **{name: on_device(make) for name, make in _ON_DEFAULT_DEVICE.items()},
            "asarray": asarray,
            "astype": lambda x, dtype, copy: paddle.cast(x, DTYPES[b._require_dtype(dtype)]),
            "_bitcast": lambda x, dtype: (
                x.detach().reshape([-1]).contiguous().view(DTYPES[dtype]).reshape(x.shape)
            ),
        }
    )
