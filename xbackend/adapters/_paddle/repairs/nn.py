"""Paddle's faults in neural-network ops."""

from __future__ import annotations

from ...._layer import Repair, composed
from ...._rules import own_gradient

NN = [
    Repair(
        "relu",
        composed,
        fault="NaN gives 0, and there is no integer kernel",
        case="relu/correctness/float32/nan",
    ),
    Repair(
        "silu",
        own_gradient,
        fault="the gradient is NaN for large negative inputs",
        case="silu/gradient/float32/large",
    ),
    Repair(
        "softmax log_softmax",
        composed,
        fault="a gap below the largest value is clipped at 64",
        case="log_softmax/correctness/float32/gap-of-200",
    ),
    Repair(
        "cross_entropy",
        composed,
        fault="a negative ignore_index is counted in the mean, and a loss is clipped at 64",
        case="cross_entropy/correctness/float32/mean-over-kept-rows",
    ),
    Repair(
        "attention",
        composed,
        fault="a fully masked row gives NaN, and masked keys leak through softmax's clipping",
        case="attention/correctness/float32/fully-masked-row",
    ),
    Repair(
        "layer_norm",
        composed,
        fault="eps is ignored or rounded to float32, and the gradient of x alone is wrong",
        case="layer_norm/correctness/float32/eps",
    ),
]
