"""What goes wrong where torch calls cuDNN: in convolutions, and in attention's gradient."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import torch

from ...._core.dtypes import HALVES, SINGLE
from ...._core.layer import Repair, Site
from ...._core.op import Kernel, Tensor
from ...._core.replacements import composed, is_tracked
from ...._ops.convolution import CONVOLUTIONS, per_channel
from ..._shared.nesting import differentiated_again

_CUDA = ("cuda",)
_ONE_AT_A_TIME = threading.RLock()
_SAFE_LENGTH = 2.0**63  # the product of two is finite in bfloat16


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


def largest_size(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, torch.inf, dtype=torch.float32)


def _stays_finite(first: Tensor, *rest: Tensor) -> Tensor:
    """Of an input and a weight, or of a cotangent and those. Sums run over either axis of channels."""
    if first.dtype == torch.bfloat16:
        # No sum is above the product of two lengths. That takes fewer launches, but is too loose for float16.
        lengths = [torch.linalg.vector_norm(x, dtype=torch.float32) for x in (first, *rest)]
        return reduce(torch.add, lengths) < _SAFE_LENGTH
    *inputs, weight = rest
    taps = torch.linalg.vector_norm(weight.flatten(2), 1, 2, dtype=torch.float32)
    bound = largest_size(first) * torch.maximum(taps.sum(0).amax(), taps.sum(1).amax())
    return (bound + largest_size(*inputs) * 0 if inputs else bound) < torch.finfo(first.dtype).max


def _in_float32_unless_finite(site: Site, *args: Any) -> Tensor:
    def launch(kernel: Kernel, *tensors: Tensor) -> Sequence[Tensor | None]:
        if any(0 in x.shape for x in tensors) or site.b._peek(_stays_finite(*tensors)):
            return kernel(*tensors)
        results = _launch_without_tf32(kernel, *[x.float() for x in tensors])
        return tuple(x if x is None else x.to(tensors[0].dtype) for x in results)

    return _convolution_by(launch, site, *args)


def _without_cudnn(
    site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float
) -> Tensor:
    """Its plans are shared with every other caller, so no layout of the cotangent would be safe."""
    if q.shape[1] != k.shape[1] and (mask is not None or (causal and q.shape[2] != k.shape[2])):
        # The other kernel that takes a mask takes no grouped heads.
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    with _ONE_AT_A_TIME:
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            return site.inner(q, k, v, mask, causal, scale)
        finally:
            torch.backends.cuda.enable_cudnn_sdp(True)


def _cudnn_may_differentiate(site: Site, *args: Any) -> bool:
    """Someone who has turned torch's last resort off is choosing the kernel."""
    if torch.compiler.is_compiling() or not (site.dtype in HALVES or torch.is_autocast_enabled("cuda")):
        return False
    kernels = torch.backends.cuda
    return is_tracked(site, *args) and kernels.cudnn_sdp_enabled() and kernels.math_sdp_enabled()


CUDNN = [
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
        _in_float32_unless_finite,
        HALVES,
        _CUDA,
        when=_may_read_values,
        fault="some kernels lose NaN, −inf and an overflow, and an inf in one group makes NaN of others",
        case="conv2d/correctness/bfloat16/inf-in-one-group",
    ),
    Repair(
        "attention",
        _without_cudnn,
        HALVES + SINGLE,
        _CUDA,
        when=_cudnn_may_differentiate,
        fault="a cotangent is read in the layout of the first one that had its shape",
        case="attention/gradient/bfloat16/cotangents-in-two-layouts",
    ),
]
