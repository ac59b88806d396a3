"""The forms that adapters take for a model's sizes give what the general ones do."""

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend._ops import random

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


@pytest.mark.parametrize("transposed", [False, True])
def test_paddles_roots_of_many_numbers_have_the_bits_of_a_few(transposed):
    b = xb.get_backend("paddle-cpu")
    values = np.random.default_rng(0).integers(0, 2**32, (256, 256), np.uint32).view(np.float32)
    values[0, :6] = np.inf, -np.inf, 0.0, -0.0, 1e-42, np.nan
    x = b.matrix_transpose(b.asarray(values.T.copy())) if transposed else b.asarray(values)
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(values.astype(np.float64)).astype(np.float32)
    for rows in (256, 2):
        roots = b.to_numpy(b.sqrt(x[:rows]))
        np.testing.assert_array_equal(roots, expected[:rows])
        assert np.signbit(roots[0, 2:4]).tolist() == [False, True]
    _, gradient = b.backward(lambda x: b.sum(b.sqrt(x)), b.full((256, 256), 4.0))
    assert (b.to_numpy(gradient) == 0.25).all()


def test_rope_in_inference_mode_leaves_nothing_behind_that_spoils_a_gradient():
    b = xb.get_backend("torch-cpu")
    x = b.normal((3, 8), seed=0)
    with torch.inference_mode():
        b.rope(x, offset=11)
    _, gradient = b.backward(lambda x: b.sum(b.square(b.rope(x, offset=11))), x)
    np.testing.assert_allclose(gradient, 2 * x, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_sign_of_every_size(b, dtype):
    limits = ml_dtypes.finfo(dtype)
    sizes = np.array([limits.smallest_subnormal, limits.tiny, 0.5, limits.max, np.inf, 0, np.nan], dtype)
    signs = b.to_numpy(b.sign(b.asarray(np.tile([sizes, -sizes], 20)))).astype(float)
    np.testing.assert_array_equal(signs, np.tile(np.outer([1, -1], [1, 1, 1, 1, 1, 0, np.nan]), 20))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_adding_to_a_few_rows_of_a_large_table_rounds_once(b, dtype, axis):
    ids, expected = np.array([7] * 2050 + [0, 4999, 0]), np.full((5000, 16), 2.0)
    np.add.at(expected, ids, 1)
    table, values = (
        b.moveaxis(b.full((rows, 16), value, dtype=dtype), 0, axis) for rows, value in ((5000, 2), (2053, 1))
    )
    out = b.moveaxis(b.index_add(table, b.asarray(ids), values, axis), axis, 0)
    np.testing.assert_array_equal(b.to_numpy(out).astype(float), expected.astype(dtype).astype(float))
    assert (b.to_numpy(table) == 2).all()

    def added(table, values):
        return b.index_add(table, b.asarray(ids), values, axis)

    cotangent = b.normal(tuple(table.shape), seed=0, dtype=dtype)
    by_table, by_values = map(b.to_numpy, b.vjp(added, (table, values), cotangent)[1])
    assert (by_table == b.to_numpy(cotangent)).all() and (by_values == by_table.take(ids, axis)).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("rows_of", [lambda b, *at: b.embedding(*at), lambda b, *at: b.take(*at, axis=0)])
def test_the_gradient_of_a_large_tied_embedding(b, dtype, rows_of):
    ids, expected = np.array([[7] * 2050 + [0, 4999, 0]]), np.ones((5000, 16))
    expected[[0, 4999, 7]] += [[2], [1], [2050]]

    def loss(table):
        return b.add(*[b.sum(x, dtype="float32") for x in (rows_of(b, table, b.asarray(ids)), table)])

    value, gradient = b.backward(loss, b.ones((5000, 16), dtype=dtype))
    assert b.to_numpy(value) == 7053 * 16
    np.testing.assert_allclose(b.to_numpy(gradient).astype(float), expected, rtol=2.0**-8)


@pytest.mark.parametrize("p", [0.1, 0.5, 1 - 2.0**-40, 1.0])
def test_dropout_on_the_host_keeps_what_a_device_would(b, p):
    shape, seed = (3, random._DRAWS_AT_ONCE - 5), (4, -1)
    bits = b.to_numpy(random._hashed_positions(b, shape, random.hash_keys(random._words(seed))))
    kept = b.to_numpy(b.dropout(b.ones(shape), p, seed=seed)) != 0
    np.testing.assert_array_equal(kept, bits >= round(p * 2**32))


def test_mlx_steps_in_the_memory_that_is_donated():
    b, opt, size = xb.get_backend("mlx-cpu"), xb.AdamW(0.1), 2**14
    params, grads = ([b.normal(size, seed=(kind, at)) for at in range(128)] for kind in (0, 1))
    params, state = b.optimizer_step(opt, params, grads)
    held = mx.get_active_memory()
    mx.reset_peak_memory()
    b.optimizer_step(opt, params, grads, state, donate=True)
    # New parameters and moments beside the old ones would take 384 tensors' memory.
    assert mx.get_peak_memory() - held < 128 * 4 * size


MISTAKES = {
    "a length of 0": (ValueError, lambda b, x: b.reshape(x, (0, 6))),
    "a length that is a float": (TypeError, lambda b, x: b.reshape(x, (2.0, 12))),
    "two free lengths": (ValueError, lambda b, x: b.reshape(x, (-1, -1))),
    "a negative length": (ValueError, lambda b, x: b.reshape(x, (-4, -6))),
    "another size": (ValueError, lambda b, x: b.reshape(x, (5, 5))),
    "a NumPy array": (TypeError, lambda b, x: b.reshape(b.to_numpy(x), (24,))),
    "too few axes": (ValueError, lambda b, x: b.permute_dims(x, (0,))),
    "an axis twice": (ValueError, lambda b, x: b.permute_dims(x, (0, 0))),
    "a weight that is a vector": (ValueError, lambda b, x: b.linear(x, x[0])),
    "a weight of another width": (ValueError, lambda b, x: b.linear(x, x[:, :5])),
    "a bias that would broadcast": (ValueError, lambda b, x: b.linear(x, x, b.ones(1))),
    "a gain that would broadcast": (ValueError, lambda b, x: b.rms_norm(x, b.ones(1))),
    "a negative eps": (ValueError, lambda b, x: b.rms_norm(x, None, -1.0)),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_shortcut_refuses_what_the_contract_does(b, mistake):
    kind, call = MISTAKES[mistake]
    with pytest.raises(kind, match=r"^(reshape|permute_dims|linear|rms_norm)\("):
        call(b, b.ones((4, 6)))


def test_the_norm_of_a_large_matrix_with_extreme_rows(b):
    x = np.random.default_rng(0).standard_normal((3, 100, 100)) * np.array([1e-30, 1, 1e30])[:, None, None]
    x[:, 0] = 0
    found = b.to_numpy(b.matrix_norm(b.asarray(x.astype(np.float32))))
    np.testing.assert_allclose(found, np.linalg.norm(x, axis=(1, 2)), rtol=1e-5)


@pytest.mark.parametrize("bad", [-4, 3])
def test_one_bad_id_among_very_many_is_named(b, bad):
    ids, x = np.tile([0, -1, 2], 10_000), b.arange(3)
    np.testing.assert_array_equal(b.to_numpy(b.take(x, b.asarray(ids))), ids % 3)
    ids[20_000] = bad
    with pytest.raises(IndexError, match=f"one is {bad}"):
        b.take(x, b.asarray(ids))


@pytest.mark.parametrize("other", ["tensor", "view", "number"])
def test_a_large_where_keeps_every_bit(b, other):
    rng = np.random.default_rng(0)
    x1, x2 = rng.integers(-(2**31), 2**31, (2, 200, 200)).astype(np.int32).view(np.float32)
    x1[0, :4], condition = [np.inf, -np.inf, -0.0, np.nan], rng.random(x1.shape) < 0.5
    given = {"tensor": b.asarray(x2), "view": b.matrix_transpose(b.asarray(x2.T.copy())), "number": -0.0}[
        other
    ]
    got = b.to_numpy(b.where(b.asarray(condition), b.asarray(x1), given))
    assert got.tobytes() == np.where(condition, x1, np.float32(-0.0) if other == "number" else x2).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_the_derivatives_of_a_large_where(b, dtype):
    mask = np.random.default_rng(0).random((200, 200)) < 0.5
    condition, x, row = b.asarray(mask), b.full((200, 200), 3, dtype=dtype), b.full((200,), 2, dtype=dtype)

    def chosen(x, row):
        return b.where(condition, b.square(x), row)

    out, (of_x, of_row) = b.vjp(chosen, (x, row), b.ones_like(x))
    _, pushed = b.jvp(chosen, (x, row), (x, row))
    expected = np.where(mask, 9, 2), 6 * mask, (~mask).sum(0), np.where(mask, 18, 2)
    for got, right in zip((out, of_x, of_row, pushed), expected, strict=True):
        np.testing.assert_array_equal(b.to_numpy(got).astype(float), right)


def test_a_large_where_under_mlxs_own_transforms():
    b, mask = xb.get_backend("mlx-cpu"), np.random.default_rng(0).random((200, 200)) < 0.5
    condition, x = mx.array(mask), mx.full((200, 200), 3.0)

    def chosen(x):
        return b.where(condition, x * x, 1.0)

    slope = mx.grad(lambda x: chosen(x).sum())
    np.testing.assert_array_equal(mx.jvp(chosen, [x], [x])[1][0], 18 * mask)
    np.testing.assert_array_equal(mx.compile(slope)(x), 6 * mask)
    np.testing.assert_array_equal(mx.grad(lambda x: slope(x).sum())(x), 2 * mask)
    np.testing.assert_array_equal(mx.vmap(chosen)(mx.stack([x, 2 * x]))[1], np.where(mask, 36, 1))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("key", [np.s_[1:], np.s_[:, 3:-7], np.s_[5:9, ::-2], np.s_[4:4], np.s_[7]])
def test_the_derivatives_of_a_large_slice(b, key, dtype):
    x, inside = b.full((200, 200), 3, dtype=dtype), np.zeros((200, 200))
    inside[key] = 1

    def slope(x):
        return b.backward(lambda x: b.sum(b.multiply(b.getitem(x, key), b.getitem(x, key))), x)[1]

    np.testing.assert_array_equal(b.to_numpy(slope(x)).astype(float), 6 * inside)
    np.testing.assert_array_equal(b.to_numpy(b.vjp(slope, (x,), x)[1][0]).astype(float), 6 * inside)


@pytest.mark.parametrize("length", range(1, 12))
def test_logcumsumexp_of_every_short_length(b, length):
    x = np.random.default_rng(length).standard_normal((2, length, 3), np.float32)
    got = b.to_numpy(b.logcumsumexp(b.asarray(x), 1))
    np.testing.assert_allclose(got, np.logaddexp.accumulate(x, 1), atol=1e-6)


def test_the_gradient_of_a_few_rows_added_to_a_16_bit_table(b):
    table, rows, ids = b.ones((1024, 64), dtype="bfloat16"), b.ones((3, 64), dtype="bfloat16"), [5, 9, 5]
    cotangent = b.astype(b.normal((1024, 64), seed=0), "bfloat16")
    out, gradients = b.vjp(lambda x, values: b.index_add(x, b.asarray(ids), values), (table, rows), cotangent)
    assert b.to_numpy(out)[[5, 9, 0], 0].tolist() == [3, 2, 1]
    np.testing.assert_array_equal(b.to_numpy(gradients[0]), b.to_numpy(cotangent))
    np.testing.assert_array_equal(b.to_numpy(gradients[1]), b.to_numpy(cotangent)[ids])


LARGE_MATRICES = {
    "past float32": np.random.default_rng(0).standard_normal((1, 2, 100, 100)),
    "a stack of one": np.random.default_rng(1).standard_normal((1, 20, 20)),
    "singular": np.diag(np.arange(20.0)),
    "subnormal on the way": np.diag([1.1e-36] * 9 + [-1e36] * 9) * 1.3,
}


@pytest.mark.parametrize("kind", LARGE_MATRICES)
def test_slogdet_of_large_matrices(b, kind):
    x = LARGE_MATRICES[kind].astype(np.float32)
    for got, expected in zip(b.slogdet(b.asarray(x)), np.linalg.slogdet(x.astype(float)), strict=True):
        assert b.shape(got) == x.shape[:-2] and b.dtype(got) == "float32"
        np.testing.assert_allclose(b.to_numpy(got), expected, rtol=1e-5, atol=3e-4)


def with_least_singular_value(value, batch):
    u, _, vh = np.linalg.svd(np.random.default_rng(0).standard_normal((*batch, 20, 20)))
    return (u * [*np.linspace(2, 1, 19), value] @ vh).astype(np.float32)


@pytest.mark.parametrize("batch", [(), (1,), (2, 3)], ids=str)
@pytest.mark.parametrize("least", [1, 1e-5, 0, None])
def test_the_derivatives_of_a_large_determinant(b, least, batch):
    x = with_least_singular_value(least or 0, batch)
    if least is None:
        x[..., 0] = 0

    def slope(b, x):
        return b.vjp(b.det, (x,), b.full(batch, 3.0, dtype=b.dtype(x)))[1][0]

    def derivatives(b, x):
        return [b.to_numpy(each) for each in (slope(b, x), b.vjp(lambda x: slope(b, x), (x,), x)[1][0])]

    u, values, vh = np.linalg.svd(x.astype(float))
    others = np.stack([np.delete(values, at, -1).prod(-1) for at in range(20)], -1)
    first = 3 * np.linalg.det(u @ vh)[..., None, None] * (u * others[..., None, :] @ vh)
    # The cofactors have degree 19, so along x itself they grow 19-fold.
    for got, expected in zip(derivatives(b, b.asarray(x)), (first, 19 * first), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_the_gradient_of_a_few_rows_of_a_16_bit_embedding_rounds_once(b, dtype):
    table, ids = b.astype(b.normal((8192, 8), seed=0), dtype), np.array([[7] * 3000 + [8191, 2]])
    out, (gradient,) = b.vjp(
        lambda table: b.embedding(table, b.asarray(ids)), (table,), b.ones((*ids.shape, 8), dtype=dtype)
    )
    np.testing.assert_array_equal(b.to_numpy(out), b.to_numpy(table)[ids])
    counts = b.asarray(np.bincount(ids[0])[:, None].repeat(8, 1), dtype)
    np.testing.assert_array_equal(b.to_numpy(gradient), b.to_numpy(counts))


@pytest.mark.parametrize("compiled", [False, True])
def test_mlx_floors_a_quotient_as_python_does(compiled):
    b, rng = xb.get_backend("mlx-cpu"), np.random.default_rng(0)
    edges = np.float32([0, -0.0, 1, -1, 0.1, 1e-45, -3e38, np.inf, -np.inf, np.nan])
    divisors = rng.standard_normal(2000, np.float32)
    near_multiples = divisors * rng.integers(-(2**20), 2**20, 2000).astype(np.float32)
    x1, x2 = np.append(edges.repeat(10), near_multiples), np.append(np.tile(edges, 10), divisors)
    got = b.to_numpy(
        (b.compile(b.floor_divide) if compiled else b.floor_divide)(b.asarray(x1), b.asarray(x2))
    )
    with np.errstate(all="ignore"):
        expected = (x1.astype(float) // x2).astype(np.float32)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("asked", range(3))
def test_paddles_batch_norm_where_three_operands_learn_and_one_is_asked(asked, training):
    rng = np.random.default_rng(0)
    *arrays, cotangent = (rng.random(shape, np.float32) for shape in ((2, 3, 4, 4), 3, 3, (2, 3, 4, 4)))

    def gradient(b):
        operands = [b.asarray(array) for array in arrays]
        for x in operands if b.framework == "paddle" else ():
            x.stop_gradient = False

        def layer(given):
            x, *scales = [*operands[:asked], given, *operands[asked + 1 :]]
            return b.batch_norm(x, b.zeros(3), b.ones(3), *scales, training=training).y

        return b.to_numpy(b.vjp(layer, (operands[asked],), b.asarray(cotangent))[1][0])

    got, expected = (gradient(xb.get_backend(name)) for name in ("paddle-cpu", "torch-cpu"))
    np.testing.assert_allclose(got, expected, atol=2e-5)
