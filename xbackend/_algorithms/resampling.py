"""Resizing one axis: which elements each result reads, and with what weights, found in float64."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.arguments import with_length
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

# Positions and their weights, each of the shape (taps, results).
Taps = tuple[np.ndarray, np.ndarray]


def resample(b: Backend, x: Tensor, axis: int, taps: Taps, *, masked: bool = False) -> Tensor:
    """If `masked`, an infinity doesn't reach a result that has no weight for it."""
    positions, weights = taps
    ids = b.asarray(np.clip(positions, 0, x.shape[axis] - 1).reshape(-1), "int64")
    x = b.reshape(b._take(x, ids, axis), with_length(x.shape, axis, *positions.shape))
    weights = b.asarray(weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 2)), b.dtype(x))
    return b.sum(b.multiply(b.where(b.not_equal(weights, 0), x, 0) if masked else x, weights), axis=axis)


def even_parts(length: int, size: int) -> Taps:
    """The means of `size` parts, which overlap where they don't divide `length`."""
    numbers = np.arange(size)
    starts, stops = numbers * length // size, -(-(numbers + 1) * length // size)
    positions = starts + np.arange(-(-length // size) + (length % size > 0))[:, None]
    return positions, np.where(positions < stops, 1 / (stops - starts).astype(np.float64), 0.0)


def nearest(length: int, size: int, factor: float | None, *, centred: bool) -> np.ndarray:
    doubled = 2 * np.arange(size) + centred
    places = (
        doubled * length // (2 * size)
        if factor is None
        else np.floor(doubled.astype(np.float64) / (2 * factor))
    )
    return np.minimum(places, length - 1)


def _linear(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(distance: np.ndarray, slope: float) -> np.ndarray:
    """Keys's kernel, with that slope at a distance of 1."""
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    far = slope * (distance - 1) * (distance - 2) * (distance - 2)
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def interpolating(places: np.ndarray, *, cubic: bool) -> Taps:
    """Around each of `places`. Past its ends, the axis goes on with their values."""
    positions = np.floor(places) + (np.arange(-1, 3) if cubic else np.arange(2))[:, None]
    distance = abs(positions - places)
    return positions, _cubic(distance, -0.75) if cubic else _linear(distance)


def smoothing(places: np.ndarray, length: int, spacing: float, *, cubic: bool) -> Taps:
    """As Pillow does: the kernel is as wide as the results' `spacing`, and stops at the ends of the axis."""
    width = max(spacing, 1)
    radius = int(width * (2 if cubic else 1)) + 1
    positions = np.floor(places) + np.arange(1 - radius, radius + 1)[:, None]
    distance = abs(positions - places) / width
    weights = np.where(
        (positions >= 0) & (positions < length), _cubic(distance, -0.5) if cubic else _linear(distance), 0
    )
    return positions, weights / weights.sum(0)
