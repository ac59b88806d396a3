"""Paddle's faults in special functions, activations and further statistics."""

from __future__ import annotations

from ...._core.dtypes import BOOL
from ...._core.layer import Layer, Repair
from ...._core.replacements import composed, upcast
from ...._transforms.gradient_rule import gradient_rule
from .branchless import BRANCHLESS

FUNCTIONS = [
    Repair(
        ("fftshift", "ifftshift"),
        composed,
        fault="one axis raises under NumPy 2.4",
        case="fftshift/correctness/float32/last-axis",
    ),
    Repair(
        "erfinv",
        composed,
        fault="it goes through the normal quantile of (1 + x) / 2, which rounds small arguments away",
        case="erfinv/correctness/float32/plain",
    ),
    Repair(
        ("softplus", "log_sigmoid", "elu"),
        composed,
        fault="they add or subtract 1, which rounds small results away",
        case="log_sigmoid/correctness/float32/far",
    ),
    *BRANCHLESS,
    Layer(("erfinv", "softplus", "log_sigmoid", "elu"), gradient_rule),
    Repair(
        "binary_cross_entropy_with_logits",
        composed,
        fault="the targets' gradient is 0",
        case="binary_cross_entropy_with_logits/gradient/float32/each",
    ),
    Repair("isclose", composed, fault="everything is close to inf", case="isclose/correctness/float32/inf"),
    Repair(
        "logcumsumexp",
        composed,
        fault="NaN and −inf are passed over, and the gradient is lost for large inputs",
        case="logcumsumexp/correctness/float32/nan",
    ),
    Repair("pad", upcast, BOOL, fault="no bool kernel", case="pad/correctness/bool/constant"),
]
