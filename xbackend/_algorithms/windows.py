"""Sliding windows along one axis, of which convolutions, pooling and `stft` are made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from .._core.arguments import integer, require, with_length
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

# Up to here a slice for each tap is faster than one gather.
_FEW_TAPS = 8


class Window(NamedTuple):
    """`taps` elements that are `gap` apart. The next window is `step` further on."""

    taps: int
    step: int
    gap: int = 1

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.gap + 1

    def count(self, length: int) -> int:
        """How many fit in `length`."""
        return (length - self.reach) // self.step + 1

    def positions(self, b: Backend, count: int) -> Tensor:
        """Of the first tap of each window, then of the second, and so on."""
        taps = b.reshape(b.multiply(b.arange(self.taps), self.gap), (self.taps, 1))
        return b.reshape(b.add(taps, b.multiply(b.arange(count), self.step)), (self.taps * count,))


def per_axis(value: Any, axes: int, what: str, least: int) -> tuple[int, ...]:
    """An option that is one integer, or one for each of the `axes`."""
    given = [integer(one, what) for one in (value if isinstance(value, (tuple, list)) else (value,))]
    fits = len(given) in (1, axes) and min(given) >= least
    require(fits, f"{what} must be one integer of at least {least}, or one for each axis, not {value}")
    return tuple(given * (axes // len(given)))


def windows(b: Backend, x: Tensor, axis: int, window: Window, at: int) -> Tensor:
    """`x` with its windows along `axis`, and their taps along a new axis `at`."""
    taps, count = window.taps, window.count(x.shape[axis])
    if taps > _FEW_TAPS:
        gathered = b._take(x, window.positions(b, count), axis)
        return b.moveaxis(b.reshape(gathered, with_length(x.shape, axis, taps, count)), axis, at)
    span = (count - 1) * window.step + 1
    # One broadcast, so that the taps' gradients meet in one `sum`, whose order a mode fixes.
    copies = zip(
        range(0, window.reach, window.gap), b.unstack(b.broadcast_to(x, (taps, *x.shape))), strict=True
    )
    return b.stack(
        [b._slice(copy, axis, start, start + span, window.step) for start, copy in copies], axis=at
    )


def overlap_add(b: Backend, x: Tensor, axis: int, window: Window, length: int) -> Tensor:
    """The transpose of `windows`, for taps at `axis` and windows at the next, onto an axis of `length`."""
    before, (taps, count, *after) = tuple(x.shape[:axis]), x.shape[axis:]
    zeros, dtype = b.zeros((*before, length, *after), dtype=b.dtype(x)), b.dtype(x)
    values = b.reshape(x, (*before, taps * count, *after))
    return b._kernels["index_add"][dtype](zeros, window.positions(b, count), values, axis)
