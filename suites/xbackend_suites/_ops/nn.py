"""Softmax, norms, linear layers, convolution and cross-entropy."""

from typing import Any

import numpy as np

from .._checks.differences import rms
from .._model.dtypes import FLOATS, NUMBERS, Array
from .._model.fills import constant, ids, normal, scaled
from .._model.inputs import Input, given, given_indices, indices
from .._model.op import Function, Op, Sample, sample
from .products import last_length

INF = np.inf
ROWS = {"b": 0, "m": 1}
REAL = ("float32", "float16", "bfloat16")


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


def _uncentred(x: Array, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    """layer_norm is often computed as gain × x − gain × mean."""
    return abs(x) * _gain(x - np.mean(x, -1, keepdims=True), weight, eps)


def _uncentred_slope(
    x: Array, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> tuple[Array, Array]:
    size = 1 + _uncentred(x, eps=eps)
    return size * _gain(x - np.mean(x, -1, keepdims=True), weight, eps) / 4, size / 4


def _loss_terms(logits: Array, targets: Array, reduction: str = "mean", **_: Any) -> Any:
    peaks = _peak(logits)[..., 0]
    return peaks if reduction == "none" else rms(peaks)


def _row_weight(logits: Array, targets: Array, reduction: str = "mean", **_: Any) -> float:
    """The 1 in softmax − 1."""
    return 1 / max(targets.size, 1) if reduction == "mean" else 1


def cross_entropy(logits: Array, targets: Array, ignore_index: int = -100, reduction: str = "mean") -> Array:
    kept = targets != ignore_index
    chosen = np.take_along_axis(log_softmax(logits), np.where(kept, targets, 0)[..., None], -1)[..., 0]
    losses = np.where(kept, -chosen, 0)
    return (
        losses if reduction == "none" else losses.sum() / (max(kept.sum(), 1) if reduction == "mean" else 1)
    )


def conv2d(
    x: Array,
    weight: Array,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    stride, padding, dilation = (np.broadcast_to(option, 2) for option in (stride, padding, dilation))
    padded = np.zeros((*x.shape[:2], *(x.shape[2:] + 2 * padding)), x.dtype)
    padded[..., padding[0] : padding[0] + x.shape[2], padding[1] : padding[1] + x.shape[3]] = x
    span = (np.array(weight.shape[2:]) - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(span), (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    result = np.concatenate(
        [np.tensordot(part, kernel, ((1, 4, 5), (1, 2, 3))) for part, kernel in pairs], -1
    )
    return np.moveaxis(result + (0 if bias is None else bias), -1, 1)


def _some_ignored(value: int) -> Input:
    return indices(
        "bm", lambda draw: np.where(np.arange(draw.size).reshape(draw.shape) % 3 == 1, value, ids("n")(draw))
    )


def _shift_free(name: str, reference: Function, *rest: Input) -> Sample:
    """Equal logits are equally likely at any size, however ill-conditioned that is."""
    logits = given([[2.0**30] * 3, [-(2.0**30)] * 3])
    strict = Op(name, reference, scale="relative")
    return sample(logits, *rest).only("float32", "bfloat16").value_only().having(declaration=strict)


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
            "huge-and-equal": _shift_free("log_softmax", log_softmax),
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
        },
        promotes=True,
        terms=last_length,
        nonempty="n",
        cancellation=_uncentred,
        slope_cancellation=_uncentred_slope,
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
            "huge-and-equal": _shift_free("cross_entropy", cross_entropy, given_indices([0, 1])),
            "past-the-end": sample("2n", given_indices([0, 5])).raising("IndexError"),
            "negative-target": sample("2n", given_indices([0, -1])).raising("IndexError"),
        },
        ("mean",),
        dtypes=FLOATS,
        slope_cancellation=_row_weight,
        cancellation=_loss_terms,
        independent=ROWS,
        nonempty="n",
        without=("special-values",),
    ),
    Op(
        "conv2d",
        conv2d,
        {
            "plain": sample("bkpn", "mk32", "m", padding=1),
            "no-bias": sample("b2pn", "m223"),
            "stride": sample("b277", "m233", stride=2),
            "stride-past-the-edge": sample("b286", "m232", stride=3, padding=1),
            "wide-padding": sample("1233", "2222", padding=3),
            "dilation": sample("b277", "m232", dilation=2),
            "pairs": sample("b277", "m232", "m", stride=(2, 1), padding=(0, 2), dilation=(1, 2)),
            "groups": sample("b4nn", "6233", "6", groups=2, padding=1),
            "depthwise": sample("b3nn", "6133", groups=3, stride=2, dilation=2, padding=2),
            "pointwise": sample("bkmn", "pk11"),
            "many-channels": sample(Input((1, 33, 9, 9)), Input((17, 33, 3, 3)), padding=1).only(*REAL),
            "bad-channels": sample("b3nn", "m433").raising("ValueError"),
            "kernel-too-large": sample("1122", "1133").raising("ValueError"),
        },
        dtypes=FLOATS,
        promotes=True,
        terms=lambda x, weight, *_, **__: weight[0].size,
        independent={"b": 0},
        nonempty="kpnm",
        any_rank=False,
        longest=4100,
    ),
]
