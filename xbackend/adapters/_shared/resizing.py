"""The faults that torch's and Paddle's `interpolate` share."""

from __future__ import annotations

from typing import Any

from ..._core.layer import Repair, Site
from ..._core.op import Tensor
from ..._core.replacements import argument, composed


def _picks_by_an_inexact_ratio(site: Site, x: Tensor, size: Any, factors: Any, mode: str, *_: Any) -> bool:
    """float32 holds a ratio of lengths exactly if it is whole, or one over a power of two."""
    pairs = zip(x.shape[2:], size, strict=True) if size and mode.startswith("nearest") else ()
    return any(length % new and (new % length or (new // length).bit_count() > 1) for length, new in pairs)


RESIZING = [
    Repair(
        "interpolate",
        composed,
        when=_picks_by_an_inexact_ratio,
        fault="a place that is rounded to float32 falls on the pixel before",
        case="interpolate/correctness/float32/nearest-26-to-22",
    ),
    Repair(
        "interpolate",
        composed,
        when=argument("scale_factor", "leaves a fraction of a pixel", bool),
        fault="an axis that keeps its length may be copied, in the result or in the gradient alone",
        case="interpolate/gradient/float32/bicubic-by-1.1",
    ),
]
