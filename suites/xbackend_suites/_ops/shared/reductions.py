"""How a reduction is declared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._model.dtypes import BOOL, REALS, Array
from ..._model.fills import Fill, distinct, normal, scaled
from ..._model.inputs import Input
from ..._model.op import Function, Op, Sample, sample
from .common import ROWS

_DRIFTS_FROM = 4096


def pairwise_sum(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """NumPy adds in pairs only along memory. Across it, a float64 sum of like terms drifts."""
    x = np.asarray(x)
    if axis is None or x.size < _DRIFTS_FROM:
        return np.sum(x, axis, keepdims=keepdims)
    for at in np.atleast_1d(axis):
        x = np.expand_dims(np.ascontiguousarray(np.moveaxis(x, at, -1)).sum(-1), at)
    return x if keepdims else np.squeeze(x, axis)


def reduction(
    name: str,
    reference: Function,
    fill: Fill = normal,
    more: Mapping[str, Sample] | None = None,
    *,
    several: bool = True,
    options: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Op:
    """`options` are those beside `axis` and `keepdims`, off their defaults."""
    x = Input("bmn", fill)
    samples = {
        "last-axis": sample(x, axis=-1),
        # Reducing across rows takes another kernel than along them, and reducing everything a third.
        "inner-axis": sample(Input("bnm", fill), axis=-2),
        "all-axes": sample(Input("mn", fill)),
        "first-axis": sample(x, axis=0),
        "keepdims": sample(x, axis=1, keepdims=True),
        "all-axes-keepdims": sample(x, keepdims=True),
        "0-d": sample(Input((), fill)),
    }
    if several:
        samples["two-axes"] = sample(x, axis=(0, 2))
        samples["negative-axes"] = sample(Input("2bmn3", fill), axis=(-2, 0, -4), keepdims=True)
        samples["no-axes"] = sample(x, axis=())
    fields = {"varied": ("inner-axis", "all-axes"), "independent": ROWS, **fields}
    crossed = sample(Input("bnm", fill), axis=-2, keepdims=True, **(options or {})).crossed()
    return Op(name, reference, {**samples, **(more or {}), "all-options": crossed}, **fields)


def beyond_squares(shape: str) -> dict[str, Sample]:
    """For norms: the squares leave float32's range, while the result doesn't."""
    sizes = {"huge": 1e25, "tiny": 1e-25}
    return {name: sample(Input(shape, scaled(normal, size))).only("float32") for name, size in sizes.items()}


EXTREME: dict[str, Any] = {
    "fill": distinct,
    "dtypes": BOOL + REALS,
    "scale": "exact",
    "kinked": True,
    "nonempty": "mn",
}
