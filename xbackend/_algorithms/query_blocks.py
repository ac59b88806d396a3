"""Cutting attention into blocks of queries, so that its memory is linear in the context."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def rows_of(b: Backend, x: Tensor, start: int, stop: int) -> Tensor:
    """Those queries' part of `x`, which may be a mask that all queries share."""
    return x if x.shape[2] == 1 else b._slice(x, 2, start, stop)


def query_blocks(
    b: Backend, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, size: int, window: int | None = None
) -> Iterator[tuple[Any, ...]]:
    """Each block's first query and key, its q, the k and v that it may see, and one mask for the rest."""
    queries, keys = q.shape[2], k.shape[2]
    for start in range(0, queries, size):
        stop, own = min(start + size, queries), keys - queries + start
        begin = max(own - window + 1, 0) if window else 0
        end = max(keys - queries + stop, 1) if causal else keys
        part = None if mask is None else rows_of(b, mask, start, stop)
        if part is not None and part.shape[3] > 1:
            part = b._slice(part, 3, begin, end)
        if causal:
            seen = b.tril(b.ones((1, 1, stop - start, end - begin), dtype="bool"), k=own - begin)
            seen = b.triu(seen, k=own - begin - window + 1) if window else seen
            hidden = False if part is None or b.dtype(part) == "bool" else -math.inf
            part = seen if part is None else b.where(seen, part, hidden)
        yield (start, begin), b._slice(q, 2, start, stop), *[b._slice(x, 2, begin, end) for x in (k, v)], part
