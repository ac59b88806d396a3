"""Under `+reproducible`, ops that read one tensor many times have one order for its gradients."""

import numpy as np
import pytest
from mode_helpers import FRAMEWORKS, normal

import xbackend as xb

SHARES = [0.1, 0.2, 0.3, 0.45, 0.6, 0.7, 0.9]


def many_reads(b, x):
    return b.concat([b.tanh(x), b.multiply(x, 0.3), b.exp(x), b.softmax(x), b.silu(x)])


def reads_at_two_depths(b, x):
    first, weight = b.tanh(x), b.asarray(normal(16, 16, seed=1), b.dtype(x))
    wrapped = b.concat([x, b.take(x, b.asarray([0]), axis=0)])
    of_x = [b.linear(x, weight), b.roll(x, 1, axis=-1), b.multiply(x, x), b.softmax(x)]
    of_first = [b.silu(first), b.add(first, x), b.multiply(first, 3.0)]
    return b.concat([*of_x, *of_first, b.diff(wrapped, axis=0)], axis=-1)


def several_checkpoints(b, x):
    return b.concat([b.checkpoint(op)(x) for op in (b.tanh, b.exp, b.softmax, b.silu, b.sin)])


CALLS = {
    "inside a checkpoint": (lambda b, x: b.checkpoint(lambda x: many_reads(b, x))(x), normal(8, 8)),
    "by several checkpoints": (several_checkpoints, normal(8, 8)),
    "inside vmap": (lambda b, x: b.vmap(lambda x: many_reads(b, x))(x), normal(3, 8)),
    "beside vmap": (
        lambda b, x: b.concat([b.vmap(op)(x) for op in (b.tanh, b.exp, b.sin, b.cos)]),
        normal(3, 8),
    ),
    "attention with a softcap, whose blocks all see every key": (
        lambda b, x: b.attention(*b.unstack(x), softcap=2.0),
        normal(3, 1, 1, 600, 4),
    ),
    "matrix_exp": (lambda b, x: b.matrix_exp(x), normal(3, 4, 4)),
    "complex matrix_exp": (lambda b, x: b.matrix_exp(x), normal(3, 4, 4) + 1j * normal(3, 4, 4, seed=1)),
    "quantile": (lambda b, x: b.quantile(x, SHARES, axis=1), normal(64, 3)),
    "attention with a window and a softcap": (
        lambda b, x: b.attention(*b.unstack(x), causal=True, window=6, softcap=2.0),
        normal(3, 1, 2, 16, 8),
    ),
    "attention with a softcap, in several blocks": (
        lambda b, x: b.attention(*b.unstack(x), causal=True, softcap=2.0),
        normal(3, 1, 1, 600, 4),
    ),
}


def assert_one_gradient_on_every_framework(fn, x, dtype=None, **bounds):
    def gradient(name):
        b = xb.get_backend(name)
        found = b.backward(lambda x: b.sum(b.sin(b.real(fn(b, x)))), b.asarray(x, dtype))[1]
        return b.to_numpy(found).astype(complex)

    found = [gradient(f"{name}+reproducible") for name in FRAMEWORKS]
    assert len({one.tobytes() for one in found}) == 1
    np.testing.assert_allclose(found[0], gradient("torch-cpu"), **bounds)


@pytest.mark.parametrize("call", CALLS)
def test_the_gradient_has_the_same_bits_on_every_framework(call):
    assert_one_gradient_on_every_framework(*CALLS[call], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-4), ("bfloat16", 0.5)])
def test_so_has_that_of_a_tensor_with_readers_at_two_depths(dtype, atol):
    assert_one_gradient_on_every_framework(reads_at_two_depths, normal(9, 16), dtype, atol=atol)
