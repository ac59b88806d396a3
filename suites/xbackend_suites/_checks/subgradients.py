"""At a tie or a kink, the right derivatives are the convex hull of those of the pieces that meet there."""

from collections.abc import Sequence

import numpy as np

from .._model.dtypes import Array
from .compare import Expected
from .differences import Function, along, flat, partials

# Enough to land on each of 8 pieces, but for once in three million.
_TRIES = 128
_DISTANCE = 2.0**-20
_STEP = 2.0**-30


def _parts(arrays: Sequence[Array]) -> Array:
    return flat([np.array(array, order="C").reshape(-1).view(np.float64) for array in arrays])


def _from_parts(parts: Array, like: Sequence[Array]) -> list[Array]:
    ends = np.cumsum([array.nbytes // 8 for array in like])[:-1]
    pieces = zip(np.split(parts, ends), like, strict=True)
    return [piece.copy().view(array.dtype).reshape(array.shape) for piece, array in pieces]


def one_sided_derivatives(
    function: Function,
    point: Sequence[Array],
    seeds: Sequence[Array],
    reverse: bool,
    rng: np.random.Generator,
) -> Array:
    """A row for each point around `point`: the gradients for cotangents `seeds`, or else the tangents."""
    centre = _parts(point)
    # Evenly spaced, so that no difference straddles a kink.
    ladder = np.arange(1, 4 * centre.size + 1) / (4 * centre.size)
    offsets = [
        rng.choice(ladder, centre.size, replace=False) * rng.choice([-1, 1], centre.size)
        for _ in range(_TRIES)
    ]
    rows = []
    for offset in offsets:
        moved = _from_parts(centre + _DISTANCE * offset, point)
        if reverse:
            cotangent = flat(seeds)
            row = [
                partials(function, moved, i, cotangent, range(x.size), _STEP)[0] for i, x in enumerate(moved)
            ]
        else:
            row = along(function, moved, seeds, _STEP)
        rows.append(_parts(row))
    return np.array(rows)


def nearest_subgradient(corners: Array, got: Sequence[Array], expected: Sequence[Expected]) -> list[Array]:
    from scipy.optimize import nnls  # slow to import, and few cases need it

    like = [want.value for want in expected]
    target = _parts([array.astype(value.dtype) for array, value in zip(got, like, strict=True)])
    if not np.isfinite(target).all():
        return _from_parts(corners.mean(axis=0), like)
    # Non-negative weights; the heavy last row makes them sum to 1.
    heavy = 1e4 * (abs(corners).max() or 1)
    matrix = np.vstack([corners.T, np.full(len(corners), heavy)])
    weights = nnls(matrix, np.append(target, heavy), maxiter=100 * len(corners))[0]
    return _from_parts(corners.T @ (weights / weights.sum()), like)
