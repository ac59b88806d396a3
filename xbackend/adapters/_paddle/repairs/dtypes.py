"""The dtypes for which Paddle has no kernel."""

from ...._dtypes import HALVES
from ...._layer import Repair, upcast
from ...._op import DECLARED

# These handle bits, depend on the dtype's own spacing, or have a kernel for every dtype.
_AS_THEY_ARE = ("astype", "_bitcast", "stop_gradient", "nextafter", "reshape")
_ON_VALUES = " ".join(
    name
    for name, op in DECLARED.items()
    if op.operands and name not in _AS_THEY_ARE and not name.endswith("_like")
)

DTYPES = [
    Repair(
        _ON_VALUES,
        upcast,
        HALVES,
        devices=("cpu",),
        fault="nearly every 16-bit kernel is missing",
        case="add/correctness/bfloat16/plain",
    ),
    Repair(
        _ON_VALUES,
        upcast,
        ("int8", "int16", "uint8"),
        fault="most kernels for narrow integers are missing",
        case="multiply/correctness/int8/full-range",
    ),
]
