"""What MLX's GPU lacks, sent to the CPU's stream. Written from MLX's source; none of it has run on a Mac.

Memory is shared, so nothing is copied, and a gradient runs on the stream of its op.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import mlx.core as mx
import numpy as np

from ...._core.dtypes import FLOATS
from ...._core.layer import Layer, Repair, Site, takes_route
from ...._core.op import Rounding, Tensor, ops_that_round, ops_where
from ...._core.probe import Probe
from ...._ops.convolution import CONVOLUTIONS
from ...._ops.linalg import LAPACK_OPS
from ..._shared.missing_kernels import only_host_has_kernel
from ..streams import is_float64, on
from .metal_kernels import KERNEL_FAULTS

if TYPE_CHECKING:
    from ..backend import MlxBackend

_GPU = ("gpu",)
_COMPLEX = ("complex64",)
_EIGHT_BYTES = ("int64", "uint64", "complex64")
_TF32_VARIABLE = "MLX_ENABLE_TF32"


@takes_route("host", calls_inner=True)
def _on_cpu(site: Site, *args: Any) -> Any:
    with mx.stream(mx.cpu):
        return site.inner(*args)


def metal_repairs(b: MlxBackend, common: list[Layer]) -> list[Layer]:
    """The `common` repairs, with the GPU's under and over them.

    A repair in between may call ops that choose the GPU again, so the CPU is chosen next to the kernel.
    Choosing it outside too covers what such a repair does with MLX itself, and keeps the route `host`.
    """
    hosted = [*_FACTORIZATIONS, *_float64()]
    return [_missing_kernels(b), *_KNOWN_GAPS, *_tf32(b), *hosted, *KERNEL_FAULTS, *common, *hosted]


def _gradient(b: MlxBackend, fn: Callable[..., list[Tensor]], inputs: list[Tensor]) -> Any:
    seeds = [mx.ones_like(out) for out in fn(*inputs)]
    return mx.vjp(fn, inputs, seeds)[1] if seeds else None


def _missing_kernels(b: MlxBackend) -> Layer:
    """Metal's kernels are sparse in the 8-byte dtypes, and a missing one shows only at `mx.eval`."""
    natives = b._natives()

    def has_no_kernel(site: Site) -> bool:
        native = natives[site.op.name]
        sides = (b, on(mx.gpu, native)), (b, on(mx.cpu, native))
        return on(mx.cpu, only_host_has_kernel)(site.op, site.dtype, *sides, _gradient)

    return Repair(
        ops_where(lambda op: op.kind != "utility", natives),
        _on_cpu,
        _EIGHT_BYTES,
        _GPU,
        probe=has_no_kernel,
        fault="the op or its gradient has no Metal kernel, as the complex inverse hyperbolics",
        case="asinh/correctness/complex64/plain",
    )


_KNOWN_GAPS = [
    Repair(
        "index_add",
        _on_cpu,
        ("int64", "uint64"),
        _GPU,
        fault="no scatter into 64-bit integers",
        case="index_add/correctness/int64/full-range",
    ),
    Repair(
        "eye",
        _on_cpu,
        _EIGHT_BYTES,
        _GPU,
        fault="the ones are scattered, which int64 and complex64 don't allow",
        case="eye/correctness/complex64/plain",
    ),
    Repair(
        "take_along_axis",
        _on_cpu,
        _COMPLEX,
        _GPU,
        fault="the gradient scatters along an axis, which complex64 doesn't allow",
        case="take_along_axis/gradient/complex64/last-axis",
    ),
]

# The other complex factorizations are composed of ops that the GPU has. The spectral norms call svdvals.
_FACTORIZATIONS = [
    Repair(ops, _on_cpu, dtypes, _GPU, fault="LAPACK runs on the CPU alone", case=case)
    for ops, dtypes, case in (
        ((*LAPACK_OPS, "_lu", "matrix_rank"), FLOATS, "qr/correctness/float32/tall"),
        ((*ops_that_round(Rounding.ITERATION), "solve"), _COMPLEX, "svd/correctness/complex64/tall"),
    )
]


def _involves_float64(site: Site, *args: Any) -> bool:
    return is_float64(args)


def _float64() -> list[Layer]:
    ops = ops_where(lambda op: op.kind != "utility")
    shared: dict[str, Any] = {"devices": _GPU, "fault": "no float64"}
    return [
        Repair(
            ops,
            _on_cpu,
            ("float64",),
            case="add/correctness/float64/plain",
            **shared,
        ),
        # A result's dtype, or a tensor that isn't promoted, such as a mask.
        Repair(
            ops_where(lambda op: len(op.parameters) > len(op.operands), ops),
            _on_cpu,
            when=_involves_float64,
            case="astype/correctness/float32/to-float64",
            **shared,
        ),
    ]


@Probe
def _rounds_to_tf32(b: MlxBackend) -> bool:
    """Whether the GPU's float32 product keeps only 10 bits of an operand's fraction."""
    operand = np.full((128, 128), 1 + 2.0**-14, np.float32)
    product = mx.matmul(mx.array(operand), mx.array(np.eye(128, dtype=np.float32)), stream=mx.gpu)
    mx.eval(product)
    if np.array_equal(np.array(product), operand):
        return False
    warnings.warn(
        "MLX rounds float32 operands to TF32 on this GPU, so xbackend runs float32 products on the CPU. "
        f"To keep them on the GPU, start Python with {_TF32_VARIABLE}=0, or with =1 to accept TF32.",
        RuntimeWarning,
        stacklevel=1,
    )
    return True


def _uses_tf32(site: Site) -> bool:
    return _rounds_to_tf32(site.b)


def _tf32(b: MlxBackend) -> list[Layer]:
    """MLX reads its switch once, for the whole process, so that is for the user to set."""
    if os.environ.get(_TF32_VARIABLE, "0") != "0" or re.search(r"\bM[1-4]\b", b.hardware or ""):
        return []
    return [
        Repair(
            (
                "matmul",
                "bmm",
                "linear",
                "tensordot",
                "einsum",
                "attention",
                "quantized_linear",
                *CONVOLUTIONS,
            ),
            _on_cpu,
            ("float32", *_COMPLEX),
            _GPU,
            probe=_uses_tf32,
            fault="from the M5 on, float32 products round their operands to TF32",
            case="matmul/correctness/float32/tiles",
        )
    ]
