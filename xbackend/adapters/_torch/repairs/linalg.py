"""torch's faults in linear algebra."""

from __future__ import annotations

import math
from typing import Any

import torch

from ...._algorithms.linalg.scaling import safe_range
from ...._algorithms.linalg.screening import nan_unless_sound
from ...._core.dtypes import COMPLEXES, HALVES, WIDE_UNSIGNED
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor, kernel_table
from ...._core.replacements import (
    argument,
    composed,
    is_tracked,
    upcast,
)
from ...._ops.linalg import LAPACK_OPS
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.long_sums import LONG, LONG_SUM_DTYPES, VERY_LONG, sums_over
from ..._shared.nesting import differentiated_again
from ..._shared.remedies import with_columns_scaled

_WIDE = ("float32", "float64", *COMPLEXES)
_WITH_STATUS = kernel_table(
    {
        "cholesky": lambda x, upper: torch.linalg.cholesky_ex(x, upper=upper),
        "inv": lambda x: torch.linalg.inv_ex(x),
        "solve": lambda a, b: torch.linalg.solve_ex(a, b),
    }
)


def _nan_on_failure(site: Site, *args: Any) -> Tensor:
    out, status = _WITH_STATUS[site.op.name](*args)
    return nan_unless_sound(site.b, out, status == 0)


def _is_compiling(site: Site, *_: Any) -> bool:
    return torch.compiler.is_compiling()


def _redone_unless_unitary(site: Site, x: Tensor, mode: str) -> Any:
    """A reflection that is made from underflowing squares changes lengths."""
    factors = site.inner(x, mode)
    lengths = torch.linalg.vector_norm(factors[0].detach(), dim=-2)
    slack = 4 * max(x.shape[-2:]) * torch.finfo(x.dtype).eps
    broken = site.b._peek(~((lengths - 1).abs() <= slack).all())
    return composed(site, x, mode) if broken else factors


def _takes_powers(site: Site, *args: Any) -> bool:
    return args[-1] == "fro" if site.op.name == "matrix_norm" else args[-1] not in (0, 1, math.inf, -math.inf)


def _has_many_entries(site: Site, x: Tensor, keepdims: bool, order: Any) -> bool:
    rows, columns = x.shape[-2:]
    return bool((rows * columns if order == "fro" else max(rows, columns)) > LONG)


def _redone_if_extreme(site: Site, *args: Any) -> Tensor:
    """The norm, computed again with scaling if its powers may have left the dtype's range."""
    norm = site.inner(*args)
    values, (low, high) = site.b._peek(norm), safe_range(2 if args[-1] == "fro" else args[-1])
    if values is not None and low <= float(values.min()) and float(values.max()) <= high:
        return norm
    return composed(site, *args)


def _is_beyond_gelsd(site: Site, a: Tensor, b: Tensor, rtol: Any) -> bool:
    """LAPACK's driver runs on the CPU and refuses NaN, and torch's gradient knows nothing of rtol."""
    is_plain = site.b.device == "cpu" and isinstance(rtol, float) and a.shape[:-2] == b.shape[:-2]
    return (
        not (is_plain and a.numel() and b.numel())
        or is_tracked(site, a, b)
        or not site.b._peek(b.isfinite().all())
    )


LINALG = [
    # Not a fault: torch's own error is the contract's, except in compiled code.
    Layer(("cholesky", "inv", "solve"), _nan_on_failure, _WIDE, when=_is_compiling),
    Repair(
        "qr",
        _redone_unless_unitary,
        COMPLEXES,
        devices=("cpu",),
        fault="NaN once what is left of dependent columns is subnormal",
        case="qr/correctness/complex64/all-ones",
        varies_by_machine=True,
    ),
    Repair(
        "qr",
        _redone_unless_unitary,
        _WIDE,
        devices=("cuda",),
        fault="in a stack, Q isn't unitary once the squares of what is left of dependent columns underflow",
        case="qr/correctness/float32/stack-with-like-columns",
    ),
    Repair(
        "qr",
        with_columns_scaled,
        _WIDE,
        devices=("cuda",),
        fault="squares overflow and underflow where the factors don't",
        case="qr/correctness/float32/huge",
    ),
    Repair(
        "det",
        gradient_rule,
        _WIDE,
        when=is_tracked,
        fault="the gradient at a singular matrix is zero",
        case="det/gradient/float32/singular",
    ),
    Repair(
        "cholesky",
        gradient_rule,
        COMPLEXES,
        when=is_tracked,
        fault="the gradient is not Hermitian",
        case="cholesky/gradient/complex64/plain",
    ),
    Repair(
        "qr",
        gradient_rule,
        _WIDE,
        when=is_tracked,
        fault="no gradient for the complete form of a tall matrix",
        case="qr/gradient/float32/complete-r-only",
    ),
    Repair(
        ("eigh", "svd"),
        gradient_rule,
        _WIDE,
        when=is_tracked,
        fault="the gradient is NaN where any value repeats, even if the loss has a derivative",
        case="eigh/gradient/float32/repeated-values",
    ),
    Repair(
        ("eig", "eigvals"),
        gradient_rule,
        _WIDE,
        when=is_tracked,
        fault="the gradient raises where rounding makes a large loss seem to depend on the vectors' phases",
        case="eig/gradient/float32/large",
    ),
    Layer("trace", composed, when=argument("dtype", "is unsigned", WIDE_UNSIGNED.__contains__)),
    Layer("lstsq", composed, when=_is_beyond_gelsd),
    Repair(
        "matrix_exp",
        lambda site, x: site.inner(x.contiguous()),
        fault="a permuted stack is refused",
        case="matrix_exp/correctness/float32/high-rank-rotated",
    ),
    Repair(
        "matrix_exp",
        composed,
        ("float64", "complex128"),
        fault="the series is cut short at norms near 0.02",
        case="matrix_exp/correctness/float64/norm-0.02",
    ),
    Repair(
        "svdvals",
        gradient_rule,
        COMPLEXES,
        when=differentiated_again,
        fault="the second derivative's error grows with the square of the singular values",
        case="svdvals/gradient/complex64/large-vjp-of-vjp",
    ),
    Layer("matrix_norm", composed, COMPLEXES, when=differentiated_again),  # so that it gets the repair above
    Repair(
        "pinv",
        gradient_rule,
        _WIDE,
        when=is_tracked,
        fault="the gradient takes the singular values under the cutoff for zeros",
        case="pinv/gradient/float32/rtol",
    ),
    Repair(
        ("vector_norm", "matrix_norm"),
        _redone_if_extreme,
        devices=("cpu",),
        when=_takes_powers,
        fault="powers overflow and underflow where the norm doesn't",
        case="vector_norm/correctness/float32/huge",
    ),
    Layer("vector_norm", composed, LONG_SUM_DTYPES, ("cpu",), when=sums_over(LONG)),
    Layer("vector_norm", upcast, HALVES, ("cpu",), when=sums_over(VERY_LONG)),
    Layer("matrix_norm", composed, LONG_SUM_DTYPES, ("cpu",), when=_has_many_entries),
    Repair(
        ("vector_norm", "matrix_norm"),
        composed,
        devices=("cuda", "mps"),
        when=_takes_powers,
        fault="powers overflow and underflow, and to look at the norm would stall the GPU",
        case="vector_norm/correctness/float32/huge",
    ),
    Repair(
        "vector_norm",
        upcast,
        ("float16",),
        when=is_tracked,
        fault="the gradient's powers overflow in float16",
        case="vector_norm/gradient/float16/ord=-2-of-small",
    ),
    Repair(
        (*LAPACK_OPS, "matrix_rank", "matrix_norm", "matrix_power", "matrix_exp", "lstsq"),
        upcast,
        HALVES,
        fault="no 16-bit kernels",
        case="qr/correctness/bfloat16/tall",
    ),
]
