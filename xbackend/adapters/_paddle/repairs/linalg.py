"""Paddle's faults in linear algebra."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ...._algorithms.linalg import solver_gradients
from ...._algorithms.linalg.matrices import per_matrix
from ...._algorithms.linalg.scaling import safe_range
from ...._core.dtypes import COMPLEXES, HALVES, SINGLE, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    upcast,
)
from ...._ops.linalg import LAPACK_OPS
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.remedies import with_columns_scaled

if TYPE_CHECKING:
    from ...._backend import Backend

# Of a normal float64.
_LEAST_LOGARITHM = -708
# Up to this, an inverse in float64 has float32's digits.
_WORST_CONDITION = 1e7
_IS_LARGE = argument("x", "has a side over 16", lambda x: x.shape[-1] > 16)


def _has_extreme_column(site: Site, x: Tensor, mode: str) -> bool:
    sizes, (low, high) = x.detach().abs().max(-2, keepdim=True), safe_range(2)
    return not (low <= float(sizes.min()) and float(sizes.max()) <= high)


def _as_one_stack(site: Site, x: Tensor) -> Tensor:
    values = site.inner(site.b.reshape(x, (-1, *x.shape[-2:])))
    return site.b.reshape(values, (*x.shape[:-2], min(x.shape[-2:])))


def _redone_in_complex(site: Site, x: Tensor) -> Any:
    out = site.inner(x)
    parts = abs(site.b.to_host(out[0]).imag)
    return site.inner(x.astype(out[0].dtype)) if ((parts > 0) & (parts < 1e-5)).any() else out


def _by_the_kernel_in_float64(site: Site, x: Tensor) -> Any:
    """Ten times as fast as Paddle's `lu`. It stands if no partial product of the pivots left the range."""
    sign, logarithm = site.b.raw.slogdet(x.astype("float64"))
    side, found = x.shape[-1], site.b.to_host(logarithm)
    growth = side * math.log(max(side * float(x.abs().max()), 1))
    if np.isfinite(found).all() and found.min() - growth > _LEAST_LOGARITHM:
        return tuple(part.astype("float32").reshape(x.shape[:-2]) for part in (sign, logarithm))
    return site.inner(x)


def _with_a_gradient_in_float64(site: Site, x: Tensor) -> Tensor:
    """The rule asks `lu` whether det × inverse is accurate, which takes ten times as long as these two."""
    b = site.b

    def gradient(operands: tuple[Tensor], out: Tensor, g: Tensor) -> tuple[Tensor]:
        adjugate = None if b._is_tracked(operands[0]) else _adjugate_if_well_conditioned(b, operands[0])
        if adjugate is None:
            return (solver_gradients.det(b, g, out, operands[0]),)
        return (b.multiply(per_matrix(b, g), b.matrix_transpose(adjugate)).astype("float32"),)

    return b._custom_vjp(site.inner, gradient)(x)


def _is_large_and_tracked(site: Site, x: Tensor) -> bool:
    return _IS_LARGE(site, x) and 0 not in x.shape and site.b._is_tracked(x)


def _adjugate_if_well_conditioned(b: Backend, x: Tensor) -> Tensor | None:
    wide = x.detach().astype("float64")
    volumes = b.raw.det(wide)
    if not np.isfinite(known := b.to_host(volumes)).all() or not known.all():
        return None
    inverse = b.raw.inv(wide)
    sizes = [abs(b.to_host(each)).sum(-1).max(-1) for each in (wide, inverse)]
    if not (sizes[0] * sizes[1] < _WORST_CONDITION).all():
        return None
    return b.multiply(per_matrix(b, b.reshape(volumes, x.shape[:-2])), inverse)


LINALG = [
    Repair(
        "lstsq",
        composed,
        fault="no complex kernel, a stack of one is dropped, and NaN ends the process",
        case="lstsq/correctness/complex64/tall",
    ),
    Repair(
        "eig",
        _redone_in_complex,
        WIDE,
        fault="a pair of eigenvalues with tiny imaginary parts gets real vectors",
        case="eig/correctness/float32/small",
    ),
    Repair(
        "matrix_exp",
        composed,
        fault="no complex kernel, and the gradient raises for some matrices",
        case="matrix_exp/correctness/complex64/plain",
    ),
    Repair(
        ("eig", "eigvals"),
        gradient_rule,
        fault="the gradient is wrong in a stack, and that of eigvals is 0",
        case="eigvals/gradient/float32/plain",
    ),
    Repair(
        "qr",
        with_columns_scaled,
        when=_has_extreme_column,
        fault="squares overflow and underflow where the factors don't",
        case="qr/correctness/float32/huge",
    ),
    Repair(
        "svdvals",
        _as_one_stack,
        fault="the stack's axes are merged, or dropped if of length 1",
        case="svdvals/correctness/float32/high-rank",
    ),
    Repair(
        "pinv",
        composed,
        fault="the cutoff is float64's in every dtype",
        case="pinv/correctness/float32/rank-deficient",
    ),
    Repair(
        "slogdet",
        composed,
        fault="takes the logarithm of a determinant that may overflow",
        case="slogdet/correctness/float32/large",
    ),
    Layer(
        "slogdet",
        _by_the_kernel_in_float64,
        SINGLE,
        ("cpu",),
        since="3.3",
        when=_IS_LARGE,
    ),
    Repair(
        ("vector_norm", "matrix_norm"),
        composed,
        fault="powers overflow, complex elements are squared, and gradients are wrong near zero and at ties",
        case="matrix_norm/correctness/complex64/frobenius",
    ),
    Repair(
        "matrix_power",
        composed,
        fault="the complex gradient is wrong, and there is no 16-bit kernel",
        dtypes=(*HALVES, *COMPLEXES),
        case="matrix_power/gradient/complex64/cube",
    ),
    Repair(
        "cross",
        composed,
        fault="the gradient of one operand alone is a segmentation fault",
        case="cross/gradient/float32/only-input-0",
    ),
    Repair(
        ("outer", "trace"),
        composed,
        fault="no kernels for 16-bit floats and narrow integers, and integer traces aren't int64",
        case="trace/correctness/bfloat16/plain",
    ),
    Repair(
        ("cholesky", "solve", "svdvals"),
        composed,
        COMPLEXES,
        fault="no complex kernels",
        case="solve/correctness/complex64/plain",
    ),
    Repair(
        ("svd", "_lu", "matrix_rank"),
        composed,
        COMPLEXES,
        before="3.1",
        fault="no complex kernels",
        case="svd/correctness/complex64/tall",
    ),
    Repair(
        ("eigh", "eigvalsh"),
        gradient_rule,
        fault="every matrix of a stack gets the first one's cotangent of eigenvalues",
        case="eigvalsh/gradient/float32/plain",
    ),
    Repair(
        ("qr", "solve", "solve_triangular"),
        gradient_rule,
        fault="a gradient with an unused result or a constant operand is wrong, or a segmentation fault",
        case="qr/gradient/float32/only-result-0",
    ),
    Repair(
        ("det", "slogdet"),
        gradient_rule,
        fault="the gradient is lost where a determinant is small, and slogdet's complex one is wrong",
        case="det/gradient/float32/singular",
    ),
    Layer("det", _with_a_gradient_in_float64, SINGLE, ("cpu",), since="3.3", when=_is_large_and_tracked),
    Repair(
        ("svd", "svdvals", "pinv"),
        gradient_rule,
        fault="no gradient for complex matrices, nor for a stack of one",
        case="svd/gradient/complex64/tall",
    ),
    Repair(
        "cholesky",
        gradient_rule,
        COMPLEXES,
        fault="no complex kernel, and so no gradient",
        case="cholesky/gradient/complex64/plain",
    ),
    Repair(
        (*LAPACK_OPS, "matrix_rank"),
        upcast,
        HALVES,
        fault="no 16-bit kernels",
        case="qr/correctness/bfloat16/tall",
    ),
]
