"""Faults of Paddle's older releases. `before` is the first tested release without each."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...._core.dtypes import COMPLEXES, FLOATS, NUMPY, SIGNED
from ...._core.layer import Layer, Repair, Site
from ...._core.nests import tree_map
from ...._core.op import Tensor, by_op
from ...._core.replacements import (
    argument,
    by_parts,
    composed,
    has_empty_operand,
)
from ...._ops.convolution import CONVOLUTIONS
from ...._transforms.gradient_rule import gradient_rule

_FIXED = "3.3.1"
# NumPy's forms of the ops that misshape an empty result, over canonical arguments.
_IN_NUMPY: dict[str, Any] = by_op(
    {
        "sum": lambda x, axis, dtype, keepdims: np.sum(x, axis, keepdims=keepdims),
        "prod": lambda x, axis, dtype, keepdims: np.prod(x, axis, keepdims=keepdims),
        "max": lambda x, axis, keepdims: np.max(x, axis, keepdims=keepdims),
        "min": lambda x, axis, keepdims: np.min(x, axis, keepdims=keepdims),
        "concat": np.concatenate,
        "take": lambda x, ids, axis: np.take(x, ids, axis),
        "matmul": np.matmul,
        "tile": np.tile,
        "bitwise_and": np.bitwise_and,
        "bitwise_right_shift": np.right_shift,
    }
)


def _by_numpy(site: Site, *args: Any) -> Tensor:
    b = site.b
    on_host = tree_map(lambda x: b.to_host(x) if b.is_tensor(x) else x, args)
    return b.asarray(np.asarray(_IN_NUMPY[site.op.name](*on_host)), site.dtype)


def _rounded_by_numpy(site: Site, x: Tensor, dtype: str, copy: bool) -> Tensor:
    with np.errstate(over="ignore"):
        return site.b.from_host(site.b.to_host(x).astype(NUMPY[dtype]))


def _keeping_the_sign(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    b = site.b
    flips = b.negative(b._cast(b.less(x1, 0), site.dtype))
    return b.bitwise_xor(site.inner(b.bitwise_xor(x1, flips), x2), flips)


OLDER = [
    Layer(("full_like", "zeros_like", "ones_like"), composed, before=_FIXED),
    Layer("take", _by_numpy, before=_FIXED, when=argument("indices", "is empty", lambda ids: 0 in ids.shape)),
    Repair(
        "astype",
        _rounded_by_numpy,
        FLOATS,
        before=_FIXED,
        devices=("cpu",),
        when=argument("dtype", "is float16", lambda dtype: dtype == "float16"),
        fault="float16 is truncated, not rounded",
        case="astype/correctness/float32/to-float16",
    ),
    Repair(
        ("full", "full_like"),
        composed,
        ("float16",),
        before=_FIXED,
        fault="the value is truncated",
        case="full/correctness/float16/fine",
    ),
    Repair(
        ("maximum", "minimum"),
        composed,
        FLOATS,
        before=_FIXED,
        fault="NaN is dropped",
        case="maximum/correctness/float32/keeps-nan",
    ),
    Repair(
        "round",
        composed,
        before=_FIXED,
        fault="halves round away from zero",
        case="round/correctness/float32/round-numbers",
    ),
    Repair(
        "nextafter",
        composed,
        before=_FIXED,
        fault="operands don't broadcast",
        case="nextafter/correctness/float32/broadcast-row",
    ),
    Repair(
        "bitwise_right_shift",
        _keeping_the_sign,
        SIGNED,
        before=_FIXED,
        fault="negative integers are shifted wrongly",
        case="bitwise_right_shift/correctness/int8/full-range",
    ),
    Repair(
        "pow",
        gradient_rule,
        FLOATS,
        before=_FIXED,
        fault="the gradient of 0⁰ is NaN",
        case="pow/gradient/float32/zero-to-0",
    ),
    Repair(
        ("where", "relu"),
        gradient_rule,
        FLOATS,
        before=_FIXED,
        fault="a dropped gradient is multiplied by 0, which makes NaN of an infinite one",
        case="where/gradient/float32/infinite-cotangent",
    ),
    Repair(
        ("where", "cumulative_sum"),
        by_parts,
        COMPLEXES,
        before=_FIXED,
        fault="no complex kernel",
        case="where/correctness/complex64/plain",
    ),
    Repair(
        "nonzero",
        composed,
        COMPLEXES,
        before=_FIXED,
        fault="no complex kernel",
        case="nonzero/correctness/complex64/plain",
    ),
    Repair(
        tuple(_IN_NUMPY),
        _by_numpy,
        before=_FIXED,
        when=has_empty_operand,
        fault="empty operands are refused, or give the wrong shape",
        case="matmul/correctness/float32/n=0",
    ),
    Layer(
        ("mean", "linear", "tensordot", "interpolate", *CONVOLUTIONS),
        composed,
        before=_FIXED,
        when=has_empty_operand,
    ),
    Layer("interpolate", composed, before=_FIXED, when=argument("antialias", "is asked for", bool)),
    Repair(
        "leaky_relu",
        composed,
        ("float64",),
        before=_FIXED,
        fault="the slope passes through float32",
        case="leaky_relu/correctness/float64/plain",
    ),
    Layer("index_add", lambda site, x, *_: x, before=_FIXED, when=has_empty_operand),
    Repair(
        "tile",
        _by_numpy,
        before=_FIXED,
        when=argument("repetitions", "has a 0", lambda counts: 0 in counts),
        fault="0 repetitions are refused",
        case="tile/correctness/float32/none",
    ),
]
