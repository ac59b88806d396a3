"""Faults of MLX's older releases. `before` is the first tested release without each.

The releases were tested on a CPU. Most of these faults are in code that every device shares, or in float64,
which only the CPU has. Those in a kernel have a `gpu_probe`, or for 16-bit sums `metal_kernels.py`.
"""

from __future__ import annotations

import math
from typing import Any

import mlx.core as mx
import numpy as np

from ...._core.arguments import with_length
from ...._core.dtypes import COMPLEXES, FLOATS, HALVES, INEXACTS, NUMPY, SIGNED
from ...._core.layer import Layer, Repair, Site, takes_route
from ...._core.op import Tensor, by_op
from ...._core.replacements import (
    argument,
    composed,
    has_empty_operand,
    upcast,
)
from ...._ops.convolution import CONVOLUTIONS
from ...._ops.fft import BASIC_TRANSFORMS, DERIVED_TRANSFORMS
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.fault_probes import LENGTHS, misses, misses_at

_HOLOMORPHIC = (
    "square",
    "sqrt",
    "exp",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
)
_BROADCASTING = (
    "sum",
    "logsumexp",
    "add",
    "subtract",
    "multiply",
    "maximum",
    "minimum",
    "clip",
    "where",
    "broadcast_to",
    "meshgrid",
    "tile",
    "repeat",
    "matmul",
    "bmm",
    "tensordot",
    "einsum",
    "linear",
    "log_softmax",
    "rms_norm",
    "layer_norm",
    "attention",
    *CONVOLUTIONS,
)
_THROUGH_FLOAT32 = (
    *("logaddexp", "sigmoid", "silu", "gelu", "logsumexp", "softmax", "log_softmax", "rope"),
    *("erf", "softplus", "log_sigmoid", "leaky_relu"),
)
_HAS_A_NORM = argument("norm", "is not 'backward'", lambda norm: norm != "backward")
_IN_NUMPY: dict[str, Any] = by_op(
    {
        "exp": np.exp,
        "sin": np.sin,
        "cos": np.cos,
        "_erf": np.vectorize(math.erf, otypes=[float]),
    }
)


def _by_numpy(site: Site, x: Tensor) -> Tensor:
    values = site.b._peek(x)
    if values is None:
        return site.inner(x)
    with np.errstate(all="ignore"):
        return site.b.asarray(np.asarray(_IN_NUMPY[site.op.name](values.astype(float))), site.dtype)


@takes_route("host")
def _eig_by_numpy(site: Site, x: Tensor) -> Any:
    return tuple(site.b.asarray(part, site.dtype) for part in np.linalg.eig(site.b.to_host(x)))


def _scaled_apart(site: Site, x: Tensor, n: int, axis: int, norm: str) -> Tensor:
    power = (0.5 if norm == "ortho" else 1) * (1 if site.op.name.startswith("i") else -1)
    return site.b.multiply(site.inner(x, n, axis, "backward"), n**power)


def _round_down(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    b, truncated = site.b, site.inner(x1, x2)
    inexact = b.not_equal(b.multiply(truncated, x2), x1)
    return b.subtract(truncated, b.logical_and(inexact, b.not_equal(b.less(x1, 0), b.less(x2, 0))))


def _from_contiguous(site: Site, x: Tensor, *rest: Any) -> Tensor:
    return site.inner(mx.contiguous(x), *rest)


def _nothing_taken(site: Site, x: Tensor, ids: Tensor, axis: int = 0) -> Tensor:
    return site.b.zeros(with_length(x.shape, axis, *ids.shape), dtype=site.dtype)


def _no_extremes(site: Site, x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    return site.b.sum(x, axis=axis, dtype=site.dtype, keepdims=keepdims)


def _nan_apart(site: Site, x: Tensor, axis: int, descending: bool, stable: bool) -> Tensor:
    """Sort with NaN as infinity, then, stably, by whether it is NaN."""
    b = site.b
    order = site.inner(b.where(b.isnan(x), math.inf, x), axis, descending, stable)
    return b._gather(order, site.inner(b._gather(b.isnan(x), order, axis), axis, descending, stable), axis)


def _descending_with_nan(length: int) -> np.ndarray:
    """Whole numbers that are exact in 16 bits, and a NaN at position 3."""
    return np.where(np.arange(length) == 3, np.nan, (length - np.arange(length)) // 32)


def _passes_over_nan(site: Site) -> bool:
    return any(misses(site, 3, _descending_with_nan(length), 0, False) for length in LENGTHS)


def _missorts_nan(site: Site) -> bool:
    rows = map(_descending_with_nan, LENGTHS)
    return any(misses(site, np.argsort(x, kind="stable"), x, 0, False, True) for x in rows)


def _misreads_a_transposed_source(site: Site) -> bool:
    b, values = site.b, (np.arange(24).reshape(4, 3, 2) % 5).astype(NUMPY[site.dtype])
    taken = site.inner(b.permute_dims(b.from_host(values.copy()), (2, 1, 0)), b.asarray([1, 0, 1]), 2)
    return not np.array_equal(b.to_host(taken), values.T[..., [1, 0, 1]])


def _misreads_a_reversed_cotangent(site: Site) -> bool:
    b, values = site.b, np.arange(6).reshape(2, 3).astype(NUMPY[site.dtype])
    x, ids = b.from_host(values.copy()), b.asarray([[0, 1, 2]] * 2)
    _, (gradient,) = b.vjp(lambda x: site.inner(x, ids, 1), (x,), b.flip(x))
    return not np.array_equal(b.to_host(gradient), np.flip(values))


def _fails_to_reduce(site: Site) -> bool:
    return misses_at(site, 2.0**100, _IN_NUMPY[site.op.name](2.0**100))


OLDER = [
    Repair(
        ("full", "full_like", "linspace"),
        composed,
        ("float64",),
        before="0.32.5",
        fault="the values pass through float32",
        case="full/correctness/float64/fine",
    ),
    Repair(
        "eye",
        composed,
        before="0.32.5",
        fault="an empty matrix is refused",
        case="eye/correctness/float32/empty",
    ),
    Repair(
        "floor_divide",
        _round_down,
        SIGNED,
        before="0.32.5",
        fault="integers are truncated",
        case="floor_divide/correctness/int32/plain",
    ),
    Repair(
        ("isinf", "isfinite"),
        composed,
        COMPLEXES,
        before="0.32.5",
        fault="the imaginary part is ignored",
        case="isinf/correctness/complex64/complex-special",
    ),
    Repair(
        ("exp", "sin", "cos", "_erf"),
        _by_numpy,
        ("float64",),
        before="0.32.5",
        fault="float64 is computed in float32",
        case="exp/correctness/float64/plain",
    ),
    Repair(
        ("sin", "cos"),
        _by_numpy,
        ("bfloat16", "float32"),
        devices=("cpu",),
        before="0.32.5",
        fault="large arguments aren't reduced",
        case="sin/correctness/float32/huge",
        gpu_probe=_fails_to_reduce,
    ),
    Layer(("exp", "sin", "cos", "tan", "_erf"), gradient_rule, FLOATS, before="0.32.5"),
    Repair(
        "remainder",
        upcast,
        HALVES,
        devices=("cpu",),
        before="0.32.5",
        fault="in 16 bits, the result has the sign of the dividend",
        case="remainder/correctness/float16/plain",
    ),
    Repair(
        _THROUGH_FLOAT32,
        composed,
        ("float64",),
        before="0.32.5",
        fault="float64 is computed in float32",
        case="sigmoid/correctness/float64/plain",
    ),
    Repair(
        (*_HOLOMORPHIC, "pow", "conj"),
        gradient_rule,
        COMPLEXES,
        before="0.32.5",
        fault="complex gradients aren't conjugated, and conj has none",
        case="exp/gradient/complex64/plain",
    ),
    Layer(
        ("multiply", "divide", "reciprocal", "matmul", "real", "imag"),
        gradient_rule,
        COMPLEXES,
        before="0.32.5",
    ),
    Layer(("outer", "cross"), composed, COMPLEXES, before="0.32.5"),
    Layer(
        "_slice",
        gradient_rule,
        INEXACTS,
        before="0.32.5",
        when=argument("step", "is over 1", lambda step: step > 1),
    ),
    Repair(
        "take",
        _from_contiguous,
        before="0.32.5",
        fault="a transposed source is misread",
        case="take/correctness/float32/rotated",
        gpu_probe=_misreads_a_transposed_source,
    ),
    Repair(
        ("take", "embedding"),
        _nothing_taken,
        before="0.31.1",
        when=has_empty_operand,
        fault="an empty source is refused",
        case="take/correctness/float32/b=0",
    ),
    Repair(
        "repeat",
        composed,
        before="0.32.5",
        fault="0 repeats lose the other axes",
        case="repeat/correctness/float32/none",
    ),
    Repair(
        ("max", "min"),
        _no_extremes,
        before="0.32.5",
        when=has_empty_operand,
        fault="an empty batch is refused",
        case="max/correctness/float32/b=0",
    ),
    Repair(
        ("argmax", "argmin"),
        composed,
        FLOATS,
        before="0.32.5",
        fault="NaN is passed over",
        case="argmax/correctness/float32/nan",
        gpu_probe=_passes_over_nan,
    ),
    Repair(
        "argsort",
        _nan_apart,
        FLOATS,
        before="0.31.1",
        fault="NaN breaks the order",
        case="argsort/correctness/float32/nan",
        gpu_probe=_missorts_nan,
    ),
    Repair(
        "argsort",
        _nan_apart,
        ("bfloat16",),
        devices=("cpu",),
        since="0.31.1",
        before="0.32.5",
        fault="NaN breaks the order",
        case="sort/correctness/bfloat16/negative-nan-of-many",
    ),
    Repair(
        "argsort",
        lambda site, x, *_: site.b.zeros_like(x, dtype="int64"),
        before="0.32.5",
        when=has_empty_operand,
        fault="an empty axis ends the process",
        case="argsort/correctness/float32/n=0",
    ),
    Repair(
        "sort",
        composed,
        before="0.32.5",
        fault="the gradient is permuted the wrong way",
        case="sort/gradient/float32/last-axis",
    ),
    Repair(
        "take_along_axis",
        gradient_rule,
        INEXACTS,
        before="0.32.5",
        fault="a reversed cotangent is misread",
        case="top_k/gradient/float32/cotangent-reversed",
        gpu_probe=_misreads_a_reversed_cotangent,
    ),
    Repair(
        "rope",
        upcast,
        HALVES,
        before="0.31.1",
        fault="positions are kept in 16 bits",
        case="rope/correctness/bfloat16/long-t",
    ),
    Repair(
        "linear",
        composed,
        before="0.31.1",
        fault="only float32 takes a bias, and a reversed one crashes",
        case="linear/correctness/float16/bias",
    ),
    Repair(
        "log_softmax",
        composed,
        before="0.32.5",
        fault="the largest value isn't taken out first",
        case="cross_entropy/correctness/float32/huge-and-equal",
    ),
    Repair(
        CONVOLUTIONS,
        composed,
        before="0.32.5",
        fault="gradients are wrong for wide padding and at second order",
        case="conv2d/gradient/float32/wide-padding",
    ),
    Repair(
        "rope",
        composed,
        before="0.31.1",
        when=argument("offset", "is a tensor", lambda offset: not isinstance(offset, int)),
        fault="no offset per row",
        case="rope/correctness/float32/offset-for-each",
    ),
    Repair(
        _BROADCASTING,
        upcast,
        HALVES,
        before="0.32.5",
        fault="sums, and so the gradients of broadcasts, are kept in 16 bits",
        case="sum/correctness/bfloat16/long-n",
    ),
    Layer(BASIC_TRANSFORMS, _scaled_apart, before="0.32.5", when=_HAS_A_NORM),
    Layer(DERIVED_TRANSFORMS, composed, before="0.32.5", when=_HAS_A_NORM),
    Repair(
        "eig",
        _eig_by_numpy,
        COMPLEXES,
        before="0.31.1",
        fault="no complex kernel",
        case="eig/correctness/complex64/plain",
    ),
    Layer("eigvals", composed, COMPLEXES, before="0.31.1"),
    Layer(("broadcast_arrays", "_rope_with_options"), composed, before="0.32.5"),
]
