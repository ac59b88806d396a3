"""Sliding windows over the axes after the channels."""

from typing import Any

import numpy as np

from ..._model.dtypes import Array


def each_axis(x: Array, *options: Any) -> list[Array]:
    return [np.full(x.ndim - 2, option) for option in options]


def last_axes(*bounds: Any) -> Any:
    """A key from the starts, the stops and perhaps the steps of the last axes."""
    return (..., *map(slice, *bounds))


def with_margins(x: Array, before: Any, after: Any, value: float = 0) -> Array:
    """Ten times as fast as `np.pad`, and differences call a reference thousands of times."""
    ends = before + np.array(x.shape[2:])
    padded = np.full((*x.shape[:2], *(ends + after)), value, np.result_type(x, value))
    padded[last_axes(before, ends)] = x
    return padded


def sliding(x: Array, size: Any, stride: Any, dilation: Any) -> Array:
    """With an axis of windows, and then one of taps, for each of the axes."""
    span = (np.array(size) - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(span), tuple(range(2, x.ndim)))
    return windows[last_axes([None] * 2 * len(span), [None] * 2 * len(span), (*stride, *dilation))]
