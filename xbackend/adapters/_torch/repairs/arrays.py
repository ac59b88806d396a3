"""torch's faults in indexing, reductions and products."""

from __future__ import annotations

from ...._core.dtypes import BOOL, COMPLEXES, HALVES, INTEGERS
from ...._core.layer import Layer, Repair
from ...._core.replacements import (
    composed,
    upcast,
)
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.nesting import differentiated_again

ARRAYS = [
    # torch has no kernels for these, and the suite no case.
    Layer("arange", composed, COMPLEXES),
    Layer("searchsorted", upcast, BOOL),
    Repair(
        "index_add",
        upcast,
        HALVES,
        devices=("cuda",),
        fault="the sum is kept in 16 bits",
        case="index_add/correctness/bfloat16/long-p",
    ),
    Layer("embedding", composed, COMPLEXES),  # torch's is for real weights, and has no complex gradient
    Repair(
        ("matmul", "bmm", "linear", "tensordot"),
        composed,
        INTEGERS,
        devices=("cuda",),
        fault="no integer kernel",
        case="matmul/correctness/int32/batched",
    ),
    Repair(
        ("argmax", "argmin"), upcast, BOOL, fault="no bool kernel", case="argmax/correctness/bool/last-axis"
    ),
    Repair(
        ("take", "embedding"),
        gradient_rule,
        HALVES,
        fault="the gradient is summed in 16 bits",
        case="embedding/gradient/bfloat16/one-id-2048-times",
    ),
    Repair(
        "slice_update",
        composed,
        COMPLEXES,
        fault="no complex gradient",
        case="slice_update/gradient/complex64/inner-axis",
    ),
    Repair(
        "top_k",
        composed,
        fault="equal values come in no set order",
        case="top_k/correctness/float32/three-of-ties",
    ),
    Repair(
        ("unique_values", "unique_counts", "unique_inverse"),
        composed,
        COMPLEXES,
        fault="no complex kernel",
        case="unique_values/correctness/complex64/plain",
    ),
    Repair(
        "prod", upcast, HALVES, fault="the product is kept in 16 bits", case="prod/correctness/float16/long-n"
    ),
    # Our jvp is two vjps, and the second is NaN where the values are equal.
    Layer(
        "std",
        composed,
        when=differentiated_again,
    ),
    Repair(
        ("vecdot", "einsum"),
        composed,
        INTEGERS,
        fault="integers are refused, or summed to int64",
        case="vecdot/correctness/int32/last-axis",
    ),
]
