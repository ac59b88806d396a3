"""The dtypes for which Paddle has no kernel."""

from typing import Any

import paddle

from ...._core.dtypes import BOOL, HALVES
from ...._core.layer import Layer, Repair, Site, release
from ...._core.op import op_names, ops_where
from ...._core.replacements import (
    composed,
    has_empty_operand,
    is_tracked,
    upcast,
)
from ...._transforms.gradient_rule import unwidened_gradient_rule
from ..._shared.fault_probes import has_no_kernel
from ..._shared.nesting import differentiated_again

# These handle bits, depend on the dtype's own spacing, have a kernel for every dtype, or choose their own.
_AS_THEY_ARE = op_names("astype", "_bitcast", "stop_gradient", "nextafter", "reshape", "trace")
# These are composed of ops that widen no more than they read.
_AS_THEY_ARE += op_names("getitem", "setitem")
_ON_VALUES = ops_where(lambda op: op.operands and op.kind != "creation" and op.name not in _AS_THEY_ARE)
# On the CPU these have 16-bit kernels, though not all of their gradients do.
_WITH_HALF_KERNELS = op_names(
    "permute_dims",
    "matrix_transpose",
    "moveaxis",
    "expand_dims",
    "squeeze",
    "concat",
    "stack",
    "unstack",
    "_slice",
    "slice_update",
    "embedding",
    "positive",
    "diagonal",
    "isnan",
    "isinf",
    "isfinite",
)
_SLICES = op_names("_slice", "slice_update")
# In bfloat16 these have a kernel for the first gradient too.
_WITH_BFLOAT16_GRADIENTS = op_names("_slice", "slice_update", "unstack", "diagonal", "stack")
# These round once at most, and have a kernel for bfloat16 but none for float16.
_WITH_BFLOAT16_KERNELS = op_names(
    "copysign",
    "maximum",
    "minimum",
    "floor",
    "ceil",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "take",
    "pow",
)
_NARROW = ("int8", "int16", "uint8")
_HAS_NARROW_KERNELS = release(paddle.__version__) >= (3, 3)


def _needs_a_missing_kernel(site: Site, *args: Any) -> bool:
    if site.b.device != "cpu" or not _HAS_NARROW_KERNELS or has_empty_operand(site, *args):
        return True
    has_gradient = site.dtype == "bfloat16" and site.op.name in _WITH_BFLOAT16_GRADIENTS
    return is_tracked(site, *args) and (not has_gradient or differentiated_again())


def _has_a_first_gradient(site: Site, *args: Any) -> bool:
    return is_tracked(site, *args) and not differentiated_again()


DTYPES = [
    Repair(
        (
            "max",
            "min",
            "argmax",
            "argmin",
            "sort",
            "argsort",
            "top_k",
            "unique_values",
            "unique_counts",
            "take_along_axis",
            "embedding",
            "maximum",
            "minimum",
            "searchsorted",
        ),
        upcast,
        BOOL,
        fault="no bool kernel",
        case="max/correctness/bool/last-axis",
    ),
    Repair(
        [name for name in _ON_VALUES if name not in _WITH_HALF_KERNELS + _WITH_BFLOAT16_KERNELS],
        upcast,
        HALVES,
        devices=("cpu",),
        fault="nearly every 16-bit kernel is missing",
        case="add/correctness/bfloat16/plain",
        gpu_probe=has_no_kernel,
    ),
    Layer(
        _WITH_HALF_KERNELS + _WITH_BFLOAT16_KERNELS,
        upcast,
        HALVES,
        ("cpu",),
        when=_needs_a_missing_kernel,
        gpu_probe=has_no_kernel,
    ),
    Layer(_WITH_BFLOAT16_KERNELS, upcast, ("float16",), ("cpu",), gpu_probe=has_no_kernel),
    # A gradient that only moves elements back needs no wider copy.
    Layer(
        ("permute_dims", "positive"), unwidened_gradient_rule, HALVES, ("cpu",), when=_has_a_first_gradient
    ),
    Layer(
        ("expand_dims", "squeeze", "matrix_transpose", "moveaxis"),
        composed,
        HALVES,
        ("cpu",),
        when=is_tracked,
    ),
    Repair(
        [name for name in _ON_VALUES if name not in _SLICES],
        upcast,
        _NARROW,
        fault="most kernels for narrow integers are missing",
        case="multiply/correctness/int8/full-range",
    ),
    Layer(_SLICES, upcast, _NARROW, when=_needs_a_missing_kernel),
]
