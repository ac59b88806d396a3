"""MLX's quantized weights."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from ...._core.op import Tensor, kernel_table


def _words(packed: Tensor) -> Tensor:
    return mx.stop_gradient(packed if packed.dtype == mx.uint32 else mx.view(packed, mx.uint32))


def _linear(
    x: Tensor, packed: Tensor, scales: Tensor, biases: Tensor, group_size: int, bits: int, bias: Any
) -> Tensor:
    out = mx.quantized_matmul(x, _words(packed), scales, biases, True, group_size, bits)
    return out if bias is None else out + bias


QUANTIZATION = kernel_table(
    {
        "quantize": mx.quantize,
        "dequantize": lambda packed, *rest: mx.dequantize(_words(packed), *rest),
        "quantized_linear": _linear,
    }
)
