"""Convolutions, with the channels first. One contract and one body serve every rank."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from .._algorithms.windows import Window, overlap_add, per_axis, windows
from .._core.arguments import require
from .._core.declare import ALGEBRAIC, product
from .._core.dtypes import FLOATING
from .._core.example import Example, Sample
from .._core.op import Kernel, Shape, Tensor, op_names

if TYPE_CHECKING:
    from .._backend import Backend

SPATIAL_AXES = {1: "L", 2: "H, W", 3: "D, H, W"}


def _require_ranks(axes: int, x: Tensor, weight: Tensor, channels: str) -> None:
    fits, spatial = x.ndim == weight.ndim == axes + 2 and 0 not in weight.shape, SPATIAL_AXES[axes]
    require(fits, f"needs x as (N, C, {spatial}) and weight as ({channels}, {spatial})")


def _require_bias(bias: Tensor | None, outputs: int) -> None:
    require(bias is None or tuple(bias.shape) == (outputs,), "bias must have the shape (O,)")


def _steps(axes: int, stride: Any, padding: Any, dilation: Any) -> list[tuple[int, ...]]:
    options = ((stride, "stride", 1), (padding, "padding", 0), (dilation, "dilation", 1))
    return [per_axis(value, axes, what, least) for value, what, least in options]


def _windows_of(weight: Tensor, stride: Any, dilation: Any) -> list[Window]:
    return [Window(*each) for each in zip(weight.shape[2:], stride, dilation, strict=True)]


def _convolution(
    axes: int, b: Backend, run: Kernel, x: Tensor, weight: Tensor, bias: Tensor, *options: Any
) -> Tensor:
    stride, padding, dilation, groups = options
    _require_ranks(axes, x, weight, "O, I")
    fits = groups > 0 and x.shape[1] == weight.shape[1] * groups and weight.shape[0] % groups == 0
    require(fits, f"the channels don't fit groups={groups}")
    _require_bias(bias, weight.shape[0])
    word, padding = (padding, 0) if isinstance(padding, str) else ("valid", padding)
    require(word in ("valid", "same"), f"padding must be 'valid', 'same' or integers, not {word!r}")
    stride, padding, dilation = _steps(axes, stride, padding, dilation)
    kernel = _windows_of(weight, stride, dilation)
    if word == "same":
        require(max(stride) == 1, "padding='same' needs a stride of 1")
        padding = tuple((window.reach - 1) // 2 for window in kernel)
        for axis, window in enumerate(kernel, 2):
            x = b._pad(x, axis, 0, (window.reach - 1) % 2)
    for length, margin, window in zip(x.shape[2:], padding, kernel, strict=True):
        require(window.reach <= length + 2 * margin, "the kernel is larger than the padded input")
    return run(x, weight, bias, stride, padding, dilation, groups)


def _transposed_convolution(
    axes: int, b: Backend, run: Kernel, x: Tensor, weight: Tensor, bias: Tensor, *options: Any
) -> Tensor:
    stride, padding, extra, groups, dilation = options
    _require_ranks(axes, x, weight, "C, O")
    fits = groups > 0 and x.shape[1] == weight.shape[0] and x.shape[1] % groups == 0
    require(fits, f"the channels don't fit groups={groups}")
    _require_bias(bias, weight.shape[1] * groups)
    stride, padding, dilation = _steps(axes, stride, padding, dilation)
    extra = per_axis(extra, axes, "output_padding", 0)
    for length, margin, more, window in zip(
        x.shape[2:], padding, extra, _windows_of(weight, stride, dilation), strict=True
    ):
        require(more < max(window.step, window.gap), "output_padding must be less than stride or dilation")
        require(length > 0 and _spread(length, window) + more > 2 * margin, "the result would be empty")
    return run(x, weight, bias, stride, padding, extra, groups, dilation)


def _spread(length: int, window: Window) -> int:
    return (length - 1) * window.step + window.reach


def per_channel(b: Backend, values: Tensor, like: Tensor) -> Tensor:
    """A vector, shaped to broadcast along axis 1 of `like`."""
    return b.reshape(values, (like.shape[1], *[1] * (like.ndim - 2)))


def _convolve(b: Backend, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, dilation, groups = options
    for axis, (margin, window) in enumerate(
        zip(padding, _windows_of(weight, stride, dilation), strict=True), 2
    ):
        x = windows(b, b._pad(x, axis, margin, margin), axis, window, 2)
        x = b.reshape(x, (x.shape[0], x.shape[1] * window.taps, *x.shape[3:]))
    (batch, channels, *lengths), outputs = x.shape, weight.shape[0]
    patches = b.reshape(x, (batch, groups, channels // groups, math.prod(lengths)))
    filters = b.reshape(weight, (groups, outputs // groups, channels // groups))
    out = b.reshape(b.matmul(filters, patches), (batch, outputs, *lengths))
    return out if bias is None else b.add(out, per_channel(b, bias, out))


def _convolve_transposed(b: Backend, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    (stride, padding, extra, groups, dilation), (batch, channels, *lengths) = options, x.shape
    filters = b.matrix_transpose(b.reshape(weight, (groups, channels // groups, -1)))
    out = b.matmul(filters, b.reshape(x, (batch, groups, channels // groups, math.prod(lengths))))
    out = b.reshape(out, (batch, groups * weight.shape[1], *weight.shape[2:], *lengths))
    # Each axis of taps goes before its axis of positions.
    out = b.permute_dims(out, (0, 1, *[at + n for at in range(2, x.ndim) for n in (0, len(lengths))]))
    for at, window in enumerate(_windows_of(weight, stride, dilation)):
        whole = _spread(lengths[at], window) + extra[at]
        out = b._slice(overlap_add(b, out, at + 2, window, whole), at + 2, padding[at], whole - padding[at])
    return out if bias is None else b.add(out, per_channel(b, bias, out))


def _declared(contract: Kernel, x: Sample, weight: Sample, padding: int) -> Any:
    return product(
        ALGEBRAIC,
        FLOATING,
        operands=("x", "weight", "bias"),
        contract=partial(contract, len(x.shape) - 2),
        example=Example(x, weight, padding=padding),
    )


class Convolution:
    @_declared(_convolution, Sample(1, 4, 4), Sample(2, 4, 2), 1)
    def conv1d(
        self: Backend,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Shape = 1,
        padding: Shape | str = 0,
        dilation: Shape = 1,
        groups: int = 1,
    ) -> Tensor:
        """`conv2d` along one axis, of `x` (N, C, L)."""
        return _convolve(self, x, weight, bias, stride, padding, dilation, groups)

    @_declared(_convolution, Sample(1, 1, 4, 4), Sample(4, 1, 2, 2), 1)
    def conv2d(
        self: Backend,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Shape = 1,
        padding: Shape | str = 0,
        dilation: Shape = 1,
        groups: int = 1,
    ) -> Tensor:
        """The cross-correlation of `x` (N, C, H, W) with `weight` (O, C / groups, H, W), plus `bias`.

        `padding` may be "valid" for none, or "same" for a result as large as `x`.
        """
        return _convolve(self, x, weight, bias, stride, padding, dilation, groups)

    @_declared(_convolution, Sample(1, 1, 2, 2, 4), Sample(2, 1, 2, 2, 2), 1)
    def conv3d(
        self: Backend,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Shape = 1,
        padding: Shape | str = 0,
        dilation: Shape = 1,
        groups: int = 1,
    ) -> Tensor:
        """`conv2d` along three axes, of `x` (N, C, D, H, W)."""
        return _convolve(self, x, weight, bias, stride, padding, dilation, groups)

    @_declared(_transposed_convolution, Sample(1, 4, 4), Sample(4, 2, 2), 0)
    def conv_transpose1d(
        self: Backend,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Shape = 1,
        padding: Shape = 0,
        output_padding: Shape = 0,
        groups: int = 1,
        dilation: Shape = 1,
    ) -> Tensor:
        """`conv_transpose2d` along one axis, of `x` (N, C, L)."""
        return _convolve_transposed(self, x, weight, bias, stride, padding, output_padding, groups, dilation)

    @_declared(_transposed_convolution, Sample(1, 1, 4, 4), Sample(1, 4, 2, 2), 0)
    def conv_transpose2d(
        self: Backend,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Shape = 1,
        padding: Shape = 0,
        output_padding: Shape = 0,
        groups: int = 1,
        dilation: Shape = 1,
    ) -> Tensor:
        """The transpose of `conv2d`, for `x` (N, C, H, W) and `weight` (C, O / groups, H, W), plus `bias`.

        `padding` is cut from both ends of each axis of the result, and `output_padding` is added to the far
        one.
        """
        return _convolve_transposed(self, x, weight, bias, stride, padding, output_padding, groups, dilation)


FORWARD_CONVOLUTIONS = op_names("conv1d", "conv2d", "conv3d")
TRANSPOSED_CONVOLUTIONS = op_names("conv_transpose1d", "conv_transpose2d")
CONVOLUTIONS = FORWARD_CONVOLUTIONS + TRANSPOSED_CONVOLUTIONS
