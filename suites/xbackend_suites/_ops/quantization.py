"""Quantized weights."""

from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import FLOATS, Array
from .._model.fills import constant, full_range, normal, positive, scaled
from .._model.inputs import Input, indices
from .._model.op import Op, Sample, sample
from .shared.common import MODEL_DTYPES, ROWS, last_length
from .shared.reasons import NEEDS_FINITE_WEIGHTS

_WORD = 2**32


def _scaled_levels(packed: Array, scales: Array, bits: int) -> Array:
    """By group."""
    levels = (packed.astype(np.int64) % _WORD)[..., None] // 2 ** np.arange(0, 32, bits) % 2**bits
    group_size = packed.shape[-1] * 32 // bits // max(scales.shape[-1], 1)
    return levels.reshape(*scales.shape, group_size) * scales[..., None]


def _in_rows(groups: Array) -> Array:
    return groups.reshape(*groups.shape[:-2], groups.shape[-2] * groups.shape[-1])


def _dequantize(packed: Array, scales: Array, biases: Array, group_size: int = 64, bits: int = 4) -> Array:
    return _in_rows(_scaled_levels(packed, scales, bits) + biases[..., None])


def _linear(
    x: Array,
    packed: Array,
    scales: Array,
    biases: Array,
    group_size: int = 64,
    bits: int = 4,
    bias: Any = None,
) -> Array:
    return x @ _dequantize(packed, scales, biases, group_size, bits).T + (0 if bias is None else bias)


def _linear_terms(x: Array, packed: Array, scales: Array, biases: Array, bits: int = 4, **_: Any) -> Array:
    """A weight is a difference of two terms, each of which may be rounded."""
    terms = _in_rows(abs(_scaled_levels(packed, scales, bits)) + abs(biases[..., None]))
    return np.sqrt((x * x) @ (terms * terms).T) / 2


def _quantize(b: xb.Backend, w: Any, **options: Any) -> tuple[Any, Any, Any]:
    """The words come last, and as nonnegative int64, since their dtype depends on the framework."""
    result = b.quantize(w, **options)
    return result.scales, result.biases, b.bitwise_and(b.astype(result.packed, "int64"), _WORD - 1)


def _quantized_shapes(w: Array, group_size: int = 64, bits: int = 4) -> tuple[Array, Array, Array]:
    groups = w[..., ::group_size] * 1.0
    return groups, groups, np.zeros((*w.shape[:-1], w.shape[-1] * bits // 32), np.int64)


def _quantized_properties(
    results: list[Array], w: Array, group_size: int = 64, bits: int = 4
) -> dict[str, tuple[Any, Any, Any]]:
    scales, biases, packed = results
    groups, top = w.reshape(*scales.shape, group_size), 2**bits - 1
    step, size = abs(scales[..., None]), 2 * abs(groups).max(-1, keepdims=True)
    ends = biases[..., None], (biases + top * scales)[..., None]
    reachable = np.clip(groups, np.minimum(*ends), np.maximum(*ends))
    restored = _scaled_levels(packed, scales, bits) + biases[..., None]
    even = np.maximum(np.ptp(groups, axis=-1, keepdims=True) / top, 1e-7)
    return {
        "the distance past half a scale": (np.maximum(abs(restored - reachable) - step / 2, 0), 0, size),
        "the distance past the levels' reach": (np.maximum(abs(groups - reachable) - even, 0), 0, size),
        "the scale past 8/7 of an even one": (np.maximum(step - even * 8 / 7, 0), 0, even),
    }


def _weight(
    rows: Any, width: int = 128, group_size: int = 64, bits: int = 4, words: str = "int32"
) -> tuple[Input, Input, Input]:
    groups = (*rows, width // group_size)
    return (
        indices((*rows, width * bits // 32), full_range, words),
        Input(groups, scaled(normal, 2.0**-bits)),
        Input(groups),
    )


def _formats(*leading: Any, rows: str, **more: Any) -> dict[str, Sample]:
    return {
        "plain": sample(*leading, *_weight(rows)),
        "uint32": sample(*leading, *_weight(rows, words="uint32")).only("float32"),
        "8-bits": sample(*leading, *_weight(rows, bits=8), bits=8).alone(),
        "groups-of-128": sample(*leading, *_weight(rows, group_size=128), group_size=128).alone(),
        "wrong-group-size": sample(*leading, *_weight(rows), group_size=32).raising("ValueError"),
        "all-options": sample(
            *leading, *_weight(rows, group_size=32, bits=8), group_size=32, bits=8, **more
        ).crossed(),
    }


_SMALL: dict[str, Any] = {"dtypes": FLOATS, "longest": 1025}
_MATRIX = ("m", 128)

OPS = [
    Op(
        "quantize",
        _quantized_shapes,
        {
            "plain": sample(Input(("b", *_MATRIX))),
            "8-bits": sample(Input(_MATRIX), bits=8).alone(),
            "one-sign": sample(Input(_MATRIX, positive)).only(*FLOATS),
            "zeros": sample(Input(_MATRIX, constant(0))).only("float32", "bfloat16"),
            "equal": sample(Input(_MATRIX, constant(0.75))).only("float32", "bfloat16"),
            "ragged": sample(Input(("m", 96))).raising("ValueError"),
            "all-options": sample(Input(_MATRIX), group_size=32, bits=8).crossed(),
        },
        call=_quantize,
        result=lambda dtype: (dtype, dtype, "int64"),
        properties=_quantized_properties,
        terms=lambda *_, **__: 1,
        differentiable=False,
        without=NEEDS_FINITE_WEIGHTS,
        **_SMALL,
    ),
    Op("dequantize", _dequantize, _formats(rows="bm"), promotes=True, terms=lambda *_, **__: 1, **_SMALL),
    Op(
        "quantized_linear",
        _linear,
        {
            **_formats(Input(("b", "m", 128)), rows="n", bias=Input("n")),
            "vector": sample(Input((128,)), *_weight("n")),
            "decoding": sample(Input((1, 1, 576)), *_weight((192,), 576)).only(*MODEL_DTYPES),
            "4096-terms": sample(Input((2, 4096), positive), *_weight("2", 4096)).only(*MODEL_DTYPES),
            "over-a-million-weights": sample(Input((2, 1024)), *_weight((1030,), 1024))
            .only("float32")
            .value_only(),
        },
        promotes=True,
        terms=last_length,
        cancellation=_linear_terms,
        unspecified=lambda x, *_, **__: ~np.isfinite(x).all(-1, keepdims=True),
        independent=ROWS,
        **_SMALL,
    ),
]
