"""`attention` in a mode: a block of queries at a time, each with its first unmasked key in front.

So memory is linear in the context, and left padding becomes right padding, which changes no sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithms.query_blocks import query_blocks, rows_of
from .._core.dtypes import HALVES
from .._core.layer import Site, takes_route
from .._core.op import Tensor
from .._core.replacements import composed, is_tracked, run_in_dtype
from .._transforms.gradient_rule import sum_to_shape

if TYPE_CHECKING:
    from .._backend import Backend

# The same on every device: the gradients of k and v are summed block by block.
_QUERIES = 128
# The result's bits don't depend on the blocks, and a GPU's time goes into launching their kernels.
_FORWARD_QUERIES = {"cuda": 512}


@takes_route("composed")
def in_blocks(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Tensor:
    b, args = site.b, (q, k, v, mask, causal, scale)
    if site.dtype in HALVES:
        wide = partial(in_blocks, replace(site, dtype="float32"))
        return run_in_dtype(b, site.op, wide, site.dtype, "float32", args)
    lowest = _lowest(b, mask)
    learnt = [b._cast(mask, site.dtype)] if lowest is not None and b._is_tracked(mask) else []

    all_see_the_first_key = mask is None and q.shape[2] <= k.shape[2]

    def attend(q: Tensor, k: Tensor, v: Tensor, seen: Any) -> list[Tensor]:
        if all_see_the_first_key:
            return [composed(site, q, k, v, None, causal, scale)]
        return [composed(site, *run, False, scale) for run in _from_first_keys(b, lowest, q, k, v, seen)]

    def forward(q: Tensor, k: Tensor, v: Tensor, mask: Any = mask) -> Tensor:
        size = _FORWARD_QUERIES.get(b.device.partition(":")[0], _QUERIES)
        parts: list[Tensor] = []
        for _, *block in query_blocks(b, q, k, v, mask, causal, size):
            # A lazy framework would keep the weights of each block that it has begun.
            if parts and not b._holds_what_it_reads():
                b._settle(parts[-1:])
            parts += attend(*block)
        return parts[0] if len(parts) == 1 else b.concat(parts, axis=2)

    def gradients(primals: tuple[Tensor, ...], out: Tensor, g: Tensor) -> list[Tensor]:
        q, k, v, given = primals if learnt else (*primals, mask)
        return _gradients(b, g, q, k, v, given, causal, scale, bool(learnt))

    if not (learnt or is_tracked(site, *args)):
        return forward(q, k, v)
    return b._custom_vjp(forward, gradients)(q, k, v, *learnt)


@takes_route("composed")
def capped(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, scale: float, softcap: float) -> Tensor:
    runs = _from_first_keys(site.b, _lowest(site.b, mask), q, k, v, mask)
    return site.b.concat([composed(site, *run, scale, softcap) for run in runs], axis=2)


def _lowest(b: Backend, mask: Any) -> float | None:
    """Models mark padding with the lowest number as often as with −inf."""
    return None if mask is None or b.dtype(mask) == "bool" else b.finfo(mask).min


def _from_first_keys(
    b: Backend, lowest: float | None, q: Tensor, k: Tensor, v: Tensor, mask: Any
) -> Iterator[tuple[Any, ...]]:
    """Runs of queries whose first keys are the same, each with its keys rolled to start there."""
    firsts = None
    if mask is not None:
        shown = mask if lowest is None else b.greater(mask, lowest)
        firsts = b._peek(b.argmax(shown, axis=3))
    if firsts is None or not firsts.any():
        yield q, k, v, mask
        return
    if (firsts != firsts[:, :1]).any():
        k, v = (b.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    else:
        firsts = firsts[:, :1]
    changes = 1 + np.flatnonzero(np.diff(firsts).any(axis=(0, 1)))
    for start, stop in pairwise([0, *changes.tolist(), q.shape[2]]):
        order = b.asarray((firsts[:, :, start, None, None] + np.arange(k.shape[2])) % k.shape[2])
        yield (
            b._slice(q, 2, start, stop),
            *[b.take_along_axis(x, b.matrix_transpose(order), axis=2) for x in (k, v)],
            b.take_along_axis(rows_of(b, mask, start, stop), order, axis=3),
        )


def _weights(b: Backend, scores: Tensor, mask: Any) -> tuple[Tensor, Tensor | None]:
    """And where the mask leaves a score a gradient."""
    if mask is None:
        return b.softmax(scores), None
    if b.dtype(mask) != "bool":
        scores, mask = b.add(scores, b._cast(mask, b.dtype(scores))), b.not_equal(mask, -math.inf)
    # A row with no key gets scores of 0, and then weights of 0.
    hidden = b._cast(b.where(b.any(mask, axis=-1, keepdims=True), -math.inf, 0.0), b.dtype(scores))
    return b.where(mask, b.softmax(b.where(mask, scores, hidden)), 0), mask


def _gradients(
    b: Backend,
    g: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any,
    causal: bool,
    scale: float,
    learnt: bool,
) -> list[Tensor]:
    """Each block's weights are computed again, since keeping them would take T×T."""
    (batch, heads, *_), (_, groups, keys, _) = q.shape, k.shape
    of_q, of_k, of_v, of_mask = b._slice(q, 2, 0, 0), b.zeros_like(k), b.zeros_like(v), []

    def by_group(x: Tensor) -> Tensor:
        return b.reshape(x, (batch, groups, -1, x.shape[3]))

    def by_head(x: Tensor) -> Tensor:
        return b.reshape(x, (batch, heads, -1, x.shape[3]))

    def for_each_key(weights: Tensor, rows: Tensor) -> Tensor:
        return b._pad(b.matmul(b.matrix_transpose(by_group(weights)), rows), 2, 0, keys - weights.shape[3])

    for start, q_part, k_part, v_part, mask_part in query_blocks(b, q, k, v, mask, causal, _QUERIES):
        scaled, g_part = by_group(b.multiply(q_part, scale)), by_group(rows_of(b, g, start, start + _QUERIES))
        weights, allowed = _weights(b, by_head(b.matmul(scaled, b.matrix_transpose(k_part))), mask_part)
        of_weights = by_head(b.matmul(g_part, b.matrix_transpose(v_part)))
        mean = b.sum(b.multiply(of_weights, weights), axis=-1, keepdims=True)
        of_scores = b.multiply(weights, b.subtract(of_weights, mean))
        of_scores = of_scores if allowed is None else b.where(allowed, of_scores, 0)
        # Joined at once, so that a lazy framework doesn't keep every block's scores until the end.
        of_q = b.concat([of_q, b.multiply(by_head(b.matmul(by_group(of_scores), k_part)), scale)], axis=2)
        of_k, of_v = b.add(of_k, for_each_key(of_scores, scaled)), b.add(of_v, for_each_key(weights, g_part))
        if learnt:
            whole = b._pad(of_scores, 3, 0, keys - of_scores.shape[3])
            of_mask.append(sum_to_shape(b, whole, rows_of(b, mask, start, start + _QUERIES).shape))
    found = [of_q, of_k, of_v]
    return [*found, sum_to_shape(b, b.concat(of_mask, axis=2), mask.shape)] if learnt else found
