"""Pooling."""

import math
from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, Array
from .._model.fills import distinct, positive
from .._model.inputs import Input, given
from .._model.op import Function, Op, Sample, sample
from .shared.common import INF, MODEL_DTYPES
from .shared.windows import each_axis, sliding, with_margins


def _windows(
    x: Array, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, *fills: float
) -> Array:
    """With the taps on one last axis. `fills` are for the padding, and for what is beyond it."""
    size, stride, padding, dilation = each_axis(
        x, size, size if stride is None else stride, padding, dilation
    )
    if (2 * padding > size).any():
        raise ValueError("the padding is too wide")
    lengths = np.array(x.shape[2:])
    padded = with_margins(
        with_margins(x * 1.0, padding, padding, fills[0]), 0 * stride, (stride - 1) * ceil_mode, fills[1]
    )
    starting_inside = -(-(lengths + padding) // stride) if ceil_mode else [None] * len(size)
    windows = sliding(padded, size, stride, dilation)[
        (slice(None), slice(None), *map(slice, starting_inside))
    ]
    return windows.reshape(*windows.shape[: x.ndim], math.prod(size))


def _max_pool(
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Array:
    return _windows(x, kernel_size, stride, padding, dilation, ceil_mode, -INF, -INF).max(-1)


def _avg_pool(
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Array:
    geometry = kernel_size, stride, padding, 1, ceil_mode
    counted = _windows(np.ones((1, 1, *x.shape[2:])), *geometry, count_include_pad, 0).sum(-1)
    return _windows(x, *geometry, 0, 0).sum(-1) / (divisor_override or counted)


def adaptive_pool(x: Array, output_size: Any) -> Array:
    for axis, size in enumerate(each_axis(x, output_size)[0], 2):
        length = x.shape[axis]
        size = size or length
        parts = [range(at * length // size, math.ceil((at + 1) * length / size)) for at in range(size)]
        x = np.stack([x.take(part, axis).mean(axis) for part in parts], axis)
    return x


def _taps(x: Array, kernel_size: Any, *_: Any, **__: Any) -> int:
    return math.prod(each_axis(x, kernel_size)[0])


def pool(name: str, reference: Function, samples: dict[str, Sample], **fields: Any) -> Op:
    shared: dict[str, Any] = {"independent": {"b": 0}, "nonempty": "kpn", "any_rank": False, "longest": 4100}
    return Op(name, reference, samples, dtypes=FLOATS, **shared, **fields)


def _common(pixels: str, fill: Any) -> dict[str, Sample]:
    """`pixels` are the axes before the last."""

    def of(last: str, *args: Any, **kwargs: Any) -> Sample:
        return sample(Input(f"b2{last * len(pixels)}{last}", fill), *args, **kwargs).alone()

    return {
        "plain": sample(Input(f"bk{pixels}n", fill), 3, stride=2, padding=1),
        "halves": of("7", 2),
        "gaps": of("7", 2, stride=3),
        "ceil-mode": of("6", 3, stride=2, ceil_mode=True),
        "ceil-mode-in-the-padding": of("5", 2, padding=1, ceil_mode=True),
        "ceil-mode-past-the-end": of("4", 1, stride=2, ceil_mode=True),
        "ceil-mode-larger-kernel": of("2", 3, ceil_mode=True),
        "whole": of("9", 9),
        "kernel-too-large": of("2", 3).raising("ValueError"),
    }


def _max_samples(pixels: str) -> dict[str, Sample]:
    ones = (1,) * len(pixels)
    return {
        **_common(pixels, distinct),
        "dilation": sample(Input(f"b2{'7' * len(pixels)}7", distinct), 2, stride=1, dilation=3).alone(),
        "only-padding": sample(
            given(np.reshape([1.0, 2, 3], (1, 3, *ones, 1))), 2, padding=1, dilation=2
        ).alone(),
        "ties": sample(given(np.reshape([1.0, 1, 0, 2], (1, 1, *ones, 4))), (*ones, 2)).at_kink(),
        "all-options": sample(
            Input(f"b2{'4' * len(pixels)}n", distinct), 3, stride=2, padding=1, dilation=2, ceil_mode=True
        )
        .at_this_size()
        .crossed(),
    }


def _avg_samples(pixels: str, **more: Any) -> dict[str, Sample]:
    shape, long = f"b2{'4' * len(pixels)}n", (64, 64) if pixels else (4096,)
    options: dict[str, Any] = {"stride": 2, "padding": 1, "ceil_mode": True}
    return {
        **_common(pixels, distinct),
        "without-the-padding": sample(shape, 3, stride=1, padding=1, count_include_pad=False).alone(),
        "ceil-mode-and-padding": sample(f"b2{'4' * len(pixels)}6", 3, **options).alone(),
        "4096-terms": sample(Input((1, 2, *long), positive), long).only(*MODEL_DTYPES),
        "all-options": sample(shape, 3, **options, count_include_pad=False, **more).crossed(),
    }


_LARGEST: dict[str, Any] = {"scale": "exact", "kinked": True}

OPS = [
    pool("max_pool1d", _max_pool, _max_samples(""), **_LARGEST),
    pool(
        "max_pool2d",
        _max_pool,
        {
            **_max_samples("p"),
            "pairs": sample(Input("b267", distinct), (2, 3), stride=(1, 2), padding=(0, 1)).alone(),
        },
        **_LARGEST,
    ),
    pool("avg_pool1d", _avg_pool, _avg_samples(""), terms=_taps),
    pool(
        "avg_pool2d",
        _avg_pool,
        {
            **_avg_samples("p", divisor_override=5),
            "divisor": sample("b267", (2, 3), divisor_override=4).alone(),
        },
        terms=_taps,
    ),
    pool(
        "adaptive_avg_pool2d",
        adaptive_pool,
        {
            "plain": sample("bkpn", (4, 2)),
            "one-pixel": sample("bkpn", 1),
            "even": sample("b266", (3, 2)),
            "larger": sample("b223", (5, 7)),
            "one-axis": sample("b2pn", (None, 3)),
            "4096-terms": sample(Input((1, 2, 64, 64), positive), 1).only(*MODEL_DTYPES),
        },
    ),
]
