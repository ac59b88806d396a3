"""Attention and rotary position embeddings."""

from typing import Any

import numpy as np

from .._checks.differences import rms
from .._checks.scales import finite
from .._model.dtypes import FLOATS, Array
from .._model.fills import Draw, as_fill, constant, ids, normal, positive, scaled
from .._model.inputs import Input, given, given_indices, indices, mask
from .._model.op import Op, Sample, sample
from .nn import softmax
from .shared.common import INF, MODEL_DTYPES


def _angles(x: Array, base: float, offset: Any, frequencies: Any, positions: Any) -> Array:
    *_, length, width = x.shape
    offset = np.reshape(offset, (-1, *[1] * (x.ndim - 1))) if np.ndim(offset) else offset
    positions = np.arange(length) if positions is None else positions
    column = np.expand_dims(positions, (*range(1, x.ndim - 2), -1) if positions.ndim > 1 else -1)
    return (offset + column) * (
        base ** (-np.arange(0, width, 2) / width) if frequencies is None else frequencies
    )


def rope(
    x: Array,
    base: float = 10000.0,
    offset: Any = 0,
    interleaved: bool = False,
    frequencies: Any = None,
    positions: Any = None,
) -> Array:
    half = x.shape[-1] // 2
    first, second = (
        (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    )
    angles, result = _angles(x, base, offset, frequencies, positions), np.empty(x.shape)
    result[..., first] = x[..., first] * np.cos(angles) - x[..., second] * np.sin(angles)
    result[..., second] = x[..., first] * np.sin(angles) + x[..., second] * np.cos(angles)
    return result


def _rope_terms(
    x: Array,
    base: float = 10000.0,
    offset: Any = 0,
    interleaved: bool = False,
    positions: Any = None,
    **_: Any,
) -> float:
    """An angle in float32 is off by eps times itself; `terms` counts in squares of that."""
    return ((x.shape[-2] if positions is None else 1 + positions.max(initial=0)) + np.max(offset)) ** 2


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Any = None,
    causal: bool = False,
    scale: Any = None,
    window: Any = None,
    softcap: Any = None,
) -> Array:
    k, v = (np.repeat(x, q.shape[1] // max(x.shape[1], 1), 1) for x in (k, v))
    scores = q @ np.swapaxes(k, -1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    queries, keys = scores.shape[-2:]
    scores = scores if softcap is None else softcap * np.tanh(scores / softcap)
    seen = np.tri(queries, keys, keys - queries if causal or window else keys, bool)
    if window:
        seen &= ~np.tri(queries, keys, keys - queries - window, bool)
    if mask is not None:
        scores, seen = (scores, seen & mask) if mask.dtype == bool else (scores + mask, seen & (mask != -INF))
    return np.where(seen.any(-1, keepdims=True), softmax(np.where(seen, scores, -INF)), 0) @ v


def _rounded_scores(q: Array, k: Array, v: Array, scale: Any = None, **_: Any) -> Array:
    """A score is rounded as a whole, and the exponential magnifies that by its size."""
    keys = np.repeat(k.mean(-2, keepdims=True), q.shape[1] // k.shape[1], 1)
    typical = np.sum(q * keys, -1, keepdims=True) * (q.shape[-1] ** -0.5 if scale is None else scale)
    return abs(typical) * rms(v - v.mean(-2, keepdims=True)) / 2


def _attention_slope_terms(q: Array, k: Array, v: Array, scale: Any = None, **_: Any) -> tuple[float, float]:
    """The scores' gradient is a difference of two sums over a value's width."""
    sums = max(rms(v.sum(-1)), rms(v) * v.shape[-1] ** 0.5) * (
        q.shape[-1] ** -0.5 if scale is None else abs(scale)
    )
    return sums * rms(k.mean(-2)), sums * rms(q) / k.shape[-2]


@as_fill
def _some_kept(draw: Draw) -> Array:
    kept = normal(draw)
    kept[..., 0] = True
    return kept


@as_fill
def _first_key_sunk(draw: Draw) -> Array:
    keys = normal(draw)
    keys[..., :1, :1] = -INF
    return keys


def _heads(queries: int, keys: int, width: int, **options: Any) -> Sample:
    shapes = [(1, 4, queries, width), (1, 2, keys, width), (1, 2, keys, width)]
    return sample(*map(Input, shapes), **options).only(*MODEL_DTYPES)


def _grouped(hidden: Input) -> Sample:
    return sample("b2td", "b1sd", "b1sd", mask=hidden, causal=True, scale=0.125)


QKV = ("bhtd", "bhsd", "bhsd")
NO_KEYS = "a fully masked row"
RATES = given([1.0, 0.3, 0.01, 0.0], "float32", auxiliary=True, frozen=True)

OPS = [
    Op(
        "rope",
        rope,
        {
            "plain": sample("bht8"),
            "interleaved": sample("bht8", interleaved=True),
            "base": sample("bht8", base=50.0),
            "offset=7": sample("bht8", offset=7),
            "offset-for-each": sample("bht8", offset=given_indices([3, 40])).at_this_size(),
            "one-position": sample("bh18", offset=5),
            "one-position-for-each": sample(
                "bh18", offset=given_indices([3, 40]), interleaved=True
            ).at_this_size(),
            "far-offset": sample("1ht8", offset=3001).only(*FLOATS),
            "hundreds-of-positions": sample(Input((1, 1, 700, 8))).only(*MODEL_DTYPES).value_only(),
            "three-axes": sample("bt6"),
            "two-axes": sample("t2"),
            "wide-heads": sample(Input((1, 2, 3, 128))).only(*MODEL_DTYPES),
            "odd-width": sample("bht5").raising("ValueError"),
            "all-options": sample("bhtd", base=50.0, offset=7, interleaved=True).crossed(),
            "frequencies": sample("bht8", frequencies=RATES),
            "positions": sample("bht8", positions=indices("t", ids(40))),
            "positions-for-each": sample("bht8", positions=indices("bt", ids(40)), base=50.0).at_this_size(),
            "frequencies-and-offsets": sample(
                "bh18", offset=given_indices([3, 40]), interleaved=True, frequencies=RATES
            ).at_this_size(),
            "too-few-frequencies": sample("bht6", frequencies=RATES).raising("ValueError"),
            "all-later-options": sample(
                "bht8",
                base=50.0,
                offset=7,
                interleaved=True,
                frequencies=RATES,
                positions=indices("bt", ids(40)),
            ).crossed(),
        },
        ("interleaved",),
        dtypes=FLOATS,
        terms=_rope_terms,
        terms_dtype="float32",
        cancellation=lambda x, **_: finite(abs(x)).max(-1, keepdims=True, initial=0) / 2,
        independent={"b": 0},
        longest=4100,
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
            "head-64-infinite-first-key": sample(
                Input((1, 4, 17, 64), positive),
                Input((1, 2, 17, 64), _first_key_sunk),
                Input((1, 2, 17, 64)),
                causal=True,
            )
            .only(*MODEL_DTYPES)
            .value_only()
            .at_this_size(),
            "causal-67": _heads(67, 67, 8, causal=True),
            "head-80": _heads(9, 9, 80),
            "head-128-decoding": _heads(1, 70, 128),
            "1024-keys-decoding": _heads(1, 1030, 64).value_only(),
            "bad-heads": sample("b3td", "b2sd", "b2sd").raising("ValueError"),
            "all-options": _grouped(mask("b1ts", _some_kept)).crossed(),
            "all-options-float-mask": _grouped(Input("b1ts")).crossed(),
            "causal-zero-scale": sample("bh5d", "bh5d", "bh5d", causal=True, scale=0.0).at_this_size(),
            "mask-over-300-keys": _heads(5, 300, 64, mask=mask((5, 300), _some_kept)),
            "padded-decoding": _heads(1, 700, 128, mask=mask((1, 1, 1, 700), np.arange(700) >= 230)),
            "padded-prefill": _heads(200, 230, 64, mask=mask((230,), np.arange(230) >= 30), causal=True),
            "window": sample(*QKV, window=2),
            "window-of-one": sample(*QKV, window=1).at_this_size(),
            "window-past-the-keys": sample(*QKV, window=9).at_this_size(),
            "window-decoding": _heads(1, 70, 64, window=16),
            "window-over-blocks": _heads(600, 620, 4, window=40).only("float32", "bfloat16").value_only(),
            "softcap": sample(Input("bhtd", scaled(normal, 3)), "bhsd", "bhsd", softcap=2.0),
            "all-later-options": sample(
                "b2td", "b1sd", "b1sd", mask=Input("b1ts"), causal=True, scale=0.5, window=3, softcap=1.5
            ).crossed(),
            "huge-scores-one-wide": sample(
                given([[[[-2.1], [0.4]]]], frozen=True),
                given([[[[-15125.0], [-16551.0], [-48.0], [6297.0]]]], frozen=True),
                Input((1, 1, 4, 1)),
                scale=0.9,
            )
            .only("float32")
            .at_this_size(),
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
    ),
]
