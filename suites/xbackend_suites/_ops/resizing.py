"""Resizing."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from .._checks.scales import finite
from .._model.dtypes import Array
from .._model.inputs import Input
from .._model.op import sample
from .pooling import adaptive_pool, pool
from .shared.common import MODEL_DTYPES
from .shared.windows import each_axis

_PICKING = ("nearest", "nearest-exact")


def _weight(distance: float, cubic: float | None) -> float:
    if cubic is None:
        return max(1 - distance, 0)
    if distance <= 1:
        return (cubic + 2) * distance**3 - (cubic + 3) * distance**2 + 1
    return cubic * (distance**3 - 5 * distance**2 + 8 * distance - 4) if distance < 2 else 0


@lru_cache(maxsize=16)
def _matrix(length: int, size: int, factor: Any, mode: str, aligned: bool, antialias: bool) -> Any:
    """What each result takes of each pixel."""
    entries, spacing = [], 1 / factor if factor else length / size
    width = max(spacing, 1) if antialias else 1
    cubic = (-0.5 if antialias else -0.75) if mode == "bicubic" else None
    for row in range(size):
        if mode in _PICKING:
            place = Fraction(2 * row + (mode == "nearest-exact"), 2) / (factor or Fraction(size, length))
            entries.append((1.0, row, min(math.floor(place), length - 1)))
            continue
        centre = row * (length - 1) / max(size - 1, 1) if aligned else (row + 0.5) * spacing - 0.5
        pixels = range(math.ceil(centre - 2 * width), math.floor(centre + 2 * width) + 1)
        weights = {
            at: _weight(abs(at - centre) / width, cubic) for at in pixels if not antialias or 0 <= at < length
        }
        total = sum(weights.values())
        entries += [
            (weight / total, row, min(max(at, 0), length - 1)) for at, weight in weights.items() if weight
        ]
    values, *places = zip(*entries, strict=True)
    return sparse.csr_matrix((values, places), (size, length))


def _interpolate(
    x: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: bool = False,
) -> Array:
    sizes, factors = each_axis(x, size, scale_factor)
    sizes = np.floor(x.shape[2:] * factors).astype(int) if size is None else sizes
    if not sizes.all():
        raise ValueError("no pixel is left")
    if mode == "area":
        return adaptive_pool(x, sizes)
    for axis, (new, factor) in enumerate(zip(sizes.tolist(), factors.tolist(), strict=True), 2):
        weights = _matrix(
            x.shape[axis],
            new,
            None if recompute_scale_factor else factor,
            mode,
            bool(align_corners),
            antialias,
        )
        lines = np.moveaxis(x, axis, 0)
        x = np.moveaxis((weights @ lines.reshape(len(lines), -1)).reshape(new, *lines.shape[1:]), 0, axis)
    return x


def _blends(mode: str = "nearest", **_: Any) -> bool:
    return mode not in (*_PICKING, "area")


def _by_image(values: Array) -> Array:
    return values.max(tuple(range(2, values.ndim)), keepdims=True)


def _terms(x: Array, *_: Any, **options: Any) -> int:
    """A place in float32 is off by eps times itself; `terms` counts in squares of that."""
    return (
        sum(x.shape[2:]) ** 2
        if _blends(**options)
        else math.prod(x.shape[2:]) ** (options.get("mode") == "area")
    )


_MODES = {
    "nearest": "pn",
    "nearest-exact": "pn",
    "area": "pn",
    "linear": "n",
    "bicubic": "pn",
    "trilinear": "mpn",
}
_IMAGE = "b2pn"
# torch and Paddle copy such an axis, in these modes' results and gradients alike.
_SAME_LENGTH = {
    (mode, "by-1.1"): "an axis that keeps its length"
    for mode in ("nearest", "linear", "bilinear", "trilinear")
}

_RESIZES: dict[str, dict[str, Any]] = {
    "to-7": {"size": 7},
    "to-one-pixel": {"size": 1},
    "by-1.7": {"scale_factor": 1.7},
    "by-0.7": {"scale_factor": 0.7},
    "by-1.1": {"scale_factor": 1.1},
}
_BLENDS: dict[str, dict[str, Any]] = {
    "aligned": {"scale_factor": (1.5, 2.0), "align_corners": True},
    "aligned-to-one-pixel": {"scale_factor": 0.25, "align_corners": True},
    "antialias": {"size": (2, 3), "antialias": True},
    "antialias-by-0.5": {"scale_factor": 0.5, "antialias": True},
    "antialias-larger": {"size": (9, 2), "antialias": True},
}

OPS = [
    pool(
        "interpolate",
        _interpolate,
        {
            "bilinear": sample("bkpn", scale_factor=2.0, mode="bilinear"),
            "doubled": sample(_IMAGE, scale_factor=2),
            **{
                f"{mode}-{name}": sample(f"b2{axes}", mode=mode, **options)
                .alone()
                .having(convention=_SAME_LENGTH.get((mode, name)))
                for mode, axes in (_MODES | {"bilinear": "pn"}).items()
                for name, options in _RESIZES.items()
            },
            **{
                f"{mode}-{name}": sample(_IMAGE, mode=mode, **options).alone()
                for mode in ("bilinear", "bicubic")
                for name, options in _BLENDS.items()
            },
            "nearest-26-to-22": sample(Input((1, 2, 26)), size=22).only(*MODEL_DTYPES),
            "nearest-line": sample("b2n", scale_factor=2).alone(),
            "antialias-to-one-column": sample("b242", size=(2, 1), mode="bicubic", antialias=True).alone(),
            "nearest-exact-by-3": sample(_IMAGE, scale_factor=3.0, mode="nearest-exact").alone(),
            "64-from-one-pixel": sample("1211", size=64).only(*MODEL_DTYPES),
            "bilinear-64-from-two-pixels": sample("1222", size=64, mode="bilinear").only(*MODEL_DTYPES),
            "size-aligned": sample(_IMAGE, size=(4, 9), mode="bilinear", align_corners=True).crossed(),
            "all-options": sample(
                _IMAGE, scale_factor=1.7, mode="bicubic", recompute_scale_factor=True, antialias=True
            ).crossed(),
            "recomputed-aligned": sample(
                _IMAGE, scale_factor=1.7, mode="bilinear", align_corners=True, recompute_scale_factor=True
            ).alone(),
            "bad-rank": sample("b2n", size=4, mode="bilinear").raising("ValueError"),
        },
        terms=_terms,
        terms_dtype="float32",
        cancellation=lambda x, **options: _by_image(finite(abs(x))) / 2 * _blends(**options),
        unspecified=lambda x, **options: _by_image(~np.isfinite(x)) & _blends(**options),
    ),
]
