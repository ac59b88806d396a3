"""Right answers pass, whatever the seed and whichever sound formula, signs or subgradient gave them."""

import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend_suites import cases
from xbackend_suites._checks.judge import evaluate
from xbackend_suites._model.call import Call
from xbackend_suites._model.inputs import Input

good = xb.get_backend("torch-cpu")
SEEDS = range(1, 11)


def wide(x):
    """16-bit floats accumulate in float32."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def softmax(x, axis=-1):
    powers = (x - x.amax(axis, keepdim=True)).exp()
    return (powers / wide(powers).sum(axis, keepdim=True)).to(x.dtype)


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    centred = wide(x) - wide(x).mean(-1, keepdim=True)
    y = (centred / (centred.square().mean(-1, keepdim=True) + eps).sqrt()).to(x.dtype)
    return y * weight + bias


def bmm(a, b):
    """Sums in order, which is the least accurate way."""
    total = 0
    for k in range(a.shape[-1]):
        total = total + wide(a[..., k, None]) * wide(b[..., None, k, :])
    return total.to(a.dtype)


def qr(x):
    q, r = result = good.qr(x)
    phases = torch.arange(q.shape[-1]) % 2 * -2 + 1
    phases = phases * 1j if x.is_complex() else phases
    return type(result)(q * phases, r / phases[:, None])


def eigh(x):
    values, vectors = result = good.eigh(x)
    return type(result)(values, vectors * (1j if x.is_complex() else -1))


def first_of_ties(x, axis=None):
    return x.flatten().max(0).values if axis is None else x.max(axis).values


TEXTBOOK = {
    "softmax": (softmax, ("last-axis", "wide-gaps", "large-mean", "long-n", "jvp")),
    "layer_norm": (layer_norm, ("weight-and-bias", "large-mean", "n=1")),
    "silu": (lambda x: x * torch.sigmoid(x), ("plain", "large", "tiny")),
    "bmm": (bmm, ("plain", "off-tile")),
    "qr": (qr, ("tall", "wide")),
    "eigh": (eigh, ("plain", "clustered")),
    "max": (first_of_ties, ("kink", "kink-of-all")),
    "relu": (lambda x: (x + x.abs()) / 2, ("kink", "kink-jvp")),
}


def alarms(backend, chosen, seed):
    outcomes = {case.id: evaluate(backend, case, seed) for case in chosen}
    return {name: one.message for name, one in outcomes.items() if one.status in ("fail", "error")}


@pytest.mark.parametrize("op", TEXTBOOK)
def test_a_textbook_kernel_passes_under_ten_seeds(op):
    kernel, names = TEXTBOOK[op]
    backend = good.with_ops(name="textbook", **{op: kernel})
    dtypes = ("float32", "bfloat16", "complex64")
    chosen = [case for case in cases(op, dtypes, profile="full") if case.name in names]
    assert {case.name for case in chosen} == set(names)
    for seed in SEEDS:
        assert alarms(backend, chosen, seed) == {}


@pytest.mark.parametrize("scale", [0.5, -0.5])
def test_what_is_left_of_attentions_cancelling_gradient_passes_at_either_sign_of_the_scale(scale):
    values = np.array([[[[29.0, -29, 37, 45, -81, 33, 80, -35]]]])
    call = Call(
        "attention", [Input((1, 5, 1, 8)), Input((1, 1, 1, 8)), values], {"scale": scale}, check="gradient"
    )
    for seed in SEEDS:
        assert alarms(good, [call], seed) == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sample_of_all_cases_passes_on_torch(seed):
    sampled = [case for case in cases(profile="full")[seed::97] if not case.requires]
    assert alarms(good, sampled, seed) == {}


def test_a_single_tangent_that_cancels_by_chance_passes():
    chosen = [case for case in cases("mean", "float32", profile="full") if case.name == "all-axes-jvp"]
    assert chosen and alarms(good, chosen, 5) == {}


@pytest.mark.parametrize("seed", [3, 5, 8])
def test_a_sparse_gradient_that_the_first_sample_misses_passes(seed):
    chosen = [case for case in cases("conv3d", "bfloat16", profile="full") if case.name == "long-b"]
    assert chosen and alarms(good, chosen, seed) == {}
