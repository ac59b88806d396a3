"""`attention` in a mode: a block of queries at a time, each with its first unmasked key in front.

So memory is linear in the context, and left padding becomes right padding, which changes no sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithms.block_loops import after, joined
from .._algorithms.query_blocks import query_blocks, rows_of
from .._core.dtypes import HALVES
from .._core.layer import Site, takes_route
from .._core.op import Kernel, Tensor
from .._core.replacements import is_tracked, run_in_dtype
from .._ops.attention import attend_at_once
from .._ops.transcendental import tanh_slope
from .._transforms.gradient_rule import sum_to_shape

if TYPE_CHECKING:
    from .._backend import Backend

# The same on every device: the gradients of k and v are summed block by block.
_QUERIES = 128
# The result's bits don't depend on the blocks, and a GPU's time goes into launching their kernels.
_FORWARD_QUERIES = {"cuda": 512}


@dataclass(frozen=True)
class _Options:
    causal: bool
    scale: float
    window: int | None
    softcap: float | None


@takes_route("composed")
def in_blocks(
    site: Site,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any,
    causal: bool,
    scale: float,
    window: int | None = None,
    softcap: float | None = None,
) -> Tensor:
    b = site.b
    if site.dtype in HALVES:
        wide = partial(in_blocks, replace(site, dtype="float32"), window=window, softcap=softcap)
        return run_in_dtype(b, site.op, wide, site.dtype, "float32", (q, k, v, mask, causal, scale))
    options = _Options(causal or window is not None, scale, window, softcap)
    learnt = [b._cast(mask, site.dtype)] if _lowest(b, mask) is not None and b._is_tracked(mask) else []

    def forward(q: Tensor, k: Tensor, v: Tensor, mask: Any = mask) -> Tensor:
        return _forward(b, q, k, v, mask, options)

    def gradients(primals: tuple[Tensor, ...], out: Tensor, g: Tensor) -> list[Tensor]:
        q, k, v, given = primals if learnt else (*primals, mask)
        return _gradients(b, g, q, k, v, given, options, bool(learnt))

    if not (learnt or is_tracked(site, q, k, v)):
        return forward(q, k, v)
    return b._custom_vjp(forward, gradients)(q, k, v, *learnt)


def _forward(b: Backend, q: Tensor, k: Tensor, v: Tensor, mask: Any, options: _Options) -> Tensor:
    size = _FORWARD_QUERIES.get(b.device.partition(":")[0], _QUERIES)
    blocks = partial(query_blocks, b, q, k, v, mask, options.causal, size, options.window)
    attend: Kernel = partial(attend_at_once, b, scale=options.scale, softcap=options.softcap)
    all_see_the_first_key = mask is None and q.shape[2] <= k.shape[2] <= (options.window or k.shape[2])
    # A mask that is read under a lazy transform stays in memory, so there a copy is read and dropped.
    copies = blocks() if q.shape[2] > size and b._holds_what_it_reads() else None
    parts: list[Tensor] = []
    for _, *block in blocks():
        seen = block[3] if copies is None else next(copies)[-1]
        if parts and copies is None:
            b._settle(parts[-1:])  # a lazy framework would keep the weights of each block that it has begun
        if all_see_the_first_key:
            parts.append(attend(*after(b, parts[-1:], block[:3]), None, options.causal))
        else:
            firsts = _first_keys(b, seen, _lowest(b, mask))
            runs = _from_first_keys(b, firsts, *after(b, parts[-1:], block))
            parts.append(joined(b, [attend(*run, False) for run in runs], 2))
    return joined(b, parts, 2)


def _lowest(b: Backend, mask: Any) -> float | None:
    """Models mark padding with the lowest number as often as with −inf."""
    return None if mask is None or b.dtype(mask) == "bool" else b.finfo(mask).min


def _first_keys(b: Backend, mask: Any, lowest: float | None) -> np.ndarray | None:
    if mask is None:
        return None
    return b._peek(b.argmax(mask if lowest is None else b.greater(mask, lowest), axis=3))


def _from_first_keys(
    b: Backend, firsts: np.ndarray | None, q: Tensor, k: Tensor, v: Tensor, mask: Any
) -> Iterator[tuple[Any, ...]]:
    """Runs of queries whose first keys are the same, each with its keys rolled to start there."""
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
    b: Backend, g: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Any, options: _Options, learnt: bool
) -> list[Tensor]:
    """Each block's weights are computed again, since keeping them would take T×T."""
    (batch, heads, *_), (_, groups, keys, _) = q.shape, k.shape
    scale, softcap = options.scale, options.softcap
    of_q: list[Tensor] = []
    of_mask: list[Tensor] = []
    of_k, of_v = b.zeros_like(k), b.zeros_like(v)

    def by_group(x: Tensor) -> Tensor:
        return b.reshape(x, (batch, groups, -1, x.shape[3]))

    def by_head(x: Tensor) -> Tensor:
        return b.reshape(x, (batch, heads, -1, x.shape[3]))

    def among_all_keys(x: Tensor, axis: int, begin: int) -> Tensor:
        return b._pad(x, axis, begin, keys - begin - x.shape[axis])

    def for_each_key(weights: Tensor, rows: Tensor, begin: int) -> Tensor:
        return among_all_keys(b.matmul(b.matrix_transpose(by_group(weights)), rows), 2, begin)

    for (start, begin), *block in query_blocks(b, q, k, v, mask, options.causal, _QUERIES, options.window):
        earlier = [of_q[-1], of_k, of_v, *of_mask[-1:]] if of_q else []
        block.append(rows_of(b, g, start, start + _QUERIES))
        q_part, k_part, v_part, mask_part, g_part = after(b, earlier, block)
        scaled, g_part = by_group(b.multiply(q_part, scale)), by_group(g_part)
        scores = by_head(b.matmul(scaled, b.matrix_transpose(k_part)))
        capped = scores if softcap is None else b.multiply(b.tanh(b.divide(scores, softcap)), softcap)
        weights, allowed = _weights(b, capped, mask_part)
        of_weights = by_head(b.matmul(g_part, b.matrix_transpose(v_part)))
        mean = b.sum(b.multiply(of_weights, weights), axis=-1, keepdims=True)
        of_scores = b.multiply(weights, b.subtract(of_weights, mean))
        of_scores = of_scores if allowed is None else b.where(allowed, of_scores, 0)
        if learnt:
            shape = rows_of(b, mask, start, start + _QUERIES).shape
            of_mask.append(sum_to_shape(b, among_all_keys(of_scores, 3, begin), shape))
            if mask.shape[2] == 1 and len(of_mask) == 2:
                of_mask = [b.add(*of_mask)]
        if softcap is not None:
            # A hidden key's score may be NaN.
            shown = scores if allowed is None else b.where(allowed, scores, 0)
            of_scores = b.multiply(of_scores, tanh_slope(b, b.divide(shown, softcap)))
        of_q.append(b.multiply(by_head(b.matmul(by_group(of_scores), k_part)), scale))
        of_k = b.add(of_k, for_each_key(of_scores, scaled, begin))
        of_v = b.add(of_v, for_each_key(weights, g_part, begin))
    return [joined(b, of_q, 2), of_k, of_v, *([joined(b, of_mask, 2)] if learnt else [])]
