"""Paddle's faults in shape ops, indexing, reductions and products."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from ...._core.dtypes import COMPLEXES, FLOATS, INEXACTS, INTEGERS, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    by_parts,
    composed,
    has_empty_operand,
    is_tracked,
)
from ...._ops.fft import DERIVED_TRANSFORMS
from ...._transforms.gradient_rule import gradient_rule
from .speed import is_ordinary, may_not_be_finite


def _ranks_differ(site: Site, x1: Tensor, x2: Tensor) -> bool:
    return x1.ndim != x2.ndim and min(x1.ndim, x2.ndim) > 2


def _at_equal_rank(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    ndim = max(x1.ndim, x2.ndim)
    return site.inner(*[site.b.reshape(x, (1,) * (ndim - x.ndim) + tuple(x.shape)) for x in (x1, x2)])


def _at_rank_1(site: Site, x: Tensor) -> Tensor:
    return site.b.reshape(site.inner(site.b.reshape(x, (0,))), tuple(x.shape))


def _sliced_at_rank_3(site: Site, x: Tensor, axis: int, *bounds: int) -> Tensor:
    flat = site.b.reshape(x, (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])))
    out = site.inner(flat, 1, *bounds)
    return site.b.reshape(out, (*x.shape[:axis], out.shape[1], *x.shape[axis + 1 :]))


def _counted_from_start(site: Site, x: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    indices = indices.astype("int64")
    return site.inner(x, indices + (indices < 0).astype("int64") * x.shape[axis or 0], axis)


def _without_the_kernel(site: Site, *args: Any) -> Tensor:
    """A sum of no terms reads no operand, so only the rule keeps it in the graph."""
    if site.op.gradient is None:
        return composed(site, *args)
    return gradient_rule(Site(site.b, site.op, site.dtype, partial(composed, site)), *args)


def _is_beyond_repeat(site: Site, x: Tensor, repeats: Any, axis: Any) -> bool:
    is_plain = isinstance(repeats, int) and repeats > 0 and site.dtype in WIDE
    return not (is_plain and site.b.device == "cpu" and is_ordinary(x) and x.ndim > 0)


def _may_search_beyond_numbers(site: Site, x1: Tensor, x2: Tensor, *_: Any) -> bool:
    return x2.ndim == 0 or may_not_be_finite(site, x1) or may_not_be_finite(site, x2)


def _may_be_beyond_unique(site: Site, x: Tensor) -> bool:
    return (
        site.dtype not in ("float32", "float64", "int32", "int64")
        or x.ndim == 0
        or may_not_be_finite(site, x)
    )


_HAS_OVER_6_AXES = argument("x", "has over 6 axes", lambda x: x.ndim > 6)
UNEQUAL_RANKS = Repair(
    "matmul",
    _at_equal_rank,
    when=_ranks_differ,
    fault="no gradient for stacks of different ranks",
    case="matmul/gradient/float32/ranks-4-and-3",
)
EMPTY_PRODUCTS = Repair(
    ("matmul", "linear", "tensordot"),
    _without_the_kernel,
    INEXACTS,
    when=has_empty_operand,
    fault="an empty stack is not broadcast, and one empty operand alone has no gradient",
    case="matmul/gradient/float32/empty-and-frozen",
)
ARRAYS = [
    Repair(
        ("take", "take_along_axis"),
        _counted_from_start,
        fault="the gradient for a negative index goes to another element",
        case="take/gradient/float32/negative-indices",
    ),
    # Paddle's gradient is right, but takes time quadratic in the length.
    Layer("cumulative_prod", composed, INEXACTS, when=is_tracked),
    Layer("embedding", composed, INTEGERS),  # Paddle's is for floating weights
    # Paddle gives an empty part malformed strides, and a later `unsqueeze` of it ends the process.
    Layer(("real", "imag"), _at_rank_1, COMPLEXES, when=has_empty_operand),
    # Paddle's limit.
    Layer("_slice", _sliced_at_rank_3, when=_HAS_OVER_6_AXES),
    Layer(("split", "pad", *DERIVED_TRANSFORMS), composed, when=_HAS_OVER_6_AXES),
    Layer("rfft", gradient_rule, when=_HAS_OVER_6_AXES),
    Repair(
        ("diff", "slice_update"),
        composed,
        when=_HAS_OVER_6_AXES,
        fault="more than 6 axes are refused",
        case="diff/correctness/float32/seven-axes",
    ),
    Repair(
        ("meshgrid", "broadcast_arrays"),
        composed,
        fault="the gradient of one operand alone crashes",
        case="meshgrid/gradient/float32/only-input-0",
    ),
    Repair(
        "repeat",
        composed,
        when=_is_beyond_repeat,
        fault="0 repeats are refused, and there is no complex kernel",
        case="repeat/correctness/float32/none",
    ),
    Repair(
        "slice_update",
        composed,
        when=has_empty_operand,
        fault="an empty update is refused",
        case="slice_update/correctness/float32/nothing",
    ),
    Repair(
        ("take_along_axis", "index_add"),
        by_parts,
        COMPLEXES,
        fault="no complex kernel",
        case="index_add/correctness/complex64/first-axis",
    ),
    Repair(
        ("argmax", "argmin"),
        composed,
        FLOATS,
        when=may_not_be_finite,
        fault="NaN is passed over",
        case="argmax/correctness/float32/nan",
    ),
    Repair(
        "top_k",
        composed,
        fault="equal values come in no set order, and k can't be 0",
        case="top_k/correctness/float32/three-of-ties",
    ),
    Repair(
        "searchsorted",
        composed,
        FLOATS,
        when=_may_search_beyond_numbers,
        fault="−inf is placed at the end",
        case="searchsorted/correctness/float32/infinite",
    ),
    Repair(
        ("unique_values", "unique_counts"),
        composed,
        when=_may_be_beyond_unique,
        fault="NaN is miscounted, and empty and complex tensors are refused",
        case="unique_counts/correctness/float32/nan",
    ),
    Repair(
        ("max", "min"),
        gradient_rule,
        FLOATS,
        fault="over several axes the gradient is leftover memory",
        case="max/gradient/float32/negative-axes",
    ),
    Repair(
        "prod",
        composed,
        INEXACTS,
        fault="the gradient is NaN at a zero, and not conjugated",
        case="prod/gradient/float32/zeros",
    ),
    Repair(
        ("var", "std"),
        composed,
        fault="the correction is 0 or 1, and std's gradient is NaN for equal values",
        case="std/gradient/float32/kink",
    ),
    Repair(
        "logsumexp",
        composed,
        fault="inf gives NaN, and ranks above 4 are refused",
        case="logsumexp/correctness/float32/inf",
    ),
    UNEQUAL_RANKS,
    EMPTY_PRODUCTS,
    Repair(
        "stack",
        composed,
        when=has_empty_operand,
        fault="the gradient of only some of the empty operands crashes",
        case="stack/gradient/float32/empty-and-frozen",
    ),
    Repair(
        "index_add",
        gradient_rule,
        FLOATS,
        when=has_empty_operand,
        fault="one empty operand alone has no gradient",
        case="index_add/gradient/float32/empty-and-frozen",
    ),
    Repair(
        ("matmul", "linear", "tensordot"),
        composed,
        INTEGERS,
        fault="integer products don't wrap",
        case="matmul/correctness/int64/full-range",
    ),
    Repair(
        "bmm",
        composed,
        fault="an empty sum is leftover memory, and there is no complex or integer kernel",
        case="bmm/correctness/complex64/plain",
    ),
    Repair(
        "vecdot",
        composed,
        INTEGERS,
        fault="integers are summed to int64",
        case="vecdot/correctness/int32/last-axis",
    ),
    Repair(
        "einsum",
        composed,
        fault="repeated and broadcast letters go wrong",
        case="einsum/correctness/float32/repeated-and-summed",
    ),
]
