"""`where` on the CPU without a branch for each element, which costs as much as twenty products."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from ...._core.dtypes import HALVES, SINGLE
from ...._core.layer import Layer, Site
from ...._core.op import Tensor
from ..._shared.nesting import is_mapping

# Below this many elements, the number of calls decides the cost.
_MANY = 2**15


@mx.custom_function
def _select(condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    """Exact for every value. Bits have no derivative, so both rules are given."""
    bits = mx.uint32 if x1.itemsize == 4 else mx.uint16
    first, second = (mx.stop_gradient(x).view(bits) for x in (x1, x2))
    return ((first ^ second) * condition ^ second).view(x1.dtype)


@_select.vjp
def _(primals: Any, cotangent: Tensor, out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    condition, zero = primals[0], mx.array(0, cotangent.dtype)
    return (
        mx.zeros_like(condition),
        mx.where(condition, cotangent, zero),
        mx.where(condition, zero, cotangent),
    )


@_select.jvp
def _(primals: Any, tangents: Any) -> Tensor:
    zero = mx.array(0, primals[1].dtype)
    return mx.where(primals[0], *[zero if tangent is None else tangent for tangent in tangents[1:]])


def _where_by_bits(site: Site, *operands: Tensor) -> Tensor:
    return _select(*mx.broadcast_arrays(*operands))


def _selects_many(site: Site, condition: Tensor, x1: Tensor, x2: Tensor) -> bool:
    """A mask that is broadcast repeats itself, so its branches are predicted."""
    return condition.size >= max(_MANY, x1.size, x2.size) and not is_mapping()


BRANCHLESS = [Layer("where", _where_by_bits, HALVES + SINGLE, ("cpu",), since="0.32", when=_selects_many)]
