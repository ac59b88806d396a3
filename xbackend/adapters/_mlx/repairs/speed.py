"""Faster forms, on the CPU, of ops whose repair or body is dear at a model's sizes."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from ...._core.dtypes import FLOATS, HALVES, SINGLE
from ...._core.layer import Layer, Site
from ...._core.op import Tensor
from ...._transforms.gradient_rule import unwidened_gradient_rule
from ..._shared.remedies import sign_by_overflow
from ..._shared.selection import keeps_few, top_k_of_candidates
from ..._shared.touched_rows import add_to_touched_rows, touches_few_rows
from ..tracing import in_a_transform

_CPU = ("cpu",)
_VAST = 1e200


def _largest(x: Tensor, count: int, axis: int) -> Tensor:
    first = x.shape[axis] - count
    return mx.argpartition(x, first, axis)[(slice(None),) * axis + (slice(first, None),)].astype(mx.int64)


def _with_rows(x: Tensor, ids: Tensor, rows: Tensor, axis: int) -> Tensor:
    out = x.__copy__()
    out[(slice(None),) * axis + (ids,)] = rows
    return out


def _touches_few_traced_rows(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> bool:
    return touches_few_rows(site, x, ids, values, axis) and in_a_transform()


def _floor_of_a_wide_quotient(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    """In float64, no quotient that the operands' dtype can tell from an integer rounds up to one."""
    b = site.b
    dividend, divisor = (b._cast(b.stop_gradient(x), "float64") for x in (x1, x2))
    # A negative number over inf must still come out below 0.
    floor = b._cast(b.floor(b.divide(dividend, b.clip(divisor, -_VAST, _VAST))), site.dtype)
    return b.where(b.logical_and(b.isinf(x1), b.not_equal(x2, 0)), math.nan, floor)


SPEED = [
    Layer("floor_divide", _floor_of_a_wide_quotient, HALVES + SINGLE, _CPU, since="0.32"),
    Layer("top_k", partial(top_k_of_candidates, _largest), FLOATS, _CPU, since="0.32", when=keeps_few),
    Layer("sign", sign_by_overflow, FLOATS, _CPU, since="0.32"),
    Layer(
        "index_add",
        partial(add_to_touched_rows, _with_rows),
        HALVES,
        _CPU,
        since="0.32",
        when=touches_few_rows,
    ),
    Layer("index_add", unwidened_gradient_rule, HALVES, _CPU, since="0.32", when=_touches_few_traced_rows),
]
