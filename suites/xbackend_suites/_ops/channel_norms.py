"""Batch and group norms."""

from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, Array
from .._model.fills import constant, normal, positive, scaled
from .._model.inputs import Input
from .._model.op import Op, fields, sample
from .nn import layer_norm, uncentred_slope, uncentred_terms
from .shared.common import MODEL_DTYPES


def _channels(x: Array, vector: Any, default: float = 0) -> Any:
    return default if vector is None else vector.reshape(-1, *[1] * (x.ndim - 2))


def _rows(x: Array) -> Array:
    return np.moveaxis(x, 1, 0).reshape(x.shape[1], -1)


def _batch_norm(
    x: Array,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Array, Array, Array]:
    mean, var, kept = running_mean, running_var, (running_mean, running_var)
    if training:
        if x.size <= x.shape[1]:
            raise ValueError("a channel has one value")
        rows = _rows(x)
        mean, var, new = rows.mean(1), rows.var(1), (rows.mean(1), rows.var(1, ddof=1))
        kept = (
            new
            if running_mean is None
            else tuple((1 - momentum) * old + momentum * part for old, part in zip(kept, new, strict=True))
        )
    unit = (x - _channels(x, mean)) / np.sqrt(_channels(x, var) + eps)
    return unit * _channels(x, weight, 1) + _channels(x, bias), kept[0] * 1.0, kept[1] * 1.0


def _by_channel(terms: Array, like: Array) -> Array:
    """From a row for each channel."""
    return np.moveaxis(terms.reshape(like.shape[1], len(like), *like.shape[2:]), 0, 1)


def _batch_terms(
    x: Array, *vectors: Any, training: bool = False, eps: float = 1e-5, **_: Any
) -> tuple[Any, ...]:
    """In training it is a layer norm of each channel."""
    gain = abs(_channels(x, (*vectors, None, None, None)[2], 1))
    if not training:
        return 0, 0, 0
    terms = uncentred_terms(_rows(x), eps=eps)
    return gain * _by_channel(np.maximum(terms, terms.mean(-1, keepdims=True)), x), 0, 0


def _batch_slope_terms(
    x: Array, *vectors: Any, training: bool = False, eps: float = 1e-5, **_: Any
) -> tuple[Any, ...]:
    if not training:
        return (0,)
    mean, _var, weight, *_rest = (*vectors, None, None, None)
    of_x, of_weight = (_by_channel(terms, x) for terms in uncentred_slope(_rows(x), eps=eps))
    return of_x * abs(_channels(x, weight, 1)), *[of_weight] * (1 if mean is None else 3)


def _groups(x: Array, count: int) -> Array:
    return x.reshape(len(x), count, np.prod(x.shape[1:]) // count)


def _group_norm(x: Array, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    unit = layer_norm(_groups(x, num_groups), eps=eps).reshape(x.shape)
    return unit * _channels(x, weight, 1) + _channels(x, bias)


def _group_terms(x: Array, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    return uncentred_terms(_groups(x, num_groups), eps=eps).reshape(x.shape) * abs(_channels(x, weight, 1))


def _group_slope_terms(
    x: Array, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> tuple[Array, Array]:
    of_x, of_weight = (terms.reshape(x.shape) for terms in uncentred_slope(_groups(x, num_groups), eps=eps))
    return of_x * abs(_channels(x, weight, 1)), of_weight


RUNNING = Input("k", frozen=True), Input("k", positive, frozen=True)

OPS = [
    Op(
        "batch_norm",
        _batch_norm,
        {
            "training": sample("bk3n", *RUNNING, "k", "k", training=True),
            "inference": sample("bkmn", *RUNNING, "k", "k"),
            "no-statistics": sample("bk5", None, None, "k", "k", training=True).alone(),
            "no-weight": sample("bkn", *RUNNING),
            "rows": sample("7k", *RUNNING, "k", "k", training=True),
            "volumes": sample("bk223", *RUNNING, "k", training=True).alone(),
            "constant-channels": sample(Input("bkn", constant(0.75)), *RUNNING, training=True)
            .only(*FLOATS)
            .value_only()
            .alone(),
            "near-eps": sample(Input("bkn", scaled(normal, 3e-3)), *RUNNING, training=True)
            .only(*FLOATS)
            .alone(),
            "8192-pixels": sample(Input((8, "k", 32, 32), positive), *RUNNING, "k", "k", training=True)
            .only(*MODEL_DTYPES)
            .alone(),
            "one-value": sample("1k", *RUNNING, training=True)
            .raising("ValueError")
            .having(convention="the variance of one value"),
            "bad-statistics": sample("b3n", *RUNNING).raising("ValueError"),
            "all-options": sample(
                "bk3n", *RUNNING, "k", "k", training=True, momentum=0.25, eps=0.5
            ).crossed(),
        },
        ("inference",),
        dtypes=FLOATS,
        call=fields("batch_norm", "y", "mean", "var"),
        observable=lambda xp, results: results[:1],
        promotes=True,
        terms=lambda x, *_, training=False, **__: x.size // x.shape[1] if training else 4,
        cancellation=_batch_terms,
        slope_cancellation=_batch_slope_terms,
        nonempty="bkn",
        any_rank=False,
    ),
    Op(
        "group_norm",
        _group_norm,
        {
            "plain": sample("b6mn", 2, "6", "6"),
            "neither": sample("b6n", 3),
            "bias": sample("b6n", 3, None, "6"),
            "instances": sample("b3mn", 3, "3", "3"),
            "one-group": sample("bkn", 1, "k", "k"),
            "rows": sample("b8", 2, "8", "8"),
            "constant-groups": sample(Input("b4n", constant(0.75)), 2, "4", "4").only(*FLOATS).value_only(),
            "32-groups": sample(Input((1, 64, 16, 16)), 32, Input((64,)), Input((64,))).only(*MODEL_DTYPES),
            "one-value": sample("11", 1).value_only().alone(),
            "bad-groups": sample("b6n", 4).raising("ValueError"),
            "all-options": sample("b6mn", 2, "6", "6", eps=0.5).crossed(),
        },
        dtypes=FLOATS,
        promotes=True,
        terms=lambda x, num_groups, *_, **__: np.prod(x.shape[1:]) // num_groups,
        cancellation=_group_terms,
        slope_cancellation=_group_slope_terms,
        independent={"b": 0},
        nonempty="kmn",
        any_rank=False,
    ),
]
