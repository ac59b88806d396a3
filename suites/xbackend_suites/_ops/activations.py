"""The rectifiers' relatives, and the binary loss."""

from typing import Any

import numpy as np
from scipy import special

from .._checks.differences import rms
from .._model.dtypes import FLOATS, Array
from .._model.fills import among, between, nonzero, normal, positive, scaled
from .._model.inputs import Input, given
from .._model.op import Op, Sample, sample
from .nn import ACTIVATION
from .shared.common import NAN, ROWS
from .shared.elementwise import floating, kink


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)


def _elu_slope(x: Array, alpha: float = 1) -> Array:
    return np.where(x == 0, NAN, np.where(x > 0, 1, alpha * np.exp(x)))


def _binary_loss(
    logits: Array, targets: Array, weight: Any = None, reduction: str = "mean", pos_weight: Any = None
) -> Array:
    hits = (1 if pos_weight is None else pos_weight) * targets * np.logaddexp(-logits, 0)
    losses = (hits + (1 - targets) * np.logaddexp(logits, 0)) * (1 if weight is None else weight)
    return losses if reduction == "none" else losses.sum() / (losses.size if reduction == "mean" else 1)


def _loss_terms(
    logits: Array, targets: Array, weight: Any = None, reduction: str = "mean", pos_weight: Any = None
) -> Any:
    """It is often computed as (1 − t) × x − log σ(x)."""
    sizes = (1 + abs(logits)) * (1 + abs(targets))
    for factor in (weight, pos_weight):
        sizes = sizes if factor is None else sizes * (1 + abs(factor))
    return (
        sizes / 2 if reduction == "none" else rms(sizes) * (sizes.size**0.5 if reduction == "sum" else 1) / 2
    )


def _is_open(logits: Array, targets: Array, reduction: str) -> Any:
    """The contract is for finite logits and targets."""
    is_open = np.isinf(logits) | np.isinf(targets)
    return is_open if reduction == "none" else is_open.any()


def _with_options(**options: Any) -> dict[str, Sample]:
    return {"all-options": sample(Input("bmn", nonzero), **options).crossed()}


FAR = {"far": sample(given([-80, -30, -12, 12, 19, 30, 200.0])).only(*FLOATS)}
TARGETS = Input("bmn", between(0, 1))
WEIGHT, POSITIVE_WEIGHT = (Input(shape, positive, frozen=True) for shape in ("m1", "n"))

OPS = [
    floating(
        "softplus",
        _softplus,
        lambda x, beta=1, threshold=20: np.where(x * beta > threshold, 1, special.expit(x * beta)),
        more={**FAR, **_with_options(beta=2.0, threshold=3.0 + 2.0**-12)},
        kinked=True,
        **ACTIVATION,
    ),
    floating(
        "log_sigmoid", lambda x: -np.logaddexp(-x, 0), lambda x: special.expit(-x), more=FAR, **ACTIVATION
    ),
    floating(
        "elu",
        lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)),
        _elu_slope,
        (nonzero,),
        {**FAR, **_with_options(alpha=0.3)},
        slope_cancellation=lambda x, alpha=1: alpha,
        kinked=True,
        **ACTIVATION,
    ),
    floating(
        "leaky_relu",
        lambda x, negative_slope=0.01: np.where(x > 0, x, x * negative_slope),
        lambda x, negative_slope=0.01: np.where(x == 0, NAN, np.where(x > 0, 1, negative_slope)),
        (nonzero,),
        {
            **kink([0.0, -0.0, 1.5]),
            "steep": sample(Input("bmn", nonzero), negative_slope=3.0).only(*FLOATS),
            **_with_options(negative_slope=0.2),
        },
        kinked=True,
        **ACTIVATION,
    ),
    Op(
        "binary_cross_entropy_with_logits",
        _binary_loss,
        {
            "each": sample("bmn", TARGETS, reduction="none"),
            "mean": sample("bmn", TARGETS),
            "sum": sample("bmn", TARGETS, reduction="sum"),
            "sure": sample(Input("bmn", scaled(normal, 60)), Input("bmn", among(0, 1), frozen=True)).only(
                *FLOATS
            ),
            "at-zero": sample(given([0.0, 0.0, 0.0]), given([0.0, 1.0, 0.25])).only(*FLOATS),
            "weight": sample("bmn", TARGETS, WEIGHT),
            "learnt-weights": sample("bmn", TARGETS, Input("n", positive), pos_weight=Input("n", positive)),
            "bad-shapes": sample("mn", "n").raising("ValueError").having(convention="the targets broadcast"),
            "all-options": sample(
                "bmn", TARGETS, WEIGHT, reduction="sum", pos_weight=POSITIVE_WEIGHT
            ).crossed(),
        },
        ("mean",),
        dtypes=FLOATS,
        cancellation=_loss_terms,
        slope_cancellation=lambda logits, *_, reduction="mean", **__: (
            1 / max(logits.size, 1) ** (reduction == "mean")
        ),
        unspecified=lambda logits, *rest, reduction="mean", **_: _is_open(logits, rest[0], reduction),
        independent=ROWS,
    ),
]
