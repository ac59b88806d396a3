"""Gradient clipping, and optimizers: several steps against torch.optim's arithmetic, in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import COMPLEX, FLOATS, HALVES, INEXACT, Array
from .._model.fills import Fill, normal, positive, scaled
from .._model.inputs import Input, given
from .._model.op import Op, Sample, sample


def _clip_grad_norm(grads: list[Array], max_norm: float) -> Any:
    norm = np.sqrt(sum(np.sum(abs(grad) ** 2) for grad in grads))
    return [grad * min(max_norm / (norm + 1e-6), 1) for grad in grads], norm


def _call_clip_grad_norm(b: xb.Backend, grads: list[Any], max_norm: float) -> Any:
    """The contract leaves the norm's dtype open."""
    clipped, norm = b.clip_grad_norm(grads, max_norm)
    return clipped, b.astype(norm, b.dtype(b.abs(grads[0])))


GRADS = [Input("bmn"), Input("k")]
Steps = tuple[Array, dict[str, Array]]


def _sgd(
    p: Array,
    grads: Sequence[Array],
    lr: Any,
    momentum: Any = 0,
    nesterov: bool = False,
    weight_decay: Any = 0,
) -> Steps:
    buffer = np.zeros_like(p)
    for g in grads:
        g = g + weight_decay * p if weight_decay else g
        buffer = momentum * buffer + g
        p = p - lr * (g + momentum * buffer if nesterov else buffer)
    return p, {"momentum_buffer": buffer}


def adam(
    p: Array,
    grads: Sequence[Array],
    lr: Any,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    decay: Any = 0,
) -> Steps:
    if p.dtype.kind == "c":
        real, imaginary = (
            adam(part(p), [part(g) for g in grads], lr, betas, eps, weight_decay, decay)[0]
            for part in (np.real, np.imag)
        )
        return real + 1j * imaginary, {}
    mean, square = np.zeros_like(p), np.zeros_like(p)
    for step, g in enumerate(grads, 1):
        g = g + weight_decay * p if weight_decay else g
        mean, square = betas[0] * mean + (1 - betas[0]) * g, betas[1] * square + (1 - betas[1]) * g * g
        p = p * (1 - lr * decay) - lr * mean / (1 - betas[0] ** step) / (
            np.sqrt(square / (1 - betas[1] ** step)) + eps
        )
    return p, {"exp_avg": mean, "exp_avg_sq": square}


def _adamw(p: Array, grads: Sequence[Array], weight_decay: Any = 0.01, **options: Any) -> Steps:
    return adam(p, grads, decay=weight_decay, **options)


def _muon(
    p: Array,
    grads: Sequence[Array],
    lr: Any,
    momentum: Any = 0.95,
    nesterov: bool = True,
    weight_decay: Any = 0.1,
    ns_steps: int = 5,
) -> Steps:
    buffer = np.zeros_like(p)
    for g in grads:
        buffer = momentum * buffer + (1 - momentum) * g
        update = (1 - momentum) * g + momentum * buffer if nesterov else buffer
        # Newton-Schulz steps apply one odd polynomial to the singular values.
        u, s, vh = np.linalg.svd(update / max(float(np.linalg.norm(update)), 1e-7), full_matrices=False)
        for _ in range(ns_steps):
            s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
        p = p * (1 - lr * weight_decay) - lr * np.sqrt(max(1, p.shape[0] / p.shape[1])) * (u * s) @ vh
    return p, {"momentum_buffer": buffer}


_RULES: dict[str, Any] = {"SGD": _sgd, "Adam": adam, "AdamW": _adamw, "Muon": _muon}


def _reference(
    kind: str,
    p: Array,
    grads: Sequence[Array],
    slots: Sequence[str] = (),
    donate: bool = False,
    **options: Any,
) -> Any:
    p, state = _RULES[kind](p, grads, **options)
    return [p, *[state[slot] for slot in slots]]


def _call(
    b: xb.Backend,
    kind: str,
    p: Any,
    grads: Sequence[Any],
    slots: Sequence[str] = (),
    donate: bool = False,
    **options: Any,
) -> Any:
    params = {"w": b.concat([p]) if donate else p}
    state: Any = None
    for g in grads:
        params, state = b.optimizer_step(getattr(xb, kind)(**options), params, {"w": g}, state, donate=donate)
    return [params["w"], *[state[slot]["w"] for slot in slots]]


def _path_length(
    kind: str, p: Array, grads: Sequence[Array], lr: Any, slots: Sequence[str] = (), **_: Any
) -> Any:
    """A parameter is rounded at every step, wherever it ends."""
    return 0 if slots else (abs(p) + lr * len(grads)) / 2


def _terms(kind: str, *_: Any, **__: Any) -> float:
    """1 − 0.999ᵗ loses ten bits in float32; Muon's five steps can each triple an error."""
    return 8 if kind == "SGD" else 4000


def steps(kind: str, shape: Any = "mn", count: int = 3, fill: Fill = normal, **options: Any) -> Sample:
    return Sample(kind, Input(shape), [Input(shape, fill) for _ in range(count)], **options)


def hyperparameter(value: float) -> Input:
    return Input((), value, "float32", auxiliary=True)


def _muon_steps(shape: str, **options: Any) -> Sample:
    convention = "the framework's Muon has another formula or iterates in bfloat16"
    return (
        steps("Muon", shape, 2, lr=0.25, **options).only("float32", "bfloat16").having(convention=convention)
    )


def _with_slots(kind: str, *slots: str, **options: Any) -> Sample:
    return steps(kind, slots=slots, lr=0.125, **options).only("float32")


OPS = [
    Op(
        "clip_grad_norm",
        _clip_grad_norm,
        {
            "clipped": sample(GRADS, 2.0),
            "within": sample(GRADS, 100.0),
            "zeros": sample([given([0.0, 0.0])], 1.0),
            "squares-overflow": sample([Input("bmn", scaled(positive, 1000))], 1.0).only(*HALVES),
        },
        call=_call_clip_grad_norm,
        dtypes=INEXACT,
        differentiable=False,
        terms=lambda grads, _: 64 + sum(grad.size for grad in grads),
    ),
    # Learning rates are large, so that a step is many units in the last place of a bfloat16 parameter.
    Op(
        "optimizer_step",
        _reference,
        {
            "adamw": steps("AdamW", "bmn", lr=0.25).only(*FLOATS),
            "adamw-options": steps("AdamW", lr=0.25, betas=(0.5, 0.75), eps=0.125, weight_decay=0.5).only(
                *FLOATS
            ),
            "adamw-many-steps": steps("AdamW", count=20, lr=0.05).only("float32"),
            "adamw-zero-lr": steps("AdamW", lr=0.0).only("float32"),
            "adamw-donated": steps("AdamW", lr=0.25, donate=True).only("float32", "bfloat16"),
            "adamw-0-d": steps("AdamW", "", lr=0.25).only("float32"),
            "adamw-state": _with_slots("AdamW", "exp_avg", "exp_avg_sq"),
            "adam": steps("Adam", lr=0.25).only(*INEXACT),
            "adam-options": steps("Adam", lr=0.25, betas=(0.5, 0.75), eps=0.125, weight_decay=0.5).only(
                *FLOATS
            ),
            "adam-near-eps": steps("Adam", fill=scaled(normal, 1e-8), lr=0.25).only("float32", "bfloat16"),
            "adam-large-gradients": steps("Adam", fill=scaled(normal, 1e4), lr=0.25).only(
                "float16", "float32"
            ),
            "sgd": steps("SGD", lr=0.25).only(*INEXACT),
            "sgd-momentum": steps("SGD", lr=0.25, momentum=0.9).only(*FLOATS, COMPLEX[0]),
            "sgd-nesterov": steps("SGD", lr=0.25, momentum=0.5, nesterov=True, weight_decay=0.25).only(
                *FLOATS
            ),
            "sgd-tensor-lr": steps("SGD", lr=hyperparameter(0.3), momentum=hyperparameter(0.5)).only(
                "float32", "bfloat16"
            ),
            "sgd-donated": steps("SGD", lr=0.25, momentum=0.9, donate=True).only("float32"),
            "sgd-state": _with_slots("SGD", "momentum_buffer", momentum=0.9),
            "muon-wide": _muon_steps("mn"),
            "muon-tall": _muon_steps("pm"),
            "muon-options": _muon_steps("pk", momentum=0.5, nesterov=False, weight_decay=0.5, ns_steps=3),
            "negative-lr": steps("SGD", lr=-1.0).raising("ValueError"),
        },
        call=_call,
        dtypes=INEXACT,
        differentiable=False,
        cancellation=_path_length,
        terms=_terms,
    ),
]
