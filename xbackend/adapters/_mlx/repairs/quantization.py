"""MLX's faults with quantized weights."""

from __future__ import annotations

from typing import Any

from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed, has_empty_operand
from ...._transforms.gradient_rule import gradient_rule

_OPS = ("quantize", "dequantize", "quantized_linear")
_FLOAT64 = ("float64",)


def _as_one_row(site: Site, x: Tensor, *rest: Any) -> Tensor:
    return site.b.squeeze(site.inner(site.b.expand_dims(x, 0), *rest), 0)


QUANTIZATION = [
    Repair(
        "quantized_linear",
        _as_one_row,
        when=argument("x", "is a vector", lambda x: x.ndim == 1),
        fault="a vector has no gradient",
        case="quantized_linear/gradient/float32/vector",
    ),
    Repair(
        _OPS,
        composed,
        when=has_empty_operand,
        fault="an empty matrix is refused",
        case="dequantize/correctness/float32/m=0",
    ),
    Repair(_OPS, composed, _FLOAT64, fault="no float64 kernels", case="quantize/correctness/float64/plain"),
    Layer("quantized_linear", gradient_rule, _FLOAT64),
]
