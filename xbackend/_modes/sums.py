"""`sum` and `index_add` in a mode: in an order that depends on nothing but the positions of the terms."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._algorithms.tree_sum import tree_sum
from .._core.arguments import with_length
from .._core.layer import Site, takes_route
from .._core.op import Tensor
from .._ops.statistics import count_of, reduced_shape


@takes_route("composed")
def ordered_sum(site: Site, x: Tensor, axes: tuple[int, ...], dtype: Any, keepdims: bool) -> Tensor:
    b, shape = site.b._in_mode(None), reduced_shape(x, axes, keepdims)
    before = [at for at in range(axes[-1]) if at not in axes]
    after = range(axes[-1] + 1, x.ndim)
    lengths = (count_of(x, before), count_of(x, axes), count_of(x, after))
    x = b.permute_dims(x, (*before, *axes, *after)) if len(before) > axes[0] else x
    return b.reshape(tree_sum(b, b.reshape(x, lengths)), shape)


@takes_route("composed")
def ordered_index_add(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> Tensor:
    """Sorts the values by id and sums each run as a scan does, where a scatter would race."""
    b, count = site.b._in_mode(None), ids.shape[0]
    if 0 in values.shape:
        return b.add(x, 0.0)
    order = b.argsort(ids)
    ids, totals = b._take(ids, order, 0), b._take(values, order, axis)
    known = b._peek(ids)
    longest, span = count if known is None else int(np.unique(known, return_counts=True)[1].max()), 1
    while span < longest:
        same = b.reshape(
            b.equal(b._slice(ids, 0, span, None), b._slice(ids, 0, 0, -span)),
            with_length((1,) * x.ndim, axis, count - span),
        )
        earlier = b.where(same, b._slice(totals, axis, 0, count - span), 0.0)
        totals, span = b.add(totals, b._pad(earlier, axis, span, 0)), 2 * span
    # Each id's total is at the end of its run. Integers can be scattered in any order.
    last = b._pad(b.not_equal(b.diff(ids), 0), 0, 0, 1, True)
    ends = b.where(last, b.arange(1, count + 1, dtype="int32"), 0)
    sources = b._kernels["index_add"]["int32"](b.zeros((x.shape[axis],), dtype="int32"), ids, ends, 0)
    return b.add(x, b._take(b._pad(b.add(totals, 0.0), axis, 1, 0), b.astype(sources, "int64"), axis))
