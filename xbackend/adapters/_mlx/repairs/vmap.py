"""The ops whose rules under `mx.vmap` are wrong. Our `vmap` takes a refusal as its cue to loop."""

from __future__ import annotations

from typing import Any

from ...._core.layer import Repair, Site
from ...._core.op import Tensor, ops_where
from ...._core.replacements import missing
from ...._ops.convolution import CONVOLUTIONS
from ..._shared.nesting import is_mapping

_BITWISE = ops_where(lambda op: op.name.startswith("bitwise_") and len(op.operands) == 2)


def _by_equal(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    return site.b.logical_not(site.b.equal(x1, x2))


def _maps_groups(site: Site, *args: Any) -> bool:
    return is_mapping() and args[site.op.parameters.index("groups")] > 1


VMAP = [
    Repair(
        "not_equal",
        _by_equal,
        when=is_mapping,
        fault="under vmap it takes other axes for the mapped one",
        case="vmap/correctness/int32/not-equal",
    ),
    Repair(
        (*_BITWISE, "logical_xor"),
        missing,
        when=is_mapping,
        fault="under vmap the mapped axis is the first operand's, even if that has none",
        case="vmap/correctness/int32/bitwise",
    ),
    Repair(
        CONVOLUTIONS,
        missing,
        when=_maps_groups,
        fault="mapped weights are mixed up between groups",
        case="vmap/correctness/float32/grouped-weights",
    ),
]
