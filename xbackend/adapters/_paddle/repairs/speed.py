"""Faster forms of what a model calls most. Each of Paddle's calls is dear, so these make few."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np
import paddle
from paddle import _C_ops

from ...._core.dtypes import SINGLE, WIDE
from ...._core.layer import Layer, Site
from ...._core.op import Tensor
from ...._core.replacements import is_tracked
from ...._transforms.gradient_rule import gradient_rule, unwidened_gradient_rule
from ..._shared.donation import is_lent
from ..._shared.nesting import NESTING
from ..._shared.rope_tables import has_tables, rope_tables
from ..._shared.selection import keeps_few, top_k_of_candidates
from ..._shared.touched_rows import add_to_touched_rows, touches_few_rows

_CPU = ("cpu",)
_BFLOAT16 = ("bfloat16",)
# The most axes that Paddle's slicing and broadcasting kernels take.
_MOST_AXES = 6
# Below this many elements, the number of calls decides the cost.
MANY = 2**15


def is_ordinary(x: Tensor) -> bool:
    return x.ndim <= _MOST_AXES and 0 not in x.shape


def may_not_be_finite(site: Site, x: Tensor, *_: Any) -> bool:
    """A sum tells without a copy. One that overflows only sends the call the careful way."""
    return not (site.b.device == "cpu" and is_ordinary(x) and np.isfinite(site.b.to_host(x.detach().sum())))


@lru_cache(maxsize=2)
def _rope_tables(*request: Any) -> tuple[Tensor, ...]:
    return tuple(paddle.to_tensor(table, place="cpu") for table in rope_tables(*request))


def _rope_from_tables(site: Site, x: Tensor, base: float, offset: int, interleaved: bool) -> Tensor:
    length, half = x.shape[-2], x.shape[-1] // 2
    cos, sin = _rope_tables(length, half, base, offset)
    return _C_ops.add(_C_ops.multiply(x, cos), _C_ops.multiply(_C_ops.roll(x, [half], [x.ndim - 1]), sin))


def _turns_halves_alike(site: Site, x: Tensor, base: float, offset: Any, interleaved: bool) -> bool:
    return has_tables(base, offset, interleaved) and is_ordinary(x) and paddle.in_dynamic_mode()


def _rms_norm(site: Site, x: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    total = site.b._kernels["sum"][site.dtype](_C_ops.square(x), (x.ndim - 1,), None, True)
    out = _C_ops.multiply(x, _C_ops.pow(_C_ops.scale(total, 1 / x.shape[-1], eps, True), -0.5))
    return out if weight is None else _C_ops.multiply(out, weight)


def _needs_no_gradient(site: Site, x: Tensor, weight: Tensor | None, eps: float) -> bool:
    """The power's gradient would underflow for large rows."""
    return eps > 1e-30 and is_ordinary(x) and not is_tracked(site, x, weight, eps)


def _root_on_host(site: Site, x: Tensor) -> Tensor:
    """NumPy rounds correctly, so this has the bits of the repair, without its two float64 copies."""
    with np.errstate(invalid="ignore"):
        return site.b.from_host(np.sqrt(np.from_dlpack(x.detach()), order="C"))


def _is_a_large_constant(site: Site, x: Tensor) -> bool:
    return paddle.in_dynamic_mode() and x.size >= MANY and not site.b._is_tracked(x)


def _in_place(site: Site, x: Tensor, update: Tensor, start: int, axis: int, donate: bool) -> Tensor:
    # A copy, since the update may be a view of x.
    x[(slice(None),) * axis + (slice(start, start + update.shape[axis]),)] = _C_ops.assign(update)
    return x


def _may_be_overwritten(site: Site, x: Tensor, update: Tensor, start: int, axis: int, donate: bool) -> bool:
    is_free = donate and x.stop_gradient and update.stop_gradient and not is_lent(x)
    return is_free and is_ordinary(update) and x.is_contiguous()


def _largest(x: Tensor, count: int, axis: int) -> Tensor:
    return paddle.topk(x, count, axis, sorted=False)[1]


def _keeps_few(site: Site, x: Tensor, k: int, axis: int) -> bool:
    return keeps_few(site, x, k, axis) and is_ordinary(x)


def _with_rows(x: Tensor, ids: Tensor, rows: Tensor, axis: int) -> Tensor:
    return paddle.index_put(x, (ids,), rows)


def _gathered(site: Site, x: Tensor, ids: Tensor, axis: int) -> Tensor:
    return paddle.gather(x, ids)


def _cuts_a_block_of_many(site: Site, x: Tensor, axis: int, start: int, stop: int, step: int) -> bool:
    """Paddle's gradient pads an element at a time, and the rule's joins whole blocks."""
    if x.stop_gradient or not paddle.in_dynamic_mode():
        return False
    return step == 1 and x.size >= MANY and is_ordinary(x) and not NESTING.again


def _takes_constant_rows(site: Site, x: Tensor, ids: Tensor, axis: int) -> bool:
    return axis == 0 and is_ordinary(x) and ids.shape[0] > 0 and not site.b._is_tracked(x)


def _has_only_a_first_gradient(site: Site, table: Tensor, ids: Tensor, *_: Any) -> bool:
    return site.b._is_tracked(table) and is_ordinary(table) and is_ordinary(ids) and not NESTING.again


def _touches_few_rows(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> bool:
    is_plain = axis == 0 and is_ordinary(x) and not is_tracked(site, x, ids, values, axis)
    return is_plain and touches_few_rows(site, x, ids, values, axis)


SPEED = [
    Layer("rope", _rope_from_tables, SINGLE, _CPU, since="3.3", when=_turns_halves_alike),
    Layer("rms_norm", _rms_norm, SINGLE, _CPU, since="3.3", when=_needs_no_gradient),
    Layer("sqrt", _root_on_host, SINGLE, _CPU, since="3.3", when=_is_a_large_constant),
    Layer("slice_update", _in_place, devices=_CPU, since="3.3", when=_may_be_overwritten),
    Layer("_slice", unwidened_gradient_rule, _BFLOAT16 + WIDE, _CPU, since="3.3", when=_cuts_a_block_of_many),
    Layer("top_k", partial(top_k_of_candidates, _largest), WIDE, _CPU, since="3.3", when=_keeps_few),
]
# These lie over the repairs for 16-bit floats, which would widen the whole table. float16 has no gather.
BFLOAT16_ROWS = [
    Layer("take", _gathered, _BFLOAT16, _CPU, since="3.3", when=_takes_constant_rows),
    Layer(
        "index_add",
        partial(add_to_touched_rows, _with_rows),
        _BFLOAT16,
        _CPU,
        since="3.3",
        when=_touches_few_rows,
    ),
    Layer("embedding", gradient_rule, _BFLOAT16, _CPU, since="3.3", when=_has_only_a_first_gradient),
    Layer("take", unwidened_gradient_rule, _BFLOAT16, _CPU, since="3.3", when=_has_only_a_first_gradient),
]
