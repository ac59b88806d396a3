"""Attention and rotary position embedding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import dtypes as _dtypes
from .._core.arguments import broadcast_shapes, index_tensor, integer, require
from .._core.declare import (
    ANALYTIC,
    product,
)
from .._core.dtypes import FLOATING
from .._core.errors import DTypeError
from .._core.example import Example, Fixed, Sample
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

_HEADS = Sample(1, 2, 2, 4)


def _rope(b: Backend, run: Kernel, x: Tensor, base: float, offset: Any, interleaved: bool) -> Tensor:
    require(x.ndim >= 2 and x.shape[-1] % 2 == 0, "needs the shape (..., T, D) with an even D")
    require(base > 0, "base must be positive")
    if isinstance(offset, (list, tuple, np.ndarray)):
        offset = b.asarray(offset)
    elif isinstance(offset, np.generic):
        offset = offset.item()
    if isinstance(offset, (int, float)):
        offset = integer(offset, "offset")
    else:
        index_tensor(b, offset, "offset")
        per_row = x.ndim > 2 and tuple(offset.shape) == (x.shape[0],)
        require(offset.ndim == 0 or per_row, "offset must be a number, or one per batch row")
    return x if 0 in x.shape else run(x, base, offset, interleaved)


def _attention(
    b: Backend, run: Kernel, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, causal: bool, scale: Any
) -> Tensor:
    require(q.ndim == k.ndim == v.ndim == 4, "q, k and v must have the shape (B, H, T, D)")
    batch, heads, queries, width = q.shape
    require(tuple(k.shape[:3]) == tuple(v.shape[:3]), "k and v must agree in batch, heads and length")
    require(k.shape[0] == batch and k.shape[3] == width, "q and k must agree in batch and head size")
    require(k.shape[1] > 0 and heads % k.shape[1] == 0, "the key heads must divide the query heads")
    if mask is not None:
        b._require_tensor(mask, "mask")
        scores = (batch, heads, queries, k.shape[2])
        if broadcast_shapes(mask.shape, scores) != scores:
            raise ValueError(f"mask must broadcast to {scores}")
        if b.dtype(mask) not in _dtypes.BOOL + _dtypes.FLOATS:
            raise DTypeError(f"mask must be bool or floating, not {b.dtype(mask)}")
        mask = b.reshape(mask, (1,) * (4 - mask.ndim) + tuple(mask.shape))
    scale = 1 / math.sqrt(max(width, 1)) if scale is None else float(scale)
    if 0 in q.shape or 0 in v.shape:
        return b.zeros((batch, heads, queries, v.shape[3]), dtype=b.dtype(q))
    # A single query sees every key.
    return run(q, k, v, mask, bool(causal) and queries > 1, scale)


def causal_mask(b: Backend, queries: int, keys: int) -> Tensor:
    """True where a query may see a key, with the last query at the last key."""
    return b.tril(b.ones((queries, keys), dtype="bool"), k=keys - queries)


def frequencies(base: float, half: int) -> list[float]:
    return [base ** (-pair / half) for pair in range(half)]


def angles(b: Backend, dtype: str, shape: Sequence[int], base: float, offset: Any) -> Tensor:
    length, half = shape[-2], shape[-1] // 2
    if b.is_tensor(offset):
        offset = b.reshape(b.astype(offset, dtype), (-1,) + (1,) * (len(shape) - 1))
    positions = b.add(b.reshape(b.astype(b.arange(length), dtype), (length, 1)), offset)
    return b.multiply(positions, b.asarray(frequencies(base, half), dtype))


def _turned(b: Backend, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    half = x.shape[-1] // 2
    if interleaved:
        first, second = b._slice(x, -1, 0, None, 2), b._slice(x, -1, 1, None, 2)
    else:
        first, second = b._slice(x, -1, 0, half), b._slice(x, -1, half, None)
    parts = [
        b.subtract(b.multiply(first, cos), b.multiply(second, sin)),
        b.add(b.multiply(first, sin), b.multiply(second, cos)),
    ]
    if not interleaved:
        return b.concat(parts, axis=-1)
    return b.reshape(b.stack([b.reshape(part, (-1,)) for part in parts], axis=-1), tuple(x.shape))


class Attention:
    @product(ANALYTIC, FLOATING, operands=("x",), contract=_rope, example=Example(_HEADS, offset=Fixed([3])))
    def rope(
        self: Backend, x: Tensor, base: float = 10000.0, offset: int | Tensor = 0, interleaved: bool = False
    ) -> Tensor:
        """`x` of shape (..., T, D) with pair i at position t turned by (t + offset) × base^(−2i/D).

        The pairs are (i, i + D/2), or neighbours with `interleaved`. `offset` is a number, or one per batch
        row. The angles are computed in float32 or better.
        """
        turns = angles(self, self.dtype(x), x.shape, base, offset)
        return _turned(self, x, self.cos(turns), self.sin(turns), interleaved)

    @product(
        ANALYTIC,
        FLOATING,
        operands=("q", "k", "v"),
        contract=_attention,
        example=Example(_HEADS, _HEADS, _HEADS, mask=Fixed([[False, False], [True, True]]), causal=True),
    )
    def attention(
        self: Backend,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None = None,
        causal: bool = False,
        scale: float | None = None,
    ) -> Tensor:
        """softmax(q kᵀ × scale + mask) v, for tensors of shape (B, H, T, D); `scale` is 1/√D by default.

        k and v may have fewer heads. A boolean mask keeps where true, and a float mask adds. `causal`
        aligns bottom right, as decoding needs, and combines with a mask. A fully masked row gives zeros.
        A masked key doesn't touch the result, whatever it holds; its value must be finite.
        """
        (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
        # The query heads that share a key head become more rows of one product.
        rows = (batch, groups, heads // groups * queries)
        scores = self.matmul(self.reshape(self.multiply(q, scale), (*rows, width)), self.matrix_transpose(k))
        scores = self.reshape(scores, (batch, heads, queries, keys))
        allowed = causal_mask(self, queries, keys) if causal else None
        if mask is not None:
            if self.dtype(mask) != "bool":
                scores = self.add(scores, self._cast(mask, self.dtype(scores)))
                mask = self.not_equal(mask, -math.inf)
            allowed = mask if allowed is None else self.logical_and(allowed, mask)
        if allowed is not None:
            scores = self.where(allowed, scores, -math.inf)
        if mask is not None or (causal and queries > keys):
            alive = self.any(allowed, axis=-1, keepdims=True)
            weights = self.where(alive, self.softmax(self.where(alive, scores, 0)), 0)
        else:
            weights = self.softmax(scores)
        return self.reshape(
            self._weigh_values(self.reshape(weights, (*rows, keys)), v), (batch, heads, queries, v.shape[3])
        )

    @product(ANALYTIC, FLOATING, operands=("weights", "values"))
    def _weigh_values(self: Backend, weights: Tensor, values: Tensor) -> Tensor:
        """weights @ values. The modes keep a value whose weight is 0 from touching the result."""
        return self.matmul(weights, values)
