"""Attention and rotary position embedding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithms.query_blocks import query_blocks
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
_BLOCK_OF_QUERIES = 512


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


def _table(b: Backend, values: Any, what: str, dtype: str) -> Tensor:
    """Frequencies or positions, which are constants."""
    if isinstance(values, (list, tuple, np.ndarray)):
        return b.asarray(values, dtype)
    b._require_tensor(values, what)
    return b.astype(b.stop_gradient(values), dtype, copy=False)


def _rope_with_options(b: Backend, run: Kernel, x: Tensor, *args: Any) -> Tensor:
    def with_tables(x: Tensor, *options: Any) -> Tensor:
        (rates, positions), (length, width) = args[3:], x.shape[-2:]
        dtype = "float64" if b.dtype(x) == "float64" else "float32"
        if rates is not None:
            rates = _table(b, rates, "frequencies", dtype)
            require(tuple(rates.shape) == (width // 2,), f"frequencies must have the shape ({width // 2},)")
        if positions is not None:
            positions = _table(b, positions, "positions", dtype)
            shapes = [(length,), (1, length), *[(x.shape[0], length)] * (x.ndim > 2)]
            require(tuple(positions.shape) in shapes, "positions must have the shape (T,) or (B, T)")
        return run(x, *options, rates, positions)

    return _rope(b, with_tables, x, *args[:3])


def _attention_with_options(b: Backend, run: Kernel, *args: Any) -> Tensor:
    *released, window, softcap = args
    require(window is None or window > 0, f"window must be positive, not {window}")
    require(softcap is None or 0 < softcap < math.inf, f"softcap must be positive and finite, not {softcap}")
    return _attention(b, lambda *checked: run(*checked, window, softcap), *released)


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


def angles(
    b: Backend,
    dtype: str,
    shape: Sequence[int],
    base: float,
    offset: Any,
    rates: Any = None,
    places: Any = None,
) -> Tensor:
    length, half = shape[-2], shape[-1] // 2
    if b.is_tensor(offset):
        offset = b.reshape(b.astype(offset, dtype), (-1,) + (1,) * (len(shape) - 1))
    places = b.astype(b.arange(length) if places is None else places, dtype, copy=False)
    rows = (-1, *[1] * (len(shape) - 3)) if math.prod(places.shape) > length else ()
    rates = b.asarray(frequencies(base, half) if rates is None else rates, dtype)
    return b.multiply(b.add(b.reshape(places, (*rows, length, 1)), offset), rates)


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


def attend_at_once(
    b: Backend, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: Any, softcap: Any = None
) -> Tensor:
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    # The query heads that share a key head become more rows of one product.
    rows = (batch, groups, heads // groups * queries)
    scores = b.matmul(b.reshape(b.multiply(q, scale), (*rows, width)), b.matrix_transpose(k))
    scores = b.reshape(scores, (batch, heads, queries, keys))
    if softcap is not None:
        scores = b.multiply(b.tanh(b.divide(scores, softcap)), softcap)
    allowed = causal_mask(b, queries, keys) if causal else None
    if mask is not None:
        if b.dtype(mask) != "bool":
            scores = b.add(scores, b._cast(mask, b.dtype(scores)))
            mask = b.not_equal(mask, -math.inf)
        allowed = mask if allowed is None else b.logical_and(allowed, mask)
    if allowed is not None:
        scores = b.where(allowed, scores, -math.inf)
    if mask is not None or (causal and queries > keys):
        alive = b.any(allowed, axis=-1, keepdims=True)
        weights = b.where(alive, b.softmax(b.where(alive, scores, 0)), 0)
    else:
        weights = b.softmax(scores)
    return b.reshape(
        b._weigh_values(b.reshape(weights, (*rows, keys)), v), (batch, heads, queries, v.shape[3])
    )


class Attention:
    @product(
        ANALYTIC,
        FLOATING,
        operands=("x",),
        contract=_rope,
        example=Example(_HEADS, offset=Fixed([3])),
        later=("frequencies", "positions"),
    )
    def rope(
        self: Backend,
        x: Tensor,
        base: float = 10000.0,
        offset: int | Tensor = 0,
        interleaved: bool = False,
        *,
        frequencies: Tensor | Sequence[float] | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """`x` of shape (..., T, D) with pair i at position t turned by (t + offset) × base^(−2i/D).

        The pairs are (i, i + D/2), or neighbours with `interleaved`. `offset` is a number, or one per batch
        row. The angles are computed in float32 or better. `frequencies`, D/2 of them in radians per position,
        replace the powers of `base`, and `positions` of shape (T,) or (B, T) replace t. Neither has a
        gradient.
        """
        turns = angles(self, self.dtype(x), x.shape, base, offset)
        return _turned(self, x, self.cos(turns), self.sin(turns), interleaved)

    @product(
        ANALYTIC,
        FLOATING,
        operands=("x",),
        contract=_rope_with_options,
        example=Example(_HEADS, frequencies=[1.0, 0.5]),
    )
    def _rope_with_options(
        self: Backend,
        x: Tensor,
        base: float = 10000.0,
        offset: int | Tensor = 0,
        interleaved: bool = False,
        *,
        frequencies: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """`rope` with frequencies or positions of the caller's."""
        turns = angles(self, self.dtype(x), x.shape, base, offset, frequencies, positions)
        return _turned(self, x, self.cos(turns), self.sin(turns), interleaved)

    @product(
        ANALYTIC,
        FLOATING,
        operands=("q", "k", "v"),
        contract=_attention,
        example=Example(_HEADS, _HEADS, _HEADS, mask=Fixed([[False, False], [True, True]]), causal=True),
        later=("window", "softcap"),
    )
    def attention(
        self: Backend,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None = None,
        causal: bool = False,
        scale: float | None = None,
        *,
        window: int | None = None,
        softcap: float | None = None,
    ) -> Tensor:
        """softmax(q kᵀ × scale + mask) v, for tensors of shape (B, H, T, D); `scale` is 1/√D by default.

        k and v may have fewer heads. A boolean mask keeps where true, and a float mask adds. `causal`
        aligns bottom right, as decoding needs, and combines with a mask. A fully masked row gives zeros.
        A masked key doesn't touch the result, whatever it holds; its value must be finite.

        With `window`, attention is causal, and a query sees only that many keys, of which its own is the
        last. With `softcap`, a score s becomes softcap × tanh(s / softcap) before the mask is applied.
        """
        return attend_at_once(self, q, k, v, mask, causal, scale)

    @product(
        ANALYTIC,
        FLOATING,
        operands=("q", "k", "v"),
        widens=False,
        contract=_attention_with_options,
        example=Example(_HEADS, _HEADS, _HEADS, window=1, softcap=2.0),
    )
    def _attention_with_options(
        self: Backend,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None = None,
        causal: bool = False,
        scale: float | None = None,
        *,
        window: int | None = None,
        softcap: float | None = None,
    ) -> Tensor:
        """`attention` for a block of queries at a time, on the keys that their windows hold."""
        causal, dtype = causal or window is not None, self.dtype(q)
        if softcap is None and window is not None and window >= k.shape[2]:
            return self.attention(q, k, v, mask, True, scale)

        def attend(q: Tensor, k: Tensor, v: Tensor, mask: Any) -> Tensor:
            if softcap is None:
                return self.attention(q, k, v, mask, False, scale)
            return self._capped_attention(q, k, v, mask, scale, softcap)

        # A key's gradient has a term for each block that sees it: two at most, in a window.
        size = max(_BLOCK_OF_QUERIES, window if window and softcap is None else 0)
        if softcap is not None:
            q, k, v = (self._cast(x, _dtypes.promote(dtype, "float32")) for x in (q, k, v))
        step = self.checkpoint(attend) if softcap is not None and q.shape[2] > size else attend
        parts = [step(*block) for _, *block in query_blocks(self, q, k, v, mask, causal, size, window)]
        return self._cast(self.concat(parts, axis=2), dtype)

    @product(
        ANALYTIC, FLOATING, operands=("q", "k", "v"), example=Example(_HEADS, _HEADS, _HEADS, None, 1.0, 2.0)
    )
    def _capped_attention(
        self: Backend,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        scale: float | None,
        softcap: float,
    ) -> Tensor:
        """One block of `attention` with a `softcap`."""
        return attend_at_once(self, q, k, v, mask, False, scale, softcap)

    @product(ANALYTIC, FLOATING, operands=("weights", "values"))
    def _weigh_values(self: Backend, weights: Tensor, values: Tensor) -> Tensor:
        """weights @ values. The modes keep a value whose weight is 0 from touching the result."""
        return self.matmul(weights, values)
