"""What torch's kernels get wrong on NVIDIA GPUs."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from ...._core.dtypes import FLOATS, HALVES, SINGLE
from ...._core.layer import Repair, Site
from ...._core.op import Kernel, Tensor
from ...._core.replacements import composed, is_tracked, upcast
from ...._ops.attention import causal_mask
from ...._ops.convolution import CONVOLUTIONS, per_channel
from ..._shared.long_sums import LONG, LONG_SUM_DTYPES, scan_in_blocks
from ..._shared.nesting import differentiated_again
from ..._shared.remedies import may_mask_a_whole_row
from .nn import may_have_huge_scores

_CUDA = ("cuda",)
_ONE_AT_A_TIME = threading.RLock()
# The fused attention kernels load this many bytes at a time.
_ALIGNMENT = 16


@torch.compiler.assume_constant_result
def _only_cudnn_rounds() -> bool:
    return torch.backends.cudnn.conv.fp32_precision == "tf32" != torch.backends.cuda.matmul.fp32_precision


def _tf32_was_not_asked_for(site: Site, *_: Any) -> bool:
    """It is cuDNN's default. Someone who allows it in matrix products, or uses autocast, wants the speed."""
    return _only_cudnn_rounds() and not torch.is_autocast_enabled("cuda")


@contextmanager
def _tf32_off() -> Iterator[None]:
    """The switch is the whole process's, so it is off only while a kernel is launched."""
    conv = torch.backends.cudnn.conv
    with _ONE_AT_A_TIME:
        before, conv.fp32_precision = conv.fp32_precision, "ieee"
        try:
            yield
        finally:
            conv.fp32_precision = before


def _options(site: Site, options: Sequence[Any]) -> dict[str, Any]:
    """Those that follow a convolution's three tensors."""
    return dict(zip(site.op.parameters[3:], options, strict=True))


def _convolution_by(
    launch: Kernel, site: Site, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
) -> Tensor:
    """The kernel and its gradient's, each run as `launch(kernel, *tensors)`."""
    # Neither a compiler nor torch's second derivative would go through `launch`.
    if torch.compiler.is_compiling() or differentiated_again():
        return composed(site, x, weight, bias, *options)
    wanted, named = (site.b._is_tracked(x), site.b._is_tracked(weight), False), _options(site, options)
    is_transposed, extra = "output_padding" in named, named.get("output_padding", (0,) * (x.ndim - 2))
    geometry = named["stride"], named["padding"], named["dilation"], is_transposed, extra, named["groups"]

    def convolve(x: Tensor, weight: Tensor) -> tuple[Tensor]:
        return (torch.convolution(x, weight, None, *geometry),)

    def gradients(*tensors: Tensor) -> Sequence[Tensor]:
        return torch.ops.aten.convolution_backward(*tensors, None, *geometry, wanted)[:2]

    def backward(inputs: Sequence[Tensor], _: Any, cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
        return launch(gradients, *cotangents, *inputs)

    (out,) = site.b.with_gradient(partial(launch, convolve), backward, [x, weight])
    return out if bias is None else out + per_channel(site.b, bias, out)


def _launch_without_tf32(kernel: Kernel, *tensors: Tensor) -> Sequence[Tensor]:
    with _tf32_off():
        return kernel(*tensors)


def _without_tf32(site: Site, *args: Any) -> Tensor:
    return _convolution_by(_launch_without_tf32, site, *args)


def _may_read_values(site: Site, *_: Any) -> bool:
    """Under a compiler no value can be read, and autocast has chosen speed."""
    return not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cuda")


def _has_groups(site: Site, *args: Any) -> bool:
    return _options(site, args[3:])["groups"] > 1 and _may_read_values(site)


def _total(tensors: Sequence[Tensor | None]) -> Tensor:
    return sum(x.sum(dtype=torch.float32) for x in tensors if x is not None)


def _launch_in_float32(kernel: Kernel, *tensors: Tensor) -> Sequence[Tensor | None]:
    results = _launch_without_tf32(kernel, *[x.float() for x in tensors])
    return tuple(x if x is None else x.to(tensors[0].dtype) for x in results)


def _in_float32_if_nan(site: Site, *args: Any) -> Tensor:
    """The tensor cores take several groups as one, with weights of 0 between them, and 0 × inf is NaN."""

    def launch(kernel: Kernel, *tensors: Tensor) -> Sequence[Tensor | None]:
        results = kernel(*tensors)
        return _launch_in_float32(kernel, *tensors) if site.b._peek(_total(results).isnan()) else results

    return _convolution_by(launch, site, *args)


def _in_float32_unless_finite(site: Site, *args: Any) -> Tensor:
    def launch(kernel: Kernel, *tensors: Tensor) -> Sequence[Tensor | None]:
        is_finite = site.b._peek(_total(tensors).isfinite())
        return kernel(*tensors) if is_finite else _launch_in_float32(kernel, *tensors)

    return _convolution_by(launch, site, *args)


def _on_a_copy_by_rows(site: Site, x: Tensor, *options: Any) -> Any:
    return site.inner(x.clone(memory_format=torch.contiguous_format), *options)


def _pads_with_channels_last(site: Site, x: Tensor, size: Any, stride: Any, padding: Any, *_: Any) -> bool:
    return any(padding) and x.stride(1) <= max(x.stride()[2:]) and site.b._is_tracked(x)


def _thins_by_an_inexact_ratio(site: Site, x: Tensor, size: Any, factors: Any, mode: str, *_: Any) -> bool:
    """The gradient divides the lengths the other way round, which is exact only for a power of two."""
    pairs = zip(x.shape[2:], size, strict=True) if size and mode.startswith("nearest") else ()
    return site.b._is_tracked(x) and any((length // new).bit_count() > 1 for length, new in pairs)


def _aligned(x: Tensor) -> Tensor:
    # A compiler can't read an offset.
    offset, unit = 0 if torch.compiler.is_compiling() else x.storage_offset(), _ALIGNMENT // x.element_size()
    batch, head, row, _ = x.stride()
    has_aligned_steps = not (batch % unit or head % unit or row % unit)
    # An axis of length 1 may have any stride in a contiguous tensor, and the kernels check it.
    if offset % unit == 0 and (has_aligned_steps or (x.is_contiguous() and 1 not in x.shape)):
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
        CONVOLUTIONS,
        _without_tf32,
        SINGLE,
        _CUDA,
        when=_tf32_was_not_asked_for,
        fault="cuDNN rounds float32 operands to TF32",
        case="conv2d/correctness/float32/k=1025",
    ),
    Repair(
        CONVOLUTIONS,
        _in_float32_if_nan,
        HALVES,
        _CUDA,
        when=_has_groups,
        fault="an inf or a NaN in one group makes NaN of others",
        case="conv2d/correctness/bfloat16/inf-in-one-group",
    ),
    Repair(
        "conv3d",
        _in_float32_unless_finite,
        ("float16",),
        _CUDA,
        when=_may_read_values,
        fault="a sum of −inf becomes 0",
        case="conv3d/correctness/float16/inf",
    ),
    Repair(
        ("avg_pool1d", "avg_pool2d"),
        _on_a_copy_by_rows,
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
        ("eig", "eigvals"),
        _on_a_copy_by_rows,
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
