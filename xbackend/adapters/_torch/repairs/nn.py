"""torch's faults in neural-network ops."""

from __future__ import annotations

import math
from typing import Any

import torch

from ...._core.dtypes import HALVES, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    is_tracked,
    upcast,
)
from ...._ops.attention import causal_mask
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.fault_probes import misses_at
from ..._shared.long_sums import shares_weights_widely
from ..._shared.nesting import differentiated_again

# A logsumexp of this size is rounded by more than a gradient's other steps are.
_FAR_SCORE = 32
# Up to this many elements, the number of kernels decides what a check costs.
_FEW = 2**14
_LOSSES = ("cross_entropy", "_cross_entropy_with_options")
_HUGE_SCORE = dict.fromkeys(WIDE, 2**10) | dict.fromkeys(HALVES, 2**16)


def _mean_of_kept_rows(
    site: Site, logits: Tensor, targets: Tensor, ignore_index: int, reduction: str, *smoothing: float
) -> Tensor:
    kept = site.b.sum(site.b.not_equal(targets, ignore_index))
    return site.b.divide(
        site.inner(logits, targets, ignore_index, "sum", *smoothing), site.b.maximum(kept, 1)
    )


def _overflows_at_the_largest(site: Site) -> bool:
    largest = site.b.finfo(site.dtype).max
    return any(misses_at(site, largest, largest, approximate) for approximate in (False, True))


def _may_overflow_when_doubled(site: Site, x: Tensor, _: bool) -> bool:
    largest = site.b._peek(x.detach().amax()) if x.numel() else 0
    return largest is None or not largest < torch.finfo(x.dtype).max / 2


def _with_positive_scale(
    site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float
) -> Tensor:
    return site.inner(q * (-1 if scale else 0), k, v, mask, causal, -scale or 1.0)


def _has_no_nan_or_zero(site: Site, x: Tensor) -> bool:
    x, is_metal = x.detach(), site.b.device == "mps"
    # Metal's kernel for this norm passes over NaN.
    least = site.b._peek(x.abs().amin() if is_metal else torch.linalg.vector_norm(x, -math.inf))
    return least is not None and float(least) > 0


def _redone_if_nan(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, *options: Any) -> Tensor:
    """A NaN in the result may come from a masked key. And one is missing where a row has no finite score."""
    out = site.inner(q, k, v, mask, *options)
    if torch.compiler.is_compiling() or (out.numel() <= _FEW and _has_no_nan_or_zero(site, out)):
        return out
    with torch.no_grad():
        keys = k[:, :, :1] if mask is None else k  # without a mask, every row sees the first
        sums = [x.sum(dtype=torch.float32) for x in (out, q, keys)]
        total = site.b._peek(sums[0] + (sums[1] + sums[2]) * 0)
    return composed(site, q, k, v, mask, *options) if total is not None and math.isnan(total) else out


def _sinks_a_whole_row(
    site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, _: float
) -> bool:
    """Whether a float mask moves all of a row's scores far from 0, with a gradient to be taken."""
    if mask is None or mask.dtype is torch.bool or not any(map(site.b._is_tracked, (q, k, v, mask))):
        return False
    seen = mask.detach()
    if causal:
        seen = torch.where(causal_mask(site.b, q.shape[2], k.shape[2]), seen, -math.inf)
    return bool(site.b._peek((seen.amax(-1).nan_to_num(0, 0, 0).abs() > _FAR_SCORE).any()))


def may_have_huge_scores(
    site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float
) -> bool:
    """Whether a gradient will be taken, and a score could be too large to recover a weight from."""
    if not any(map(site.b._is_tracked, (q, k, v))):
        return False
    wide = torch.promote_types(q.dtype, torch.float32)
    longest_query, longest_key = (
        torch.linalg.vector_norm(x.detach(), dim=-1, dtype=wide).amax() for x in (q, k)
    )
    return bool(site.b._peek(longest_query * longest_key * abs(scale) > _HUGE_SCORE[site.dtype]))


NN = [
    # Autograd would keep every block of the dense matrix.
    Layer("quantized_linear", gradient_rule, when=is_tracked),
    Repair(
        "attention",
        _with_positive_scale,
        when=argument("scale", "is not positive", lambda scale: scale <= 0),
        fault="masked scores are multiplied by the scale",
        case="attention/correctness/float32/causal-zero-scale",
    ),
    Repair(
        "attention",
        _redone_if_nan,
        fault="a NaN in a masked key spoils the row, and one in a query gives zeros",
        case="attention/correctness/float32/nan-behind-boolean-mask",
    ),
    Repair(
        "attention",
        composed,
        when=_sinks_a_whole_row,
        fault="the gradient recovers the weights from a rounded logsumexp",
        case="attention/gradient/float32/row-masked-by-1e9",
    ),
    Repair(
        "attention",
        composed,
        devices=("cpu",),
        when=may_have_huge_scores,
        fault="the forward and backward passes round huge scores differently",
        case="attention/gradient/float32/huge-scores-one-wide",
        varies_by_machine=True,
    ),
    Repair(
        "rms_norm",
        composed,
        devices=("cuda",),
        fault="an infinite element makes its whole row NaN",
        case="rms_norm/correctness/float32/inf",
    ),
    Repair(
        _LOSSES,
        _mean_of_kept_rows,
        when=argument("reduction", "is 'mean'", lambda how: how == "mean"),
        fault="the mean of no rows is NaN",
        case="cross_entropy/correctness/float32/all-ignored",
    ),
    # The sum on the way to that mean could overflow in float16.
    Layer(_LOSSES, upcast, HALVES),
    Repair(
        ("attention", "layer_norm"),
        composed,
        when=differentiated_again,
        fault="the fused kernels' higher derivatives are missing or wrong",
        case="layer_norm/gradient/float32/jvp-of-jvp",
    ),
    Repair(
        "layer_norm",
        upcast,
        HALVES,
        devices=("cpu",),
        fault="the gradients of weight and bias are summed in 16 bits",
        case="layer_norm/gradient/bfloat16/long-b",
    ),
    Layer("layer_norm", composed, WIDE, ("cpu",), when=shares_weights_widely),
    # MPS's gradient is closed source, so nothing shows how it sums.
    Layer("layer_norm", upcast, HALVES, devices=("mps",), when=is_tracked),
    Repair(
        "gelu",
        composed,
        ("bfloat16", "float32"),
        devices=("cpu",),
        when=_may_overflow_when_doubled,
        fault="infinite for the largest inputs",
        case="gelu/correctness/bfloat16/huge",
        gpu_probe=_overflows_at_the_largest,
        varies_by_machine=True,
    ),
]
