"""A 16-bit `index_add` into a large table, such as an embedding's gradient, that widens only its rows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..._core.layer import Site
from ..._core.op import Tensor

_LEAST_ELEMENTS = 2**16


def touches_few_rows(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> bool:
    return are_few_rows(x, ids.shape[0], axis)


def are_few_rows(table: Tensor, count: int, axis: int) -> bool:
    return bool(math.prod(table.shape) >= _LEAST_ELEMENTS and 0 < 2 * count < table.shape[axis])


def add_to_touched_rows(
    with_rows: Callable[[Tensor, Tensor, Tensor, int], Tensor],
    site: Site,
    x: Tensor,
    ids: Tensor,
    values: Tensor,
    axis: int,
) -> Tensor:
    """`with_rows(x, ids, rows, axis)` is a copy of `x` with `rows` at `ids`, which are distinct."""
    b = site.b
    if (known := b._peek(ids)) is None:
        return site.inner(x, ids, values, axis)
    touched, places = map(b.from_host, np.unique(known, return_inverse=True))
    return with_rows(x, touched, site.inner(b._take(x, touched, axis), places, values, axis), axis)
