"""Pooling, with the channels first. One contract and one body serve every rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from .._algorithms.resampling import even_parts, resample
from .._algorithms.windows import Window, per_axis, windows
from .._core.arguments import require
from .._core.declare import ALGEBRAIC, SPREADING, reduction
from .._core.dtypes import FLOATING
from .._core.example import Example, Sample
from .._core.op import Kernel, Shape, Tensor
from .convolution import SPATIAL_AXES

if TYPE_CHECKING:
    from .._backend import Backend

_LINES, _IMAGE = Sample(1, 4, 4), Sample(1, 1, 4, 4)


def _require_channels_first(x: Tensor, axes: int) -> None:
    require(
        x.ndim == axes + 2 and 0 not in x.shape[2:],
        f"needs x as (N, C, {SPATIAL_AXES[axes]}), with some pixels",
    )


def _count(length: int, margin: int, window: Window, ceil_mode: bool) -> int:
    """With `ceil_mode` the last window may overhang, but it starts before the far margin."""
    count = window.count(length + 2 * margin + (window.step - 1 if ceil_mode else 0))
    return count - 1 if ceil_mode and (count - 1) * window.step >= length + margin else count


def _geometry(
    x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[tuple[int, ...]]:
    axes = x.ndim - 2
    size, padding = per_axis(size, axes, "kernel_size", 1), per_axis(padding, axes, "padding", 0)
    stride, dilation = (
        per_axis(size if stride is None else stride, axes, "stride", 1),
        per_axis(dilation, axes, "dilation", 1),
    )
    for length, margin, *window in zip(x.shape[2:], padding, size, stride, dilation, strict=True):
        require(2 * margin <= window[0], "padding must be at most half of kernel_size")
        require(
            _count(length, margin, Window(*window), ceil_mode) > 0,
            "the kernel is larger than the padded input",
        )
    return [size, stride, padding, dilation]


def _max_pool(axes: int, b: Backend, run: Kernel, x: Tensor, *options: Any) -> Tensor:
    _require_channels_first(x, axes)
    return run(x, *_geometry(x, *options), options[-1])


def _avg_pool(
    axes: int, b: Backend, run: Kernel, x: Tensor, size: Any, stride: Any, padding: Any, *rest: Any
) -> Tensor:
    _require_channels_first(x, axes)
    require(0 not in rest[2:], "divisor_override must not be 0")
    return run(x, *_geometry(x, size, stride, padding, 1, rest[0])[:3], *rest)


def _adaptive_pool(b: Backend, run: Kernel, x: Tensor, size: Any) -> Tensor:
    _require_channels_first(x, 2)
    if isinstance(size, (tuple, list)) and len(size) == 2:
        size = [length if one is None else one for one, length in zip(size, x.shape[2:], strict=True)]
    return run(x, per_axis(size, 2, "output_size", 1))


def _sweeps(
    x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Iterator[tuple[int, int, Window, int]]:
    """Each axis with its margin, its window and how many of those there are."""
    for axis, (margin, *each) in enumerate(zip(padding, size, stride, dilation, strict=True), 2):
        yield axis, margin, Window(*each), _count(x.shape[axis], margin, Window(*each), ceil_mode)


def _pooled(b: Backend, x: Tensor, reduce: Kernel, beyond: float, *geometry: Any) -> Tensor:
    for axis, margin, window, count in _sweeps(x, *geometry):
        overhang = max((count - 1) * window.step + window.reach - margin - x.shape[axis], 0)
        x = reduce(windows(b, b._pad(x, axis, margin, overhang, beyond), axis, window, 0), axis=0)
    return x


def _averaged(
    b: Backend,
    x: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    with_margins: bool,
    divisor: Any = None,
) -> Tensor:
    geometry = size, stride, padding, (1,) * len(size), ceil_mode
    if divisor is None:
        divisor = 1
        for axis, margin, window, count in _sweeps(x, *geometry):
            low, high = (-margin, x.shape[axis] + margin) if with_margins else (0, x.shape[axis])
            starts = range(-margin, count * window.step - margin, window.step)
            terms = b.asarray(
                [min(start + window.taps, high) - max(start, low) for start in starts], b.dtype(x)
            )
            divisor = b.multiply(divisor, b.reshape(terms, (count, *[1] * (x.ndim - axis - 1))))
    return b.divide(_pooled(b, x, b.sum, 0, *geometry), divisor)


def averaged_to(b: Backend, x: Tensor, size: tuple[int, ...]) -> Tensor:
    """The means of the parts of each axis after the channels."""
    for axis, parts in enumerate(size, 2):
        length = x.shape[axis]
        if length % parts:
            x = resample(b, x, axis, even_parts(length, parts), masked=True)
        else:
            x = b.mean(
                b.reshape(x, (*x.shape[:axis], parts, length // parts, *x.shape[axis + 1 :])), axis=axis + 1
            )
    return x


class Pooling:
    @reduction(SPREADING, FLOATING, widens=True, contract=partial(_max_pool, 1), example=Example(_LINES, 2))
    def max_pool1d(
        self: Backend,
        x: Tensor,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Shape = 0,
        dilation: Shape = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        """`max_pool2d` along one axis, of `x` (N, C, L)."""
        return _pooled(self, x, self.max, -math.inf, kernel_size, stride, padding, dilation, ceil_mode)

    @reduction(SPREADING, FLOATING, widens=True, contract=partial(_max_pool, 2), example=Example(_IMAGE, 2))
    def max_pool2d(
        self: Backend,
        x: Tensor,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Shape = 0,
        dilation: Shape = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The largest element of each window of `x` (N, C, H, W), or its NaN. The padding is −inf.

        `stride` is `kernel_size` by default. With `ceil_mode` a last window may overhang, unless it would
        start in the padding.
        """
        return _pooled(self, x, self.max, -math.inf, kernel_size, stride, padding, dilation, ceil_mode)

    @reduction(ALGEBRAIC, FLOATING, contract=partial(_avg_pool, 1), example=Example(_LINES, 2))
    def avg_pool1d(
        self: Backend,
        x: Tensor,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Shape = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        """`avg_pool2d` along one axis, of `x` (N, C, L)."""
        return _averaged(self, x, kernel_size, stride, padding, ceil_mode, count_include_pad)

    @reduction(ALGEBRAIC, FLOATING, contract=partial(_avg_pool, 2), example=Example(_IMAGE, 2))
    def avg_pool2d(
        self: Backend,
        x: Tensor,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Shape = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each of `max_pool2d`'s windows, or its sum over `divisor_override`.

        The padding counts as zeros if `count_include_pad`. What overhangs it with `ceil_mode` never counts.
        """
        return _averaged(
            self, x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        )

    @reduction(ALGEBRAIC, FLOATING, contract=_adaptive_pool, example=Example(_IMAGE, 3))
    def adaptive_avg_pool2d(
        self: Backend, x: Tensor, output_size: int | tuple[int | None, int | None]
    ) -> Tensor:
        """The means of `output_size` parts of `x` (N, C, H, W). None keeps an axis as it is.

        Of n parts of a length L, the ith runs from ⌊i L / n⌋ up to ⌈(i + 1) L / n⌉.
        """
        return averaged_to(self, x, per_axis(output_size, 2, "output_size", 1))
