"""torch's faults in indexing, reductions and products."""

from __future__ import annotations

import torch

from ...._core.dtypes import BOOL, COMPLEXES, FLOATS, HALVES, INTEGERS
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    has_empty_operand,
    is_tracked,
    upcast,
)
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.long_sums import LONG, LONG_PRODUCTS, VERY_LONG, sums_over
from ..._shared.nesting import differentiated_again


def _of_the_chosen(site: Site, x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    """`where` drops the gradient of the others, and unlike a rule of ours it serves `torch.func` too."""
    constant = x.detach()
    beaten = (torch.lt if site.op.name == "max" else torch.gt)(constant, site.inner(constant, axis, True))
    return site.inner(torch.where(beaten, constant, x), axis, keepdims)


ARRAYS = [
    Repair(
        ("max", "min"),
        _of_the_chosen,
        FLOATS,
        when=is_tracked,
        fault="a dropped gradient is multiplied by 0, which makes NaN of an infinite one",
        case="max/gradient/float32/infinite-cotangent",
    ),
    Repair(
        ("logsumexp", "log_softmax"),
        upcast,
        ("float16",),
        when=sums_over(LONG),
        fault="the sum overflows in float16",
        case="logsumexp/correctness/float16/70000-zeros",
    ),
    *LONG_PRODUCTS,
    Layer("cumulative_sum", upcast, HALVES, ("cpu",), when=sums_over(VERY_LONG)),
    # torch has no kernels for these, and the suite no case.
    Layer("arange", composed, COMPLEXES),
    Layer("searchsorted", upcast, BOOL),
    Repair(
        "index_add",
        upcast,
        HALVES,
        fault="the sum is kept in 16 bits",
        case="index_add/correctness/bfloat16/1000-ones",
    ),
    Repair(
        ("cumulative_sum", "cumulative_prod", "logcumsumexp"),
        upcast,
        HALVES,
        devices=("cuda", "mps"),
        fault="partial results are kept in 16 bits",
        case="cumulative_sum/correctness/bfloat16/inner-axis-long-n",
    ),
    Repair(
        "take_along_axis",
        upcast,
        HALVES,
        devices=("cuda", "mps"),
        when=is_tracked,
        fault="the gradient is summed in 16 bits",
        case="take_along_axis/gradient/bfloat16/long-k",
    ),
    # Its gradient scatters too.
    Layer(
        "repeat", composed, HALVES, when=argument("repeats", "is a tensor", lambda n: not isinstance(n, int))
    ),
    Repair(
        "embedding",
        composed,
        devices=("cuda", "mps"),
        when=has_empty_operand,
        fault="the gradient of rows with no elements is an illegal memory access",
        case="embedding/gradient/float32/d=0",
    ),
    # Our jvp of a jvp is four vjps, and one of them can't reshape the gradient of no ids.
    Layer("embedding", composed, when=argument("ids", "is empty", lambda ids: 0 in ids.shape)),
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
        when=is_tracked,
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
    Repair(
        ("var", "std"),
        upcast,
        HALVES,
        when=is_tracked,
        fault="the gradient subtracts a mean that is rounded to 16 bits",
        case="var/gradient/bfloat16/jvp-along-the-mean",
    ),
    # Our jvp is two vjps, and the second is NaN where the values are equal.
    Layer(
        "std",
        composed,
        when=differentiated_again,
    ),
    # Where opt_einsum is installed, torch has it plan the order, and it divides by the cost of no terms.
    Layer("einsum", composed, when=has_empty_operand),
    Repair(
        ("vecdot", "einsum"),
        composed,
        INTEGERS,
        fault="integers are refused, or summed to int64",
        case="vecdot/correctness/int32/last-axis",
    ),
]
