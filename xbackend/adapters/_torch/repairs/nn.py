"""torch's faults in neural-network ops."""

from __future__ import annotations

from ...._core.dtypes import HALVES
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    is_tracked,
    upcast,
)
from ..._shared.fault_probes import misses_at
from ..._shared.nesting import differentiated_again


def _mean_of_kept_rows(
    site: Site, logits: Tensor, targets: Tensor, ignore_index: int, reduction: str
) -> Tensor:
    kept = site.b.sum(site.b.not_equal(targets, ignore_index))
    return site.b.divide(site.inner(logits, targets, ignore_index, "sum"), site.b.maximum(kept, 1))


def _overflows_at_the_largest(site: Site) -> bool:
    largest = site.b.finfo(site.dtype).max
    return any(misses_at(site, largest, largest, approximate) for approximate in (False, True))


NN = [
    Repair(
        "rms_norm",
        composed,
        devices=("cuda",),
        fault="an infinite element makes its whole row NaN",
        case="rms_norm/correctness/float32/inf",
    ),
    Repair(
        "cross_entropy",
        _mean_of_kept_rows,
        when=argument("reduction", "is 'mean'", lambda how: how == "mean"),
        fault="the mean of no rows is NaN",
        case="cross_entropy/correctness/float32/all-ignored",
    ),
    # The sum on the way to that mean could overflow in float16.
    Layer("cross_entropy", upcast, HALVES),
    Repair(
        ("attention", "layer_norm"),
        composed,
        when=differentiated_again,
        fault="the fused kernels' higher derivatives are missing or wrong",
        case="layer_norm/gradient/float32/jvp-of-jvp",
    ),
    Repair(
        ("layer_norm", "conv2d"),
        upcast,
        HALVES,
        devices=("cpu",),
        fault="the gradients of weight and bias are summed in 16 bits",
        case="layer_norm/gradient/bfloat16/long-b",
    ),
    # MPS's gradients of these are closed source, so nothing shows how it sums them.
    Layer(("layer_norm", "conv2d"), upcast, HALVES, devices=("mps",), when=is_tracked),
    Repair(
        "gelu",
        composed,
        ("bfloat16",),
        devices=("cpu",),
        fault="infinite for the largest inputs",
        case="gelu/correctness/bfloat16/huge",
        gpu_probe=_overflows_at_the_largest,
        varies_by_machine=True,
    ),
]
