"""Random draws. The contract fixes their distribution and that a seed repeats, not the numbers.

That every backend draws the same ones shows in the cross-comparison, as "same bits".
"""

from typing import Any

import numpy as np
from scipy import special

import xbackend as xb

from .._model.dtypes import COMPLEX, FLOATS, INEXACT, INTEGERS, Array
from .._model.fills import constant, positive
from .._model.inputs import Input
from .._model.op import CASE_DTYPE, Function, Op, Sample, sample
from .shared.reasons import STATISTICAL

Properties = dict[str, tuple[Any, Any, Any]]
SHAPE = (50, 80)


def random_op(
    name: str,
    blank: Function,
    statistics: Function,
    samples: dict[str, Sample],
    chance: Function = np.asarray,
    **fields: Any,
) -> Op:
    """Draws with the seed, with another, and with the first again. `chance` picks a draw's random part."""

    def call(b: xb.Backend, *args: Any, seed: Any, **kwargs: Any) -> list[Any]:
        other = (*seed[:-1], seed[-1] + 1) if isinstance(seed, tuple) else seed + 1
        return [getattr(b, name)(*args, seed=one, **kwargs) for one in (seed, other, seed)]

    def properties(draws: list[Array], *args: Any, seed: Any, **kwargs: Any) -> Properties:
        first, other, again = draws
        found = {"the same seed again": (again, first, 0), **statistics(first, *args, **kwargs)}
        first, other = chance(first), chance(other)
        if first.size > 100 and np.std(first) > 0:
            found["correlation with the next seed"] = _correlation(first, other)
            found["correlation with the next row"] = _correlation(first[1:], first[:-1])
            found["correlation with the next element"] = _correlation(first[..., 1:], first[..., :-1])
        return found

    def reference(*args: Any, **_: Any) -> list[Array]:
        return [blank(*args)] * 3

    return Op(
        name,
        reference,
        samples,
        call=call,
        properties=properties,
        statistical=True,
        differentiable=False,
        **fields,
    )


def _correlation(x: Array, y: Array) -> tuple[Any, float, float]:
    return np.corrcoef(x.real.ravel(), y.real.ravel())[0, 1], 0, x.size**-0.5


def _shares(events: Array, chances: Any) -> tuple[Array, Any, Any]:
    """How often each event happened; its last axis counts the events."""
    count = max(events[..., 0].size, 1)
    shares = events.reshape(-1, events.shape[-1]).sum(0) / count
    # The 1 / count allows for the skew of a rare event's count.
    error = np.sqrt(chances * (1 - chances) / count) + (chances > 0) * (chances < 1) / count
    return shares, chances, error if events.size else np.inf


def _normal(x: Array, shape: Any, dtype: str = "float32") -> Properties:
    """A complex draw has variance 1 in all, as torch's."""
    parts = np.stack([x.real, x.imag]) * np.sqrt(2) if dtype in COMPLEX else x
    edges = np.array([-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5])
    found: Properties = {"share below": _shares(parts[..., None] < edges, special.ndtr(edges))}
    found["all finite"] = np.isfinite(x).all(), True, 0
    if x.size > 100:
        found["variance"] = np.mean(parts**2), 1, np.sqrt(2 / parts.size)
    if dtype in COMPLEX and x.size > 100:
        found["correlation of the parts"] = _correlation(x.real, x.imag)
    return found


def _uniform(x: Array, shape: Any, low: float = 0, high: float = 1, dtype: str = "float32") -> Properties:
    edges = np.array([0, 0.125, 0.25, 0.5, 0.75, 0.875, 1])
    return {"share below": _shares(x[..., None] < low + (high - low) * edges, edges)}


def _randint(x: Array, shape: Any, low: int, high: int, dtype: str = "int64") -> Properties:
    edges = np.array([low + (high - low) * step // 7 for step in range(8)])
    return {"share below": _shares(x[..., None] < edges, (edges - low) / (high - low))}


def _categorical(x: Array, logits: Array) -> Properties:
    chances = special.softmax(logits.reshape(-1, logits.shape[-1])[0])
    return {"share of each class": _shares(x[..., None] == np.arange(len(chances)), chances)}


def _dropout(y: Array, x: Array, p: float) -> Properties:
    kept = np.where(y == 0, 0, x / (1 - p) if p < 1 else 0)
    return {"share dropped": _shares(y[..., None] == 0, np.array([p * 1.0])), "what is kept": (y, kept, 0)}


def _draw_samples(*dtypes: str, **kwargs: Any) -> dict[str, Sample]:
    return {
        "plain": sample(SHAPE, seed=3, dtype=CASE_DTYPE, **kwargs),
        "tuple-seed": sample(SHAPE, seed=(1, 2), dtype=CASE_DTYPE, **kwargs).only(dtypes[0]),
        "0-d": sample((), seed=0, dtype=CASE_DTYPE, **kwargs).only(dtypes[0]),
        "empty": sample((0, 3), seed=0, dtype=CASE_DTYPE, **kwargs).only(dtypes[0]),
    }


def _logits(*row: float) -> Input:
    return Input((*SHAPE, len(row)), constant(row))


def _blank(shape: Any) -> Array:
    return np.zeros(shape)


OPS = [
    random_op("normal", _blank, _normal, _draw_samples("float32"), dtypes=INEXACT),
    random_op(
        "uniform",
        _blank,
        _uniform,
        {
            **_draw_samples("float32"),
            "range": sample(SHAPE, low=-3.0, high=1.0, seed=1, dtype=CASE_DTYPE),
            "all-options": sample(SHAPE, low=-2.0, high=6.0, seed=1, dtype=CASE_DTYPE),
        },
        dtypes=FLOATS,
    ),
    random_op(
        "randint",
        _blank,
        _randint,
        {
            **_draw_samples("int64", low=3, high=10),
            "negative": sample(SHAPE, low=-5, high=2, seed=1, dtype=CASE_DTYPE).only("int8", "int64"),
            "wide": sample(SHAPE, low=0, high=2**50, seed=1, dtype=CASE_DTYPE).only("int64"),
        },
        dtypes=INTEGERS,
    ),
    random_op(
        "categorical",
        lambda logits: np.zeros(logits.shape[:-1], int),
        _categorical,
        {
            "plain": sample(_logits(0, 1, -1, 0.5), seed=3),
            "masked": sample(_logits(-np.inf, 0, -np.inf, 1, -np.inf), seed=(4, 5)),
            "large": sample(_logits(1000, 1000, 0), seed=3),
        },
        dtypes=FLOATS,
        without=STATISTICAL,
    ),
    # With 1 − p a power of two, what is kept is exact.
    random_op(
        "dropout",
        lambda x, p: x,
        _dropout,
        {
            "plain": sample(Input(SHAPE, positive), 0.75, seed=3),
            "half": sample(Input(SHAPE, constant(-3)), 0.5, seed=(1, 2)),
            "none": sample(Input(SHAPE, positive), 0.0, seed=3),
            "all": sample(Input(SHAPE, positive), 1.0, seed=3),
            "bad-share": sample("mn", 1.5, seed=0).raising("ValueError"),
        },
        chance=lambda y: (y == 0) * 1.0,
        dtypes=FLOATS,
        without=STATISTICAL,
    ),
]
