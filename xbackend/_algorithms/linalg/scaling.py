"""Keeping sums of powers within a dtype's range."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._core.op import Tensor

if TYPE_CHECKING:
    from ..._backend import Backend

# A sum of powers whose largest term is within this many binary orders of 1 is safe in float32.
_SAFE_EXPONENT = 64


def safe_range(ord: float) -> tuple[float, float]:
    """The magnitudes whose `ord`-th powers can be summed without overflow, or loss to underflow."""
    limit = 2.0 ** (_SAFE_EXPONENT / max(abs(ord), 1))
    return 1 / limit, limit


def rescaling(b: Backend, sizes: Tensor, ord: float) -> Tensor:
    """The finite nonzero `sizes` outside the safe range, and 1 for the rest, which then stay exact."""
    low, high = safe_range(ord)
    small = b.logical_and(b.greater(sizes, 0), b.less(sizes, low))
    large = b.logical_and(b.greater(sizes, high), b.less(sizes, math.inf))
    return b.where(b.logical_or(small, large), sizes, 1)
