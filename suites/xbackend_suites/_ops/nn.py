"""Activations, softmax, norms, linear layers, embeddings and cross-entropy."""

from typing import Any

import numpy as np
from numpy import exp, sqrt
from scipy import special

from .._checks.differences import rms
from .._model.dtypes import FLOATS, NUMBERS, Array
from .._model.fills import Draw, Fill, constant, distinct, fill_maker, ids, normal, scaled
from .._model.inputs import Input, given, given_indices, indices
from .._model.op import Op, Sample, sample
from .shared.common import INF, ROWS, last_length, out_of_range
from .shared.elementwise import ORDERED, exact, floating, kink, step
from .shared.reasons import ANY_ZERO


def _gelu(x: Array, approximate: bool = False) -> Array:
    return x * (
        special.expit(2 * sqrt(2 / np.pi) * (x + 0.044715 * x**3)) if approximate else special.ndtr(x)
    )


def _gelu_slope(x: Array, approximate: bool = False) -> Array:
    if not approximate:
        return special.ndtr(x) + x * exp(-(x**2) / 2) / sqrt(2 * np.pi)
    inner = 2 * sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    return special.expit(inner) + x * _sigmoid_slope(inner) * 2 * sqrt(2 / np.pi) * (1 + 3 * 0.044715 * x**2)


def _sigmoid_slope(x: Array) -> Array:
    return special.expit(x) * special.expit(-x)


def _infinite(x: Array, **_: Any) -> Array:
    return np.isinf(x)


ACTIVATION: dict[str, Any] = {
    "dtypes": FLOATS,
    "scale": "conditioned",
    "without": ANY_ZERO,
}


def log_softmax(x: Array, axis: int = -1) -> Array:
    shifted = x - np.max(x, axis, keepdims=True, initial=-INF)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def _peak(x: Array, axis: int = -1) -> Array:
    """x − logsumexp(x) rounds at the size of the largest logit, and the sum at 1."""
    return 1 + abs(np.max(x, axis, keepdims=True, initial=-INF)) / 4


def softmax(x: Array, axis: int = -1) -> Array:
    return np.exp(log_softmax(x, axis))


def linear(x: Array, weight: Array, bias: Any = None) -> Array:
    return x @ weight.T + (0 if bias is None else bias)


def rms_norm(x: Array, weight: Any = None, eps: float = 1e-6) -> Array:
    return (
        x / np.sqrt(np.sum(x * x, -1, keepdims=True) / x.shape[-1] + eps) * (1 if weight is None else weight)
    )


def layer_norm(x: Array, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    return rms_norm(x - np.sum(x, -1, keepdims=True) / x.shape[-1], weight, eps) + (
        0 if bias is None else bias
    )


def _gain(x: Array, weight: Any = None, eps: float = 1e-6) -> Array:
    """What a norm multiplies each element by."""
    return (1 if weight is None else abs(weight)) / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)


def uncentred_terms(x: Array, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    """layer_norm is often computed as gain × x − gain × mean."""
    return abs(x) * _gain(x - np.mean(x, -1, keepdims=True), weight, eps)


def uncentred_slope(x: Array, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> tuple[Array, Array]:
    size = 1 + uncentred_terms(x, eps=eps)
    return size * _gain(x - np.mean(x, -1, keepdims=True), weight, eps) / 4, size / 4


def _mean_of_no_rows(
    logits: Array, targets: Array, ignore_index: int = -100, reduction: str = "mean", **_: Any
) -> str | None:
    return "the mean of no rows" if reduction == "mean" and (targets == ignore_index).all() else None


def _loss_terms(logits: Array, targets: Array, reduction: str = "mean", **_: Any) -> Any:
    peaks = _peak(logits)[..., 0]
    return peaks if reduction == "none" else rms(peaks)


def _row_weight(logits: Array, targets: Array, reduction: str = "mean", **_: Any) -> float:
    """The 1 in softmax − 1."""
    return 1 / max(targets.size, 1) if reduction == "mean" else 1


def cross_entropy(
    logits: Array,
    targets: Array,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Array:
    kept = targets != ignore_index
    chosen = np.take_along_axis(log_softmax(logits), np.where(kept, targets, 0)[..., None], -1)[..., 0]
    if label_smoothing:
        chosen = (1 - label_smoothing) * chosen + label_smoothing * log_softmax(logits).mean(-1)
    losses = np.where(kept, -chosen, 0)
    return (
        losses if reduction == "none" else losses.sum() / (max(kept.sum(), 1) if reduction == "mean" else 1)
    )


@fill_maker
def _every_third(draw: Draw, fill: Fill, value: int) -> Array:
    return np.where(np.arange(draw.size).reshape(draw.shape) % 3 == 1, value, fill(draw))


def _some_ignored(value: int) -> Input:
    return indices("bm", _every_third(ids("n"), value))


def _shift_free(*rest: Input) -> Sample:
    """Equal logits are equally likely at any size, however ill-conditioned that is."""
    logits = given([[2.0**30] * 3, [-(2.0**30)] * 3])
    values = sample(logits, *rest).only("float32", "bfloat16").value_only()
    return values.overriding(scale="relative", cancellation=None, terms=None)


SOFTMAX = {
    "last-axis": sample("bmn", axis=-1),
    "inner-axis": sample("bnm", axis=-2),
    "first-axis": sample("bmn", axis=0),
    "vector": sample("n"),
    "far-apart": sample(given([[0.0, -30, -70, -80], [-1000, -1010, -1075, -1200]])).only(*FLOATS),
}
MASKED = given([[0.5, -INF, 2.0], [-INF, -INF, 1.0]])
NORMALIZING: dict[str, Any] = {"dtypes": FLOATS, "independent": ROWS}
TARGETS = indices("bm", ids("n"))

OPS = [
    exact(
        "relu",
        lambda x: np.maximum(x, 0),
        lambda x: step(x > 0, x == 0),
        (distinct,),
        kink([0.0, -0.0, 1.5]),
        **ORDERED,
    ),
    floating("sigmoid", special.expit, _sigmoid_slope, slope_cancellation=special.expit, **ACTIVATION),
    floating(
        "silu",
        lambda x: x * special.expit(x),
        lambda x: special.expit(x) + x * _sigmoid_slope(x),
        unspecified=_infinite,
        slope_cancellation=lambda x: special.expit(x) * np.clip(abs(x), 1, 40),
        underflow_gain=lambda x: np.fmin(1 + abs(x), 800),
        **ACTIVATION,
    ),
    # torch's formula, x/2 + x erf/2, has two terms of size x/2 that cancel in the left tail.
    floating(
        "gelu",
        _gelu,
        _gelu_slope,
        more={
            "approximate": sample(Input("bmn", scaled(normal, 2)), approximate=True).only(*FLOATS),
            "all-options": sample(Input("bmn", scaled(normal, 2)), approximate=True).crossed(),
            "approximate-large": sample(given([-300, -40, -9, 0, 9, 40, 300.0]), approximate=True).only(
                *FLOATS
            ),
        },
        cancellation=lambda x, **_: x,
        slope_cancellation=lambda x, **_: np.clip(abs(x), 1, 8),
        unspecified=_infinite,
        **ACTIVATION,
    ),
    Op(
        "embedding",
        lambda weight, ids: weight[ids],
        {
            "plain": sample("nd", indices("bt", ids("n"))),
            "0-d-id": sample("nd", indices("", ids("n"))),
            "int32-ids": sample("nd", indices("p", ids("n"), "int32")).only("float32"),
            **out_of_range(lambda bad: sample("nd", bad), negative=-1),
        },
        dtypes=FLOATS,
        scale="exact",
        nonempty="n",
    ),
    Op(
        "softmax",
        softmax,
        {**SOFTMAX, "masked": sample(MASKED).only(*FLOATS)},
        ("inner-axis",),
        terms=lambda x, axis=-1: x.shape[axis],
        slope_cancellation=softmax,
        # The exponent, x − max, is rounded as a whole.
        cancellation=lambda x, axis=-1: softmax(x, axis) * log_softmax(x, axis),
        **NORMALIZING,
    ),
    Op(
        "log_softmax",
        log_softmax,
        {
            **SOFTMAX,
            "masked": sample(MASKED).only(*FLOATS).value_only(),
            "huge-and-equal": _shift_free(),
        },
        ("inner-axis",),
        terms=lambda x, axis=-1: x.shape[axis],
        slope_cancellation=lambda x, axis=-1: 1,
        cancellation=_peak,
        **NORMALIZING,
    ),
    Op(
        "linear",
        linear,
        {
            "bias": sample("bmk", "nk", "n"),
            "no-bias": sample("mk", "nk"),
            "vector": sample("k", "nk", "n"),
            "bad-shapes": sample("mk", "kn").raising("ValueError"),
        },
        dtypes=NUMBERS,
        promotes=True,
        terms=last_length,
        independent=ROWS,
    ),
    Op(
        "rms_norm",
        rms_norm,
        {
            "weight": sample("bmn", "n"),
            "no-weight": sample("bmn"),
            "eps": sample("bmn", "n", eps=0.5),
            "near-eps": sample(Input("bmn", scaled(normal, 1e-3)), "n").only(*FLOATS),
            "zero-rows": sample(Input("mn", constant(0)), "n").only(*FLOATS).value_only(),
            "bad-weight": sample("mn", "k").raising("ValueError"),
            "all-options": sample("bmn", "n", eps=0.5).crossed(),
        },
        promotes=True,
        terms=last_length,
        nonempty="n",
        slope_cancellation=_gain,
        **NORMALIZING,
    ),
    Op(
        "layer_norm",
        layer_norm,
        {
            "weight-and-bias": sample("bmn", "n", "n"),
            "neither": sample("bmn"),
            "weight": sample("bmn", "n"),
            "bias": sample("bmn", None, "n"),
            "eps": sample("bmn", "n", "n", eps=0.5),
            "near-eps": sample(Input("bmn", scaled(normal, 3e-3)), "n", "n").only(*FLOATS),
            "constant-rows": sample(Input("mn", constant(0.75)), "n", "n").only(*FLOATS).value_only(),
            "bad-weight": sample("mn", "k").raising("ValueError"),
            "all-options": sample("bmn", "n", "n", eps=0.5).crossed(),
        },
        promotes=True,
        terms=last_length,
        nonempty="n",
        cancellation=uncentred_terms,
        slope_cancellation=uncentred_slope,
        **NORMALIZING,
    ),
    Op(
        "cross_entropy",
        cross_entropy,
        {
            "each": sample("bmn", TARGETS, reduction="none"),
            "mean": sample("bmn", TARGETS),
            "sum": sample("bmn", TARGETS, reduction="sum"),
            "one-row": sample("n", indices("", ids("n"))),
            "ignored": sample("bmn", _some_ignored(-100)),
            "ignored-each": sample("bmn", _some_ignored(-1), ignore_index=-1, reduction="none"),
            "ignored-sum": sample("bmn", _some_ignored(99), ignore_index=99, reduction="sum"),
            "ignored-class": sample("bmn", _some_ignored(0), ignore_index=0),
            "all-ignored": sample("mn", indices("m", constant(-100))).having(
                convention="the mean of no rows"
            ),
            "int32-targets": sample("mn", indices("m", ids("n"), "int32")).only("float32"),
            "masked-logits": sample(given([[0.5, -INF, 2.0], [-INF, 0.0, 1.0]]), given_indices([0, 2])).only(
                *FLOATS
            ),
            "far-apart": sample(given([[0.0, -200.0], [90.0, -90.0]]), given_indices([1, 1])).only(*FLOATS),
            "huge-and-equal": _shift_free(given_indices([0, 1])),
            "past-the-end": sample("2n", given_indices([0, 5])).raising("IndexError"),
            "negative-target": sample("2n", given_indices([0, -1])).raising("IndexError"),
            "all-options": sample("bmn", _some_ignored(0), ignore_index=0, reduction="sum").crossed(),
            "smoothed": sample("bmn", TARGETS, label_smoothing=0.1),
            "smoothed-far-apart": sample(
                given([[0.0, -200.0], [90.0, -90.0]]), given_indices([0, 1]), label_smoothing=0.1
            ).only(*FLOATS),
            "smoothed-all-ignored": sample("mn", indices("m", constant(-100)), label_smoothing=0.1).having(
                convention="the mean of no rows"
            ),
            "smoothed-all-options": sample(
                "bmn", _some_ignored(0), ignore_index=0, reduction="none", label_smoothing=0.25
            ).crossed(),
        },
        ("mean",),
        dtypes=FLOATS,
        slope_cancellation=_row_weight,
        cancellation=_loss_terms,
        convention=_mean_of_no_rows,
        independent=ROWS,
        nonempty="n",
    ),
]
