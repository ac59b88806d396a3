"""The dtypes for which Paddle has no kernel."""

from ...._core.dtypes import BOOL, HALVES
from ...._core.layer import Repair
from ...._core.op import op_names, ops_where
from ...._core.replacements import (
    upcast,
)
from ..._shared.fault_probes import has_no_kernel

# These handle bits, depend on the dtype's own spacing, have a kernel for every dtype, or choose their own.
_AS_THEY_ARE = op_names("astype", "_bitcast", "stop_gradient", "nextafter", "reshape", "trace")
_ON_VALUES = ops_where(lambda op: op.operands and op.kind != "creation" and op.name not in _AS_THEY_ARE)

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
        _ON_VALUES,
        upcast,
        HALVES,
        devices=("cpu",),
        fault="nearly every 16-bit kernel is missing",
        case="add/correctness/bfloat16/plain",
        gpu_probe=has_no_kernel,
    ),
    Repair(
        _ON_VALUES,
        upcast,
        ("int8", "int16", "uint8"),
        fault="most kernels for narrow integers are missing",
        case="multiply/correctness/int8/full-range",
    ),
]
