"""Resizing signals, images and volumes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._algorithms import resampling
from .._algorithms.windows import per_axis
from .._core.arguments import as_tuple, require, setting
from .._core.declare import ALGEBRAIC, reduction
from .._core.dtypes import FLOATING
from .._core.example import Example, Sample
from .._core.op import Kernel, Shape, Tensor
from .pooling import averaged_to

if TYPE_CHECKING:
    from .._backend import Backend

Mode = Literal["nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic"]
# The modes that place a result between pixels, and how many axes each has.
_BLENDING = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}
_MODES = ("nearest", "nearest-exact", "area", *_BLENDING)


def scaled_size(x: Tensor, factors: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(math.floor(length * factor) for length, factor in zip(x.shape[2:], factors, strict=True))


def _interpolate(b: Backend, run: Kernel, x: Tensor, size: Any, factors: Any, *options: Any) -> Tensor:
    (mode, align_corners, recompute, antialias), axes = options, x.ndim - 2
    require(mode in _MODES, f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    require(1 <= axes <= 3 and 0 not in x.shape[2:], "needs x as (N, C) and one to three axes of pixels")
    require(_BLENDING.get(mode, axes) == axes, f"mode {mode!r} is not for {axes} axes of pixels")
    require(mode in _BLENDING or not align_corners, f"mode {mode!r} has no corners to align")
    require(
        not antialias or (_BLENDING.get(mode) == 2 and not align_corners),
        "antialias needs 'bilinear' or 'bicubic', without align_corners",
    )
    require((size is None) != (factors is None), "needs one of size and scale_factor")
    require(size is None or not recompute, "recompute_scale_factor needs scale_factor, not size")
    if factors is not None:
        factors = tuple(float(setting(one, (float, int), "scale_factor")) for one in as_tuple(factors))
        fits = len(factors) in (1, axes) and all(0 < one < math.inf for one in factors)
        require(fits, f"scale_factor must be one positive number, or one for each axis, not {factors}")
        factors *= axes // len(factors)
        size = scaled_size(x, factors)
        require(min(size) > 0, f"scale_factor leaves no pixels, but the size {size}")
        is_whole = all(
            length * one == new for length, one, new in zip(x.shape[2:], factors, size, strict=True)
        )
        if not (is_whole or recompute or align_corners or mode == "area"):
            return run(x, None, factors, mode, None, None, antialias)
    return run(x, per_axis(size, axes, "size", 1), None, mode, align_corners or None, None, antialias)


def _resized(
    b: Backend, x: Tensor, axis: int, size: int, factor: Any, mode: str, aligned: Any, antialias: bool
) -> Tensor:
    length, cubic = x.shape[axis], mode == "bicubic"
    if mode not in _BLENDING:
        sources = resampling.nearest(length, size, factor, centred=mode == "nearest-exact")
        return b._take(x, b.asarray(sources, "int64"), axis)
    numbers, spacing = np.arange(size, dtype=np.float64), 1 / factor if factor else length / size
    places = numbers * (length - 1) / max(size - 1, 1) if aligned else (numbers + 0.5) * spacing - 0.5
    if antialias:
        return resampling.resample(b, x, axis, resampling.smoothing(places, length, spacing, cubic=cubic))
    return resampling.resample(b, x, axis, resampling.interpolating(places, cubic=cubic))


class Resizing:
    @reduction(
        ALGEBRAIC,
        FLOATING,
        contract=_interpolate,
        example=Example(Sample(1, 1, 4, 4), (3, 6), mode="bilinear"),
    )
    def interpolate(
        self: Backend,
        x: Tensor,
        size: Shape | None = None,
        scale_factor: float | tuple[float, ...] | None = None,
        mode: Mode = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
    ) -> Tensor:
        """`x` (N, C, ...) with its one to three axes of pixels at `size`, or ⌊length × `scale_factor`⌋.

        With f for `scale_factor`, or else the ratio of the sizes, result i is pixel ⌊i / f⌋ for "nearest" and
        ⌊(i + ½) / f⌋ for "nearest-exact". "area" is `adaptive_avg_pool2d`. The others blend the pixels around
        (i + ½) / f − ½, a place that may be rounded to float32; next to NaN or inf their result is
        unspecified.
        """
        sizes = as_tuple(size) if scale_factor is None else scaled_size(x, as_tuple(scale_factor))
        if mode == "area":
            return averaged_to(self, x, sizes)
        for at, new in enumerate(sizes):
            factor = scale_factor and as_tuple(scale_factor)[at]
            x = _resized(self, x, at + 2, new, factor, mode, align_corners, antialias)
        return x
