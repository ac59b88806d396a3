"""What torch's own kernels get wrong on NVIDIA GPUs."""

from __future__ import annotations

from typing import Any

import torch

from ...._core.dtypes import FLOATS, HALVES
from ...._core.layer import Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed, has_empty_operand, is_tracked, upcast
from ...._ops.attention import causal_mask
from ..._shared.long_sums import LONG, LONG_SUM_DTYPES, scan_in_blocks
from ..._shared.remedies import may_mask_a_whole_row
from .nn import may_have_huge_scores
from .spatial import on_a_copy_by_rows

_CUDA = ("cuda",)
# The fused kernels load this many bytes at a time.
_ALIGNMENT = 16
# In pixels for each one of the result. The weights of that many fit in shared memory, in any dtype.
_WIDEST_SMOOTHING = 16


def _has_channels_last(site: Site, x: Tensor, *_: Any) -> bool:
    return bool(x.stride(1) <= max(x.stride()[2:]))


def _pads_with_channels_last(site: Site, x: Tensor, size: Any, stride: Any, padding: Any, *_: Any) -> bool:
    return any(padding) and _has_channels_last(site, x) and site.b._is_tracked(x)


def _thins_by_an_inexact_ratio(site: Site, x: Tensor, size: Any, factors: Any, mode: str, *_: Any) -> bool:
    """The gradient divides the lengths the other way round, which is exact only for a power of two."""
    pairs = zip(x.shape[2:], size, strict=True) if size and mode.startswith("nearest") else ()
    return site.b._is_tracked(x) and any((length // new).bit_count() > 1 for length, new in pairs)


def _has_groups_and_a_flat_axis(site: Site, x: Tensor, *options: Any) -> bool:
    return options[-1] > 1 and 1 in x.shape[2:]


def _averages_a_batch_of_one_channel(site: Site, x: Tensor, size: Any, *options: Any) -> bool:
    """Whatever the strides of x are, since a tangent has its own."""
    return x.shape[1] == 1 and x.shape[0] > 1 and (not options or options[1] == "area")


def _with_the_batch_as_channels(site: Site, x: Tensor, size: Any, *options: Any) -> Tensor:
    return site.inner(x.transpose(0, 1), size, *options).reshape(*x.shape[:2], *size)


def _smooths_over_many_pixels(site: Site, x: Tensor, size: Any, *options: Any) -> bool:
    pairs = zip(x.shape[2:], size, strict=True) if size and options[-1] else ()
    return any(length > _WIDEST_SMOOTHING * new for length, new in pairs)


def _starts_anywhere(x: Tensor | None) -> bool:
    """A compiler can't read an offset."""
    return (
        x is not None
        and not torch.compiler.is_compiling()
        and bool(x.storage_offset() * x.element_size() % _ALIGNMENT)
    )


def _with_aligned_operands(site: Site, *args: Any) -> Any:
    return site.inner(*[x.clone() if _starts_anywhere(x) else x for x in args[:5]], *args[5:])


def _with_a_plain_mean(site: Site, x: Tensor, mean: Tensor, *rest: Any) -> Any:
    y, moved, var = site.inner(x, mean, *rest)
    wide, momentum = torch.promote_types(x.dtype, torch.float32), rest[-2]
    plain = x.detach().mean((0, *range(2, x.ndim)), dtype=wide) * momentum + mean * (1 - momentum)
    return y, torch.where(moved.isnan(), plain.to(moved.dtype), moved), var


def _aligned(x: Tensor) -> Tensor:
    unit, (batch, head, row, _) = _ALIGNMENT // x.element_size(), x.stride()
    has_aligned_steps = not (batch % unit or head % unit or row % unit)
    # An axis of length 1 may have any stride in a contiguous tensor, and the kernels check it.
    if not _starts_anywhere(x) and (has_aligned_steps or (x.is_contiguous() and 1 not in x.shape)):
        return x
    return x.clone(memory_format=torch.contiguous_format)


def _with_aligned_rows(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, *options: Any) -> Tensor:
    return site.inner(
        _aligned(q), _aligned(k), _aligned(v), mask if mask is None else _aligned(mask), *options
    )


def _with_masked_rows_zeroed(
    site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float
) -> Tensor:
    seen: Any = True if mask is None else mask if mask.dtype is torch.bool else mask != -torch.inf
    if causal:
        seen = causal_mask(site.b, q.shape[2], k.shape[2]) & seen
    return torch.where(seen.any(-1, keepdim=True), site.inner(q, k, v, mask, causal, scale), 0)


def _scans_a_long_outer_axis(site: Site, x: Tensor, axis: int, *_: Any) -> bool:
    return axis < x.ndim - 1 and x.shape[axis] > LONG


def _by_plain_nans(site: Site, x: Tensor, axis: int, *options: Any) -> Tensor:
    if site.op.name == "sort" and site.b._is_tracked(x):
        return x.gather(axis, site.b.argsort(x.detach(), axis=axis, descending=options[0]))
    return site.inner(torch.where(x.isnan(), torch.nan, x), axis, *options)


CUDA = [
    Repair(
        ("sort", "argsort"),
        _by_plain_nans,
        FLOATS,
        _CUDA,
        fault="a NaN whose sign is set comes first",
        case="argsort/correctness/float32/negative-nan",
    ),
    Repair(
        "attention",
        composed,
        (*HALVES, "float32"),
        _CUDA,
        when=may_have_huge_scores,
        fault="the gradient recovers the weights from a rounded logsumexp",
        case="attention/gradient/float32/large",
    ),
    Repair(
        "cumulative_sum",
        scan_in_blocks,
        LONG_SUM_DTYPES,
        _CUDA,
        when=_scans_a_long_outer_axis,
        fault="one thread sums each line in one accumulator",
        case="cumulative_sum/correctness/float32/inner-axis-like-terms-n",
    ),
    Repair(
        "attention",
        _with_masked_rows_zeroed,
        HALVES,
        _CUDA,
        when=may_mask_a_whole_row,
        fault="a fully masked row attends to every key",
        case="attention/correctness/bfloat16/fused-decode-fully-masked-row",
    ),
    Repair(
        ("avg_pool1d", "avg_pool2d"),
        on_a_copy_by_rows,
        devices=_CUDA,
        when=_pads_with_channels_last,
        fault="with the channels last in memory, the gradient leaves out the padding",
        case="avg_pool2d/gradient/float32/channels-last",
    ),
    Repair(
        "interpolate",
        composed,
        devices=_CUDA,
        when=_thins_by_an_inexact_ratio,
        fault="the gradient goes to other pixels than were picked",
        case="interpolate/gradient/float32/nearest-exact-to-one-pixel",
    ),
    Repair(
        "group_norm",
        upcast,
        HALVES,
        _CUDA,
        when=is_tracked,
        fault="the mean that the gradient reads is rounded to 16 bits",
        case="group_norm/gradient/bfloat16/long-n",
    ),
    Repair(
        "group_norm",
        upcast,
        ("float16",),
        _CUDA,
        when=argument("eps", "is under 1e-5", lambda eps: eps < 1e-5),
        fault="eps is rounded to float16",
        case="group_norm/correctness/float16/tiny-eps",
    ),
    Repair(
        "batch_norm",
        _with_a_plain_mean,
        devices=_CUDA,
        when=argument("training", "is set", bool),
        fault="the mean of a channel that holds inf is NaN",
        case="batch_norm/correctness/float32/inf-among-numbers",
    ),
    Repair(
        "interpolate",
        composed,
        devices=_CUDA,
        when=has_empty_operand,
        fault="with antialias, an empty batch is an invalid launch",
        case="interpolate/correctness/float32/antialias-of-no-images",
    ),
    Repair(
        "interpolate",
        composed,
        devices=_CUDA,
        when=_smooths_over_many_pixels,
        fault="with antialias, a large reduction is refused",
        case="interpolate/correctness/float32/antialias-a-hundredfold",
    ),
    Repair(
        "batch_norm",
        _with_aligned_operands,
        devices=_CUDA,
        fault="a view that isn't aligned makes the device refuse every later call",
        case="batch_norm/correctness/float32/channels-last-unaligned",
    ),
    Repair(
        ("max_pool1d", "max_pool2d"),
        on_a_copy_by_rows,
        ("float64",),
        _CUDA,
        when=_has_channels_last,
        fault="with the channels last in memory, it may make the device refuse every later call",
        case="max_pool1d/correctness/float64/one-channel-last",
    ),
    Repair(
        "conv3d",
        on_a_copy_by_rows,
        devices=_CUDA,
        when=_has_groups_and_a_flat_axis,
        fault="the depthwise kernel steps by the stride of a padded axis of length 1",
        case="conv3d/correctness/float32/depthwise-flat-axis",
    ),
    Repair(
        ("adaptive_avg_pool2d", "interpolate"),
        _with_the_batch_as_channels,
        devices=_CUDA,
        when=_averages_a_batch_of_one_channel,
        fault="it steps from image to image by the stride of their one channel",
        case="adaptive_avg_pool2d/correctness/float32/one-channel-rotated",
    ),
    Repair(
        ("eig", "eigvals"),
        on_a_copy_by_rows,
        devices=_CUDA,
        fault="a matrix that is stored by columns is overwritten",
        case="eig/correctness/float32/transposed",
    ),
    Repair(
        "attention",
        _with_aligned_rows,
        devices=_CUDA,
        fault="a fused kernel is chosen for views that it then can't load",
        case="attention/correctness/float32/inner",
    ),
]
