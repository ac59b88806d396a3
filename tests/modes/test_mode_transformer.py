"""The promises, on a whole model."""

import numpy as np
import pytest
from mode_helpers import FRAMEWORKS, bits, logits, normal, on, tokens, trained, weights

import xbackend as xb


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_logits_are_the_same_alone_and_in_a_batch(m, dtype):
    p, ids = on(m, weights(), dtype), tokens(5, 9)
    together = m.to_numpy(logits(m, p, m.asarray(ids)))
    assert bits(m, logits(m, p, m.asarray(ids[3:4]))) == bits(m, together[3:4])


def test_the_ordinary_backend_fails_that():
    b = xb.get_backend("torch-cpu")
    p, ids = on(b, weights()), tokens(40, 1)
    together = b.to_numpy(logits(b, p, b.asarray(ids)))
    assert bits(b, logits(b, p, b.asarray(ids[3:4]))) != bits(b, together[3:4])


def test_decoding_equals_prefill(m):
    p, ids, cache = on(m, weights()), tokens(2, 19), {}
    steps = [
        logits(m, p, m.asarray(ids[:, start:stop]), cache) for start, stop in ((0, 1), (1, 17), (17, 18))
    ]
    prefill = m.to_numpy(logits(m, p, m.asarray(ids)))
    assert bits(m, m.concat(steps, axis=1)) == bits(m, prefill[:, :18])


@pytest.mark.parametrize("later", [1e30, np.inf, np.nan])
def test_attention_ignores_whatever_comes_later(m, later):
    # Past the chunks in which the products take their terms.
    q, k, v = (normal(1, 1, length, 8, seed=seed) for seed, length in enumerate((700, 1100, 1100)))
    k[:, :, 402:], v[:, :, 402:] = later, later
    prefill = m.to_numpy(m.attention(*map(m.asarray, (q, k, v)), causal=True))
    decoded = m.attention(*map(m.asarray, (q[:, :, 1:2], k[:, :, :402], v[:, :, :402])))
    assert np.isfinite(prefill[:, :, 1]).all()
    assert bits(m, decoded) == bits(m, prefill[:, :, 1:2])


def test_attention_passes_on_the_infinities_that_it_sees(m):
    v = np.array([[1, 1, 1, 1], [np.inf, -np.inf, np.nan, np.inf], [1, 1, 1, -np.inf]], np.float32)
    q = m.zeros((1, 1, 3, 2))
    got = m.to_numpy(m.attention(q, q, m.asarray(v[None, None]), causal=True))[0, 0]
    np.testing.assert_array_equal(got, [v[0], v[1], [np.inf, -np.inf, np.nan, np.nan]])


def test_input_gradients_are_the_same_alone_and_in_a_batch(m):
    weight, gain = m.asarray(normal(33, 70, seed=1)), m.asarray(normal(33, seed=2))

    def layer(x):
        h = m.gelu(m.layer_norm(m.linear(x, weight), gain))
        return m.divide(m.softmax(h), m.logsumexp(h, axis=-1, keepdims=True))

    def gradient(rows):
        return m.to_numpy(m.vjp(layer, (m.asarray(x[rows]),), m.asarray(cotangent[rows]))[1][0])

    x, cotangent = normal(21, 70, seed=3), normal(21, 33, seed=4)
    assert bits(m, gradient(slice(19, 20))) == bits(m, gradient(slice(None))[19:20])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_reproducible_logits_have_the_same_bits_on_every_framework(dtype):
    backends = [xb.get_backend(f"{name}+reproducible") for name in FRAMEWORKS]
    assert len({bits(b, logits(b, on(b, weights(), dtype), b.asarray(tokens(3, 11)))) for b in backends}) == 1


def test_logits_are_close_to_float64(m):
    exact, ids = xb.get_backend("torch-cpu"), tokens(3, 11)
    expected = exact.to_numpy(logits(exact, on(exact, weights(), "float64"), exact.asarray(ids)))
    got = m.to_numpy(logits(m, on(m, weights()), m.asarray(ids)))
    assert abs(got - expected).max() < 1e-5


def test_reproducible_training_has_the_same_bits_on_every_framework():
    backends = [xb.get_backend(f"{name}+reproducible") for name in FRAMEWORKS]
    runs = {tuple(bits(b, x) for x in trained(b, xb.AdamW(lr=1e-2), 2).values()) for b in backends}
    assert len(runs) == 1
    assert runs.pop()[0] != bits(backends[0], weights()["q0"])
