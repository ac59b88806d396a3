"""`top_k` of a long row without sorting it: the framework picks candidates, and only those are sorted."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._core.layer import Site
from ..._core.op import Tensor


def _candidates_for(k: int) -> int:
    """With room for the k-th value's equals, of which 16-bit logits have several."""
    return 2 * k + 8


def keeps_few(site: Site, x: Tensor, k: int, axis: int) -> bool:
    return k > 0 and 0 not in x.shape and x.shape[axis] >= 4 * _candidates_for(k)


def top_k_of_candidates(
    largest: Callable[[Tensor, int, int], Tensor], site: Site, x: Tensor, k: int, axis: int
) -> tuple[Tensor, Tensor]:
    """`largest(x, count, axis)` gives the int64 positions of that many largest values, in any order."""
    b, constant = site.b, site.b.stop_gradient(x)
    peak = b._peek(b.max(constant))
    if peak is None or np.isnan(peak):
        return site.inner(x, k, axis)
    candidates = b.sort(largest(constant, _candidates_for(k), axis), axis=axis)
    values = b._gather(constant, candidates, axis)
    order = b.argsort(values, axis=axis, descending=True)
    kth, least = (b._gather(values, b._slice(order, axis, *at), axis) for at in ((k - 1, k), (-1, None)))
    if not b._peek(b.all(b.greater(kth, least))):  # an earlier equal may have been left out
        return site.inner(x, k, axis)
    indices = b._gather(candidates, b._slice(order, axis, 0, k), axis)
    return b._gather(x, indices, axis), indices
