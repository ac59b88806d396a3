"""The forms that adapters take for a model's sizes give what the general ones do."""

import numpy as np
import pytest

import xbackend as xb

ROWS = {
    "distinct": lambda rng, shape: rng.standard_normal(shape),
    "a few equals": lambda rng, shape: rng.integers(0, 150, shape),
    "more equals than candidates": lambda rng, shape: rng.integers(0, 3, shape),
    "masked": lambda rng, shape: np.where(rng.random(shape) < 0.99, -np.inf, rng.random(shape)),
    "zeros of both signs": lambda rng, shape: rng.choice([0.0, -0.0, -1.0], shape, p=[0.01, 0.01, 0.98]),
    "with NaN": lambda rng, shape: np.where(rng.random(shape) < 0.01, np.nan, rng.random(shape)),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", ROWS)
def test_top_k_of_long_rows_keeps_the_order_of_equals(b, kind, axis, dtype):
    x = b.astype(b.asarray(ROWS[kind](np.random.default_rng(0), (3, 400)).astype(np.float32)), dtype)
    x = x if axis else b.matrix_transpose(x)
    held = b.to_numpy(x).astype(np.float64)
    expected = np.argsort(np.where(np.isnan(held), -np.inf, -held), axis, kind="stable").take(range(5), axis)
    values, indices = b.top_k(x, 5, axis)
    np.testing.assert_array_equal(b.to_numpy(indices), expected)
    np.testing.assert_array_equal(b.to_numpy(values).astype(float), np.take_along_axis(held, expected, axis))

    _, gradient = b.backward(lambda x: b.sum(b.top_k(x, 5, axis).values), x)
    chosen = np.zeros(held.shape)
    np.put_along_axis(chosen, expected, 1, axis)
    np.testing.assert_array_equal(b.to_numpy(gradient).astype(float), chosen)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64"])
def test_paddle_writes_into_a_donated_cache(dtype):
    b = xb.get_backend("paddle-cpu")
    both = b.astype(b.reshape(b.arange(24), (2, 2, 6)), dtype)
    cache, expected = b.unstack(both)[1], np.arange(24.0).reshape(2, 2, 6)
    written = b.slice_update(cache, cache[:, :3], 1, -1, donate=True)
    expected[1, :, 1:4] = expected[1, :, :3].copy()
    assert written.data_ptr() == cache.data_ptr()
    np.testing.assert_array_equal(b.to_numpy(both).astype(float), expected)


def test_a_donation_spares_what_it_does_not_own(b):
    row, ones = b.zeros((1, 4)), b.ones((2, 1))
    assert b.to_numpy(b.slice_update(b.broadcast_to(row, (2, 4)), ones, 1, 1, donate=True)).sum() == 2
    cache = b.zeros((2, 4))
    constant = b.stop_gradient(cache)
    assert b.to_numpy(b.slice_update(cache, ones, 1, 1, donate=True)).sum() == 2
    assert not b.to_numpy(row).any() and not b.to_numpy(constant).any()


def test_rope_at_one_place_after_another(b):
    x = b.normal((2, 3, 8), seed=0)
    for offset in (0, 1, 0, 7, 1):
        by_row = b.rope(x, offset=b.asarray([offset] * 2))
        np.testing.assert_allclose(b.to_numpy(b.rope(x, offset=offset)), b.to_numpy(by_row), atol=1e-6)


def test_paddles_rms_norm_of_a_wide_row_of_like_terms_does_not_drift():
    b = xb.get_backend("paddle-cpu")
    x = b.asarray(np.repeat(np.linspace(0.1, 3, 50, dtype=np.float32)[:, None], 8192, 1))
    np.testing.assert_allclose(b.to_numpy(b.rms_norm(x, eps=1e-20)), 1, rtol=64 * 2.0**-23)
