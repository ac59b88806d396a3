"""Replacements and conditions that more than one framework's repairs need."""

from __future__ import annotations

import math
from typing import Any

from ..._algorithms.linalg.matrices import divide_by_real
from ..._algorithms.linalg.scaling import rescaling
from ..._core.dtypes import BITS
from ..._core.layer import Site
from ..._core.op import Tensor
from ..._core.replacements import run_in_dtype


def may_mask_a_whole_row(
    site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float
) -> bool:
    return mask is not None or (causal and q.shape[2] > k.shape[2])


def in_float64(site: Site, *args: Any) -> Any:
    """The float64 kernel, rounded once."""
    return run_in_dtype(
        site.b, site.op, site.b._kernels[site.op.name]["float64"], site.dtype, "float64", args
    )


def keeps_zero(site: Site, x: Tensor) -> Tensor:
    """For a function with f(x) = x near 0: a zero keeps its sign, and the slope there is still 1."""
    return site.b.where(site.b.equal(x, 0), x, site.inner(x))


def sign_by_overflow(site: Site, x: Tensor) -> Tensor:
    """Two factors take the least subnormal past 1, and leave zeros and NaN. It spares the slow `where`."""
    b, dtype = site.b, site.dtype
    factor = b._scalar(2.0 ** {"float16": 12, "float64": 600}.get(dtype, 100), dtype)
    return b.clip(b.multiply(b.multiply(b.stop_gradient(x), factor), factor), -1, 1)


def signed_like_divisor(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    return site.b.copysign(site.inner(x1, x2), x2)


def remainder_in_stages(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    """Reduce x1 by far larger multiples of x2 first, each exactly, so that no quotient overflows."""
    b, size, divisor = site.b, site.b.abs(x1), site.b.abs(x2)
    stride = 2.0 ** (768 if BITS[site.dtype] == 64 else 96)
    for multiple in (b.multiply(b.multiply(divisor, stride), stride), b.multiply(divisor, stride)):
        size = b.where(b.greater(size, multiple), site.inner(size, multiple), size)
    return site.inner(b.copysign(size, x1), x2)


def hyperbolic_in_halves(site: Site, x: Tensor) -> Tensor:
    """sinh or cosh, also in the last stretch, where exp(|x|) overflows and half of it doesn't."""
    b = site.b
    half = b.exp(b.multiply(b.abs(x), 0.5))
    far = b.multiply(b.multiply(half, 0.5), half)
    edge = math.log(b.finfo(x).max) - 1
    return b.where(
        b.greater(b.abs(x), edge), b.copysign(far, x) if site.op.name == "sinh" else far, site.inner(x)
    )


def with_columns_scaled(site: Site, x: Tensor, mode: str) -> Any:
    """qr of columns whose squares can't overflow or underflow."""
    b = site.b
    scale = rescaling(b, b.max(b.abs(b.stop_gradient(x)), axis=-2, keepdims=True), 2)
    q, r = site.inner(divide_by_real(b, x, scale), mode)
    return q, b.multiply(r, scale)
