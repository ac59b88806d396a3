"""Seeded property tests against NumPy, over shapes, dtypes and views."""

from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from library_helpers import DTYPES, assert_near, numpy_dtype

quick = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)
AXES = st.integers(-4, 3)


def draw_dtype(data, b, without=()):
    return data.draw(st.sampled_from([name for name in DTYPES if name in b.dtypes and name not in without]))


def draw_view(data, b, shape, dtype):
    """A tensor of small whole numbers, in some layout, and its values as complex128."""
    view = data.draw(st.sampled_from(["plain", "permuted", "strided", "broadcast"])) if shape else "plain"
    stored = {
        "permuted": shape[::-1],
        "strided": (*shape[:-1], 2 * sum(shape[-1:]) + 1),
        "broadcast": shape[1:],
    }
    rng = np.random.default_rng(data.draw(st.integers(0, 9)))
    real, imag = rng.integers(0 if dtype == "uint8" else -3, 4, (2, *stored.get(view, shape)))
    array = np.asarray(real + 1j * imag if "complex" in dtype else real).astype(numpy_dtype(dtype))
    x, array = b.asarray(array), array.astype(complex)
    if view == "permuted":
        return b.permute_dims(x, tuple(reversed(range(len(shape))))), array.T
    if view == "strided":
        return x[..., 1::2], array[..., 1::2]
    return b.broadcast_to(x, shape), np.broadcast_to(array, shape)


def agree(b, name, call, reference):
    """The values of NumPy, or a ValueError that names the op where NumPy refuses too."""
    try:
        expected = reference()
    except (ValueError, IndexError):
        with pytest.raises(ValueError, match=name):
            call()
        return
    out = call()
    if b.dtype(out) == "bool":
        expected = expected != 0
    elif b.isdtype(b.dtype(out), "integral"):
        expected = np.real(expected).astype("int64").astype(b.dtype(out))
    rounding = b.finfo(out).eps if "float" in b.dtype(out) else 1e-6
    assert_near(out, np.asarray(expected), rtol=rounding, label=name)


@quick
@given(data=st.data(), left=SHAPES, right=SHAPES)
def test_any_two_shapes(b, data, left, right):
    (x, u), (y, v) = (
        draw_view(data, b, shape, draw_dtype(data, b, ["complex64"])) for shape in (left, right)
    )
    agree(b, "equal", lambda: b.equal(x, y), lambda: u == v)
    agree(b, "concat", lambda: b.concat([x, b.astype(b.real(y), b.dtype(x))], axis=None)[: u.size], u.ravel)
    agree(b, "broadcast_to", lambda: b.broadcast_to(x, right), lambda: np.broadcast_to(u, right))
    agree(b, "reshape", lambda: b.reshape(x, right), lambda: u.reshape(right))


@quick
@given(data=st.data(), shapes=arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3))
def test_elementwise_ops_broadcast(b, data, shapes):
    dtype = draw_dtype(data, b)
    (x, u), (y, v) = (draw_view(data, b, shape, dtype) for shape in shapes.input_shapes)
    agree(b, "add", lambda: b.add(x, y), lambda: u + v)
    agree(b, "multiply", lambda: b.multiply(x, y), lambda: u * v)
    agree(b, "where", lambda: b.where(b.equal(x, 1), y, x), lambda: np.where(u == 1, v, u))
    if "complex" not in dtype:
        agree(b, "maximum", lambda: b.maximum(x, y), lambda: np.maximum(u, v))


@quick
@given(data=st.data(), shape=SHAPES.filter(len), axis=AXES, keepdims=st.booleans())
def test_ops_along_an_axis(b, data, shape, axis, keepdims):
    dtype = draw_dtype(data, b)
    x, u = draw_view(data, b, shape, dtype)
    for name in ["sum", "any", "count_nonzero"] + ["max", "argmin"] * ("complex" not in dtype):
        options = {"axis": axis, "keepdims": keepdims}
        agree(b, name, partial(getattr(b, name), x, **options), partial(getattr(np, name), u, **options))
    agree(b, "cumulative_sum", lambda: b.cumulative_sum(x, axis=axis), lambda: np.cumsum(u, axis))
    agree(b, "flip", lambda: b.flip(x, axis=axis), lambda: np.flip(u, axis))
    agree(b, "roll", lambda: b.roll(x, 2, axis=axis), lambda: np.roll(u, 2, axis))
    agree(b, "repeat", lambda: b.repeat(x, 2, axis=axis), lambda: np.repeat(u, 2, axis))
    agree(b, "stack", lambda: b.stack([x, x], axis=axis), lambda: np.stack([u, u], axis))
    agree(b, "concat", lambda: b.concat([x, x], axis=axis), lambda: np.concatenate([u, u], axis))
    if "complex" not in dtype:
        agree(b, "argsort", lambda: b.argsort(x, axis=axis), lambda: np.argsort(u, axis, kind="stable"))


@quick
@given(
    data=st.data(),
    shapes=arrays.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, min_side=0, max_side=3
    ),
)
def test_matmul(b, data, shapes):
    dtype = draw_dtype(data, b, ["bool"])
    (x, u), (y, v) = (draw_view(data, b, shape, dtype) for shape in shapes.input_shapes)
    agree(b, "matmul", lambda: b.matmul(x, y), lambda: u @ v)
    agree(b, "matmul", lambda: b.matmul(y, x), lambda: v @ u)


@quick
@given(data=st.data(), shape=SHAPES.filter(len), ids=st.lists(st.integers(-4, 3), max_size=3))
def test_take_and_its_gradient(b, data, shape, ids):
    x, u = draw_view(data, b, shape, draw_dtype(data, b))
    axis, indices = data.draw(st.integers(0, len(shape) - 1)), b.asarray(ids, "int32")
    if not all(-shape[axis] <= at < shape[axis] for at in ids):
        with pytest.raises(IndexError, match="take"):
            b.take(x, indices, axis=axis)
        return
    where = (slice(None),) * axis + (np.array(ids, int),)
    agree(b, "take", lambda: b.take(x, indices, axis=axis), lambda: u[where])
    if "float" in b.dtype(x):
        counts = np.zeros(shape)
        np.add.at(counts, where, 1)
        assert_near(b.backward(lambda p: b.sum(b.take(p, indices, axis=axis)), x)[1], counts)


@quick
@given(data=st.data(), shape=SHAPES.filter(len), donate=st.booleans())
def test_slice_update(b, data, shape, donate):
    dtype, axis = draw_dtype(data, b), data.draw(st.integers(0, len(shape) - 1))
    start = data.draw(st.integers(0, shape[axis]))
    length = data.draw(st.integers(0, shape[axis] - start))
    x, u = draw_view(data, b, shape, dtype)
    update, v = draw_view(data, b, (*shape[:axis], length, *shape[axis + 1 :]), dtype)
    expected = u.copy()
    expected[(slice(None),) * axis + (slice(start, start + length),)] = v
    assert_near([b.slice_update(x, update, start, axis, donate=donate), update], [expected, v])
    if not donate:
        assert_near(x, u)
