"""A pickled `Case` names classes and functions by where the first release had them."""

import pkgutil
import sys
from types import ModuleType

# Each former module, and where its names are now.
_MOVED = {
    "_case": ("_model.case:Case",),
    "_inputs": ("_model.inputs:Input",),
    "_op": ("_model.op:Op", "_model.op:Sample"),
    "_values": ("_model.fills:normal", "_model.fills:distinct", "_model.fills:full_range"),
    "_faults": ("_cases.regressions:_invert_repeatedly",),
    "_ops.manipulation": ("_ops.linalg.vectors:_diagonal",),
    "_ops.reductions": ("_ops.statistics:_diff",),
}


def alias_moved_names() -> None:
    for former, places in _MOVED.items():
        name = f"{__package__}.{former}"
        module = sys.modules.setdefault(name, ModuleType(name))
        for place in places:
            setattr(module, place.partition(":")[2], pkgutil.resolve_name(f"{__package__}.{place}"))
