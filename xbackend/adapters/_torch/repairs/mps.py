"""What torch gets wrong in silence on Apple's GPUs. Written from its bug reports; none of it has run on one.

Mixed dtypes (as in a 16-bit layer_norm with float32 weights) and ids out of range need no repair here: the
contract casts and checks before any kernel runs.
"""

from __future__ import annotations

import math
import re
from functools import reduce
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ...._core.dtypes import HALVES, INTEGERS
from ...._core.errors import Unsupported
from ...._core.layer import Layer, Repair, Site
from ...._core.nests import tree_leaves
from ...._core.op import Tensor
from ...._core.probe import Probe
from ...._core.replacements import (
    argument,
    composed,
    upcast,
)
from ...._modes.products import complex_product
from ...._ops.linalg import LAPACK_OPS
from ...._transforms.gradient_rule import gradient_rule
from .mps_aborts import ABORTS
from .mps_host import MPS, host_layers, on_host
from .mps_kernels import KERNEL_FAULTS

if TYPE_CHECKING:
    from ..backend import TorchBackend

_COMPLEX = ("complex64",)
# The M1 and M2 get a product wrong from this inner length on.
_TOO_LONG = 32767
_STRETCH = 16384


def chip() -> str | None:
    """The GPU's name, such as "Apple M2 Pro", where torch tells it."""
    name = getattr(torch.backends.mps, "get_name", None)
    return name() if name and torch.backends.mps.is_available() else None


def mps_repairs(b: TorchBackend, common: list[Layer]) -> list[Layer]:
    """The `common` repairs, with those of single kernels under them, and the rest of MPS's over them."""
    later_chip = re.search(r"\bM([3-9]|\d\d)\b", b.hardware or "")
    return [
        *KERNEL_FAULTS,
        *common,
        *_ON_THE_DEVICE,
        *ABORTS,
        *host_layers(b),
        Repair(
            "linear",
            composed,
            INTEGERS,
            MPS,
            fault="no integer kernel",
            case="linear/correctness/int32/bias",
        ),
        Repair(
            "cholesky",
            on_host,
            _COMPLEX,
            MPS,
            fault="the complex factor is wrong",
            case="cholesky/correctness/complex64/plain",
        ),
        *([] if later_chip else _LONG_PRODUCTS),
        *_CONJUGATES,
    ]


def _with_dense_operands(site: Site, matrix: Tensor, right: Tensor, *options: Any) -> Tensor:
    matrix = matrix.expand(*right.shape[:-2], *matrix.shape[-2:])
    return site.inner(matrix.contiguous(), right.contiguous(), *options)


_ON_THE_DEVICE = [
    Repair(
        ("solve", "solve_triangular"),
        _with_dense_operands,
        ("float32", *_COMPLEX),
        MPS,
        fault="a right side that is broadcast over the batch is misread (pytorch#189134)",
        case="solve/correctness/float32/shared-right-side",
    ),
    Repair(
        "solve",
        gradient_rule,
        ("float32", *_COMPLEX),
        MPS,
        fault="the gradient may solve for a broadcast cotangent, and in 2.10 is wrong (pytorch#175192)",
        case="solve/gradient/float32/shared-right-side",
    ),
    Repair(
        "rms_norm",
        upcast,
        HALVES,
        MPS,
        fault="torch multiplies float32 values by the 16-bit weight, and mixed dtypes can abort the process",
        case="rms_norm/gradient/bfloat16/transformer-residual",
    ),
    Repair(
        "attention",
        upcast,
        HALVES,
        MPS,
        before="2.13",
        when=argument("causal", "is set", bool),
        fault="causal attention in 16 bits is wrong (pytorch#195910)",
        case="attention/correctness/bfloat16/transformer-multi-head",
    ),
]


def _in_stretches(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    if site.dtype in HALVES:
        return upcast(site, x1, x2)
    pairs = zip(x1.split(_STRETCH, -1), x2.split(_STRETCH, -min(x2.ndim, 2)), strict=True)
    return reduce(torch.add, [site.inner(left.contiguous(), right.contiguous()) for left, right in pairs])


def _has_long_sum(site: Site, x1: Tensor, x2: Tensor) -> bool:
    return x1.shape[-1] >= _TOO_LONG


def _has_long_gradient(site: Site, x1: Tensor, x2: Tensor) -> bool:
    """The gradients sum over the rows and the columns, into which torch may fold the batch."""
    columns = math.prod(x2.shape[:-2]) * x2.shape[-1]
    return max(math.prod(x1.shape[:-1]), columns) >= _TOO_LONG


def _may_be_long(site: Site, *args: Any) -> bool:
    operands = tree_leaves([args[at] for at in site.op.operands])
    if site.op.name == "attention":
        return any(max(x.shape[2:]) >= _TOO_LONG for x in operands)
    if site.op.name == "linear":
        return any(max(math.prod(x.shape[:-1]), x.shape[-1]) >= _TOO_LONG for x in operands)
    return any(x.numel() >= _TOO_LONG for x in operands)


_LONG_FAULT = f"a sum of {_TOO_LONG} or more products is wrong on the M1 and M2 (pytorch#195163)"
_LONG_PRODUCTS = [
    Repair(
        "matmul",
        _in_stretches,
        devices=MPS,
        when=_has_long_sum,
        fault=_LONG_FAULT,
        case="matmul/correctness/float32/32768-terms",
    ),
    Repair(
        "matmul",
        gradient_rule,
        devices=MPS,
        when=_has_long_gradient,
        fault=_LONG_FAULT,
        case="matmul/gradient/float32/32768-rows",
    ),
    Repair(
        ("bmm", "linear", "tensordot", "vecdot", "einsum", "attention"),
        composed,
        devices=MPS,
        when=_may_be_long,
        fault=_LONG_FAULT,
        case="linear/correctness/float32/32768-terms",
    ),
]


@Probe
def _drops_conjugates(b: TorchBackend) -> bool:
    """Whether any product kernel ignores a view's conjugate bit. The fix in 2.11 is said to be incomplete."""

    def operands(*shape: int) -> list[Tensor]:
        x = b.from_host((np.arange(math.prod(shape)) % 3 + 1j).astype(np.complex64).reshape(shape))
        return [x, x.conj(), *([x.mT.contiguous().mH] if x.ndim > 1 else [])]

    def is_wrong(kernel: Any, left: Tensor, right: Tensor) -> bool:
        try:
            expected = kernel(left.resolve_conj(), right.resolve_conj())
            return not np.allclose(b.to_host(kernel(left, right)), b.to_host(expected), atol=0.1)
        except (RuntimeError, TypeError) as error:
            if b.error_class(error) is not Unsupported:
                raise
            return False

    zero = b.from_host(np.zeros(1, np.complex64))
    products = [
        (torch.bmm, (2, 16, 16), (2, 16, 1)),
        (torch.bmm, (2, 16, 16), (2, 16, 16)),
        (torch.mm, (16, 16), (16, 16)),
        (lambda left, right: torch.addmm(zero, left, right), (16, 16), (16, 16)),
        (torch.mv, (16, 16), (16,)),
        (torch.dot, (16,), (16,)),
    ]
    return any(
        is_wrong(kernel, *pair)
        for kernel, left, right in products
        for pair in product(operands(*left), operands(*right))
    )


def _ignores_conjugate_bit(site: Site) -> bool:
    return _drops_conjugates(site.b)


# Resolving the operands' bits isn't enough, since torch's backward pass makes such views of its own.
_CONJUGATES = [
    Repair(
        ops,
        replacement,
        _COMPLEX,
        MPS,
        probe=_ignores_conjugate_bit,
        fault="the product kernels ignore the conjugate bit (pytorch#177474)",
        case=case,
    )
    for ops, replacement, case in (
        ("matmul", complex_product, "matmul/correctness/complex64/conjugated"),
        (
            ("bmm", "linear", "tensordot", "vecdot", "einsum", "matrix_power", "matrix_norm"),
            composed,
            "bmm/gradient/complex64/squared-length-4x64",
        ),
        # torch's gradients of these multiply by adjoints.
        (LAPACK_OPS, on_host, "pinv/correctness/complex64/tall"),
    )
]
