"""Attention and rotary position embeddings."""

from typing import Any

import numpy as np

from .._checks.differences import rms
from .._model.dtypes import FLOATS, Array
from .._model.fills import Draw, as_fill, constant, normal, positive, scaled
from .._model.inputs import Input, given, given_indices, mask
from .._model.op import Op, Sample, sample
from .nn import softmax
from .shared.common import INF, MODEL_DTYPES


def _angles(x: Array, base: float, offset: Any) -> Array:
    *_, length, width = x.shape
    offset = np.reshape(offset, (-1, *[1] * (x.ndim - 1))) if np.ndim(offset) else offset
    return (offset + np.arange(length)[:, None]) * base ** (-np.arange(0, width, 2) / width)


def rope(x: Array, base: float = 10000.0, offset: Any = 0, interleaved: bool = False) -> Array:
    half = x.shape[-1] // 2
    first, second = (
        (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    )
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * _angles(x, base, offset))
    result = np.empty(x.shape)
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


def _rope_terms(x: Array, base: float = 10000.0, offset: Any = 0, interleaved: bool = False) -> float:
    """An angle in float32 is off by eps times itself; `terms` counts in squares of that."""
    return (x.shape[-2] + np.max(offset)) ** 2


def attention(
    q: Array, k: Array, v: Array, mask: Any = None, causal: bool = False, scale: Any = None
) -> Array:
    k, v = (np.repeat(x, q.shape[1] // max(x.shape[1], 1), 1) for x in (k, v))
    scores = q @ np.swapaxes(k, -1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = (
            np.where(mask, scores, -INF)
            if mask.dtype == bool
            else np.where(mask == -INF, -INF, scores + mask)
        )
    if causal:
        queries, keys = scores.shape[-2:]
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -INF)
    return np.where(np.all(scores == -INF, -1, keepdims=True), 0, softmax(scores)) @ v


def _rounded_scores(q: Array, k: Array, v: Array, scale: Any = None, **_: Any) -> Array:
    """A score is rounded as a whole, and the exponential magnifies that by its size."""
    keys = np.repeat(k.mean(-2, keepdims=True), q.shape[1] // k.shape[1], 1)
    typical = np.sum(q * keys, -1, keepdims=True) * (q.shape[-1] ** -0.5 if scale is None else scale)
    return abs(typical) * rms(v - v.mean(-2, keepdims=True)) / 2


def _attention_slope_terms(q: Array, k: Array, v: Array, scale: Any = None, **_: Any) -> tuple[float, float]:
    """The scores' gradient is a difference of two sums over a value's width."""
    sums = max(rms(v.sum(-1)), rms(v) * v.shape[-1] ** 0.5) * (
        q.shape[-1] ** -0.5 if scale is None else scale
    )
    return sums * rms(k.mean(-2)), sums * rms(q) / k.shape[-2]


@as_fill
def _some_kept(draw: Draw) -> Array:
    kept = normal(draw)
    kept[..., 0] = True
    return kept


def _heads(queries: int, keys: int, width: int, **options: Any) -> Sample:
    shapes = [(1, 4, queries, width), (1, 2, keys, width), (1, 2, keys, width)]
    return sample(*map(Input, shapes), **options).only(*MODEL_DTYPES)


QKV = ("bhtd", "bhsd", "bhsd")
NO_KEYS = "a fully masked row"

OPS = [
    Op(
        "rope",
        rope,
        {
            "plain": sample("bht8"),
            "interleaved": sample("bht8", interleaved=True),
            "base": sample("bht8", base=50.0),
            "offset=7": sample("bht8", offset=7),
            "offset-for-each": sample("bht8", offset=given_indices([3, 40])),
            "one-position": sample("bh18", offset=5),
            "one-position-for-each": sample("bh18", offset=given_indices([3, 40]), interleaved=True),
            "far-offset": sample("1ht8", offset=3001).only(*FLOATS),
            "hundreds-of-positions": sample(Input((1, 1, 700, 8))).only(*MODEL_DTYPES).value_only(),
            "three-axes": sample("bt6"),
            "two-axes": sample("t2"),
            "wide-heads": sample(Input((1, 2, 3, 128))).only(*MODEL_DTYPES),
            "odd-width": sample("bht5").raising("ValueError"),
        },
        ("interleaved",),
        dtypes=FLOATS,
        terms=_rope_terms,
        terms_dtype="float32",
        cancellation=lambda x, **_: abs(x).max(-1, keepdims=True, initial=0) / 2,
        independent={"b": 0},
        longest=4100,
        without=("special-values",),
    ),
    Op(
        "attention",
        attention,
        {
            "plain": sample(*QKV),
            "causal": sample("bh5d", "bh5d", "bh5d", causal=True),
            "causal-fewer-queries": sample(*QKV, causal=True),
            "causal-one-query": sample("bh1d", "bhsd", "bhsd", causal=True),
            "causal-more-queries": sample("bhsd", "bhtd", "bhtd", causal=True).having(convention=NO_KEYS),
            "grouped": sample("b6td", "b2sd", "b2sd"),
            "one-key-head": sample("b3td", "b1sd", "b1sd", causal=True),
            "scale": sample(*QKV, scale=0.9),
            "zero-scale": sample(*QKV, scale=0.0),
            "wider-values": sample("bhtd", "bhsd", "bhsp"),
            "boolean-mask": sample(*QKV, mask=mask("bhts", _some_kept)),
            "shared-mask": sample(*QKV, mask=mask("ts", _some_kept)),
            "padding-mask": sample(*QKV, mask=mask("b11s", _some_kept)),
            "grouped-with-mask": sample("b4td", "b2sd", "b2sd", mask=mask("b4ts", _some_kept)),
            "float-mask": sample(*QKV, mask=Input("b1ts")),
            "infinite-mask": sample(*QKV, mask=Input("ts", np.where(np.tri(3, 5, 1), 0, -INF), frozen=True)),
            "causal-and-mask": sample(*QKV, mask=mask("b1ts", _some_kept), causal=True),
            "fully-masked-row": sample(*QKV, mask=mask("ts", np.tri(3, 5, -1))).having(convention=NO_KEYS),
            "fully-masked-row-by-floats": sample(
                *QKV, mask=given(np.where(np.tri(3, 5, -1), 0, -INF), frozen=True)
            ).having(convention=NO_KEYS),
            "scores-overflow": sample(
                Input("bhtd", scaled(positive, 200)), Input("bhsd", constant(200)), "bhsd"
            )
            .only("float16")
            .value_only(),
            "sharp": sample(Input("bhtd", scaled(normal, 30)), "bhsd", "bhsd").only("float32"),
            "head-64": _heads(17, 33, 64, causal=True),
            "causal-67": _heads(67, 67, 8, causal=True),
            "head-80": _heads(9, 9, 80),
            "head-128-decoding": _heads(1, 70, 128),
            "1024-keys-decoding": _heads(1, 1030, 64).value_only(),
            "bad-heads": sample("b3td", "b2sd", "b2sd").raising("ValueError"),
        },
        ("causal",),
        dtypes=FLOATS,
        promotes=True,
        cancellation=_rounded_scores,
        slope_cancellation=_attention_slope_terms,
        terms=lambda q, k, *_, **__: sum(k.shape[-2:]),
        independent={"b": 0},
        nonempty="hsd",
        any_rank=False,
        longest=4100,
        without=("special-values", "magnitudes"),
    ),
]
