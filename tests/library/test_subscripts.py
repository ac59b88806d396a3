"""`getitem` and `setitem` read any key as NumPy does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xbackend as xb

SHAPE = (3, 4, 3, 2)
X = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
BOUND = st.none() | st.integers(-5, 5)
ID = st.integers(-3, 2)
PART = st.one_of(
    st.builds(slice, BOUND, BOUND, st.sampled_from([None, 1, 2, -1, -3])),
    ID,
    st.sampled_from([None, ..., True, False]),
    st.lists(ID, max_size=2),
    st.lists(st.lists(ID, min_size=1, max_size=1), min_size=1, max_size=3).map(np.array),
    st.lists(st.booleans(), min_size=3, max_size=4).map(np.array),
    st.just(X[:, :, 0, 0] % 18 < 7),
)


@pytest.mark.parametrize("name", ["torch-cpu", "mlx-cpu", "paddle-cpu"])
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(PART, max_size=5).map(tuple))
def test_any_key(name, key):
    b = xb.get_backend(name)
    x, ours = b.asarray(X), tuple(b.asarray(part) if isinstance(part, np.ndarray) else part for part in key)
    try:
        expected = X[key]
    except IndexError:
        for call in (lambda: b.getitem(x, ours), lambda: b.setitem(x, ours, 0)):
            with pytest.raises(IndexError):
                call()
        return
    try:
        found = b.getitem(x, ours)
    except IndexError:
        assert expected.size == 0  # NumPy checks no id that it doesn't use
        return
    np.testing.assert_array_equal(b.to_numpy(found), expected, strict=True)
    values, written = -1 - np.arange(expected.size, dtype=np.float32).reshape(expected.shape), X.copy()
    for place, value in zip(expected.ravel(), values.ravel(), strict=True):
        written.flat[int(place)] = value
    np.testing.assert_array_equal(b.to_numpy(b.setitem(x, ours, b.asarray(values))), written, strict=True)
    np.testing.assert_array_equal(b.to_numpy(x), X)


def test_only_the_last_write_gets_a_gradient(b):
    def written(x, values):
        return b.setitem(x, b.asarray([1, 2, 1]), values)

    out, gradients = b.vjp(written, (b.zeros(3), b.asarray([4.0, 5, 6])), b.asarray([7.0, 8, 9]))
    assert [b.to_numpy(x).tolist() for x in (out, *gradients)] == [[0, 6, 5], [7, 0, 0], [0, 9, 8]]


def test_a_write_keeps_the_dtype(b):
    cache = b.zeros((2, 3), dtype="bfloat16")
    assert b.dtype(b.setitem(cache, 0, b.ones(3))) == "bfloat16"
    assert b.dtype(b.put_along_axis(cache, b.asarray([[0], [2]]), 1.5)) == "bfloat16"


@pytest.mark.parametrize("name", ["torch-cpu", "paddle-cpu"])
def test_a_donated_block_is_written_in_place(name):
    b = xb.get_backend(name)
    x = b.zeros((4, 5))
    out = b.setitem(x, (2, slice(1, 3)), 1, donate=True)
    assert out.data_ptr() == x.data_ptr() and b.to_numpy(out).sum(1).tolist() == [0, 0, 2, 0]


@pytest.mark.parametrize(
    ("kind", "words", "call"),
    [
        (TypeError, "must be an integer", lambda b, x: b.getitem(x, 1.0)),
        (TypeError, "must be integers", lambda b, x: b.getitem(x, b.ones(1))),
        (ValueError, "step cannot be zero", lambda b, x: b.getitem(x, slice(None, None, 0))),
        (TypeError, "the value must be", lambda b, x: b.setitem(x, 0, [1, 2, 3])),
        (ValueError, "must not be negative", lambda b, x: b.pad(x, -1)),
        (ValueError, "a pair for each axis", lambda b, x: b.pad(x, (1, 2, 3))),
        (ValueError, "mode must be one of", lambda b, x: b.pad(x, 1, "mirror")),
        (ValueError, "nothing to reflect", lambda b, x: b.pad(x[:0], 1, "reflect")),
        (ValueError, "no 0 equal sections", lambda b, x: b.split(x, 0)),
        (ValueError, "from 0 to 1", lambda b, x: b.quantile(x, 50)),
    ],
)
def test_a_mistake_is_named(b, kind, words, call):
    with pytest.raises(kind, match=words):
        call(b, b.ones((2, 3)))


def test_a_mask_with_no_elements_fits_any_axis(b):
    x, nothing = b.ones((2, 3)), b.zeros((0,), dtype="bool")
    assert tuple(b.getitem(x, nothing).shape) == (0, 3)
    assert b.to_numpy(b.setitem(x, nothing, 5.0)).tolist() == [[1, 1, 1]] * 2


@pytest.mark.parametrize(("op", "args"), [("split", (2, -1)), ("pad", (1,)), ("rfft", ()), ("rfftn", ())])
def test_seven_axes_are_past_paddles_kernels_and_give_what_torch_does(op, args):
    def outcome(b):
        x = b.reshape(b.arange(1.0, 9.0), (1, 1, 1, 1, 1, 2, 4))
        loss, gradient = b.backward(
            lambda x: b.sum(b.abs(xb.tree_leaves(getattr(b, op)(x, *args))[0]) ** 2), x
        )
        return [b.to_numpy(loss), *b.to_numpy(gradient).flat]

    np.testing.assert_allclose(*[outcome(xb.get_backend(name)) for name in ("paddle-cpu", "torch-cpu")], 1e-5)
