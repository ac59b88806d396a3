"""Convolution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._core.arguments import as_tuple, integer, require
from .._core.declare import (
    ALGEBRAIC,
    product,
)
from .._core.dtypes import FLOATING
from .._core.example import Example, Sample
from .._core.op import Kernel, Shape, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _pair(value: Any, what: str, least: int) -> tuple[int, int]:
    pair = [integer(one, what) for one in (value if isinstance(value, (tuple, list)) else (value, value))]
    fits = len(pair) == 2 and min(pair) >= least
    require(fits, f"{what} must be one or two integers of at least {least}, not {value}")
    return pair[0], pair[1]


def _conv2d(
    b: Backend,
    run: Kernel,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    require(
        x.ndim == weight.ndim == 4 and 0 not in weight.shape,
        "needs x as (N, C, H, W) and weight as (O, I, H, W)",
    )
    fits = (
        integer(groups, "groups") > 0
        and x.shape[1] == weight.shape[1] * groups
        and weight.shape[0] % groups == 0
    )
    require(fits, f"the channels don't fit groups={groups}")
    require(bias is None or tuple(bias.shape) == (weight.shape[0],), "bias must have the shape (O,)")
    stride, padding, dilation = (
        _pair(stride, "stride", 1),
        _pair(padding, "padding", 0),
        _pair(dilation, "dilation", 1),
    )
    for side in (0, 1):
        reach = (weight.shape[2 + side] - 1) * dilation[side]
        require(reach < x.shape[2 + side] + 2 * padding[side], "the kernel is larger than the padded input")
    return run(x, weight, bias, stride, padding, dilation, groups)


class Convolution:
    @product(
        ALGEBRAIC,
        FLOATING,
        operands=("x", "weight", "bias"),
        contract=_conv2d,
        example=Example(Sample(1, 1, 4, 4), Sample(4, 1, 2, 2), padding=1),
    )
    def conv2d(
        self: Backend,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Shape = 1,
        padding: Shape = 0,
        dilation: Shape = 1,
        groups: int = 1,
    ) -> Tensor:
        """The cross-correlation of `x` (N, C, H, W) with `weight` (O, C / groups, H, W), plus `bias`."""
        for axis, step, margin, gap in zip(
            (2, 3), as_tuple(stride), as_tuple(padding), as_tuple(dilation), strict=True
        ):
            x, taps = self._pad(x, axis, margin, margin), weight.shape[axis]
            span = x.shape[axis] - (taps - 1) * gap
            # One broadcast, so that the taps' gradients meet in one `sum`, whose order a mode fixes.
            copies = enumerate(self.unstack(self.broadcast_to(x, (taps, *x.shape))))
            windows = self.stack(
                [self._slice(copy, axis, tap * gap, tap * gap + span, step) for tap, copy in copies], axis=2
            )
            x = self.reshape(windows, (x.shape[0], x.shape[1] * taps, *windows.shape[3:]))
        (batch, channels, height, width), outputs = x.shape, weight.shape[0]
        patches = self.reshape(x, (batch, groups, channels // groups, height * width))
        filters = self.reshape(weight, (groups, outputs // groups, channels // groups))
        out = self.reshape(self.matmul(filters, patches), (batch, outputs, height, width))
        return out if bias is None else self.add(out, self.reshape(bias, (outputs, 1, 1)))
