"""uint16, uint32 and uint64, which torch stores and converts, and for which it has few kernels."""

from __future__ import annotations

from typing import Any

import torch

from ...._core.dtypes import WIDE_UNSIGNED
from ...._core.layer import Layer, Repair, Site, takes_route
from ...._core.nests import tree_map
from ...._core.op import Tensor, op_names, ops_where
from ...._core.replacements import composed, upcast

_TOP_BIT = -(2**63)
_UINT64 = ("uint64",)
# These convert, copy or give a view, or are composed of ops that widen no more than they read.
_AS_THEY_ARE = op_names(
    *("astype", "_bitcast", "stop_gradient", "reshape", "permute_dims", "matrix_transpose", "moveaxis"),
    *("expand_dims", "squeeze", "broadcast_to", "_slice", "slice_update", "getitem", "setitem"),
)
# These have results or arguments that are integers of another kind, which no conversion may touch.
_COMPOSED = op_names(
    *("arange", "linspace", "eye", "clip", "top_k", "nonzero", "trace", "vecdot", "einsum"),
    *("unique_all", "unique_counts", "unique_inverse", "unique_values"),
)
_ON_VALUES = ops_where(
    lambda op: op.operands and op.kind != "creation" and op.name not in _AS_THEY_ARE + _COMPOSED
)
_POSITIONS = op_names("argmax", "argmin", "argsort", "searchsorted")
_ORDERED = op_names(
    "less", "less_equal", "greater", "greater_equal", "maximum", "minimum", "max", "min", "sort"
)


def _as_int64(site: Site, args: tuple[Any, ...], flipped: int) -> Any:
    """The int64 kernel on the same bits, but for those `flipped`."""

    def signed(x: Tensor) -> Tensor:
        return None if x is None else x.view(torch.int64) ^ flipped

    def unsigned(x: Tensor) -> Tensor:
        return (x ^ flipped).view(torch.uint64) if x.dtype is torch.int64 else x

    given = [tree_map(signed, arg) if at in site.op.operands else arg for at, arg in enumerate(args)]
    out = site.b._kernels[site.op.name]["int64"](*given)
    return out if site.op.name in _POSITIONS else tree_map(unsigned, out)


@takes_route("upcast")
def _wrapping(site: Site, *args: Any) -> Any:
    return _as_int64(site, args, 0)


@takes_route("upcast")
def _in_order(site: Site, *args: Any) -> Any:
    return _as_int64(site, args, _TOP_BIT)


@takes_route("composed")
def _shifted_right(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    bits, count = x1.view(torch.int64), x2.view(torch.int64)
    sign_fill = (torch.full_like(count, _TOP_BIT) >> count) << 1
    return ((bits >> count) & ~sign_fill).view(torch.uint64)


@takes_route("composed")
def _quotient(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    """Half of x1 is a positive int64. Twice its quotient is right, or one short."""
    b = site.b
    half, divisor = b.bitwise_right_shift(x1, 1).view(torch.int64), x2.view(torch.int64)
    nearly = (torch.where(divisor < 0, 0, half // divisor) << 1).view(torch.uint64)
    return b.add(nearly, b.greater_equal(b.subtract(x1, b.multiply(nearly, x2)), x2))


@takes_route("composed")
def _remainder(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    return site.b.subtract(x1, site.b.multiply(_quotient(site, x1, x2), x2))


_FAULT: dict[str, Any] = {"fault": "there are hardly any kernels for wide unsigned integers"}

UNSIGNED = [
    Repair(_ON_VALUES, upcast, ("uint16", "uint32"), case="add/correctness/uint32/plain", **_FAULT),
    Repair(_ON_VALUES, _wrapping, _UINT64, case="add/correctness/uint64/plain", **_FAULT),
    Layer(_ORDERED + _POSITIONS, _in_order, _UINT64),
    Layer("bitwise_right_shift", _shifted_right, _UINT64),
    Layer("floor_divide", _quotient, _UINT64),
    Layer("remainder", _remainder, _UINT64),
    Layer(("abs", "sign", "relu", "pow"), composed, _UINT64),
    Layer(_COMPOSED, composed, WIDE_UNSIGNED),
]
