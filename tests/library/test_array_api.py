"""`b.array_api`: what the standard's own tests don't cover, and what they showed."""

import copy
import math
import pickle
from itertools import product

import numpy as np
import pytest
from library_helpers import assert_near, others

import xbackend as xb


@pytest.fixture
def xp(b):
    return b.array_api


def listed(x):
    return np.asarray(x).tolist()


def test_an_array_holds_the_tensor_itself(b, xp):
    tensor = b.ones((2, 3))
    x = xp.asarray(tensor)
    assert x.tensor is tensor and b.asarray(x) is tensor and x.__array_namespace__() is xp
    assert (x.shape, x.size, x.dtype, x.device) == ((2, 3), 6, xp.float32, "cpu")


def test_operators_and_indexing_get_the_repairs(xp):
    x = xp.ones(300, dtype=xp.bfloat16)
    assert float(xp.cumulative_sum(x + x)[-1]) == 600
    with pytest.raises(IndexError, match="one is 300"):
        x[xp.asarray([0, 300])]
    with pytest.raises(IndexError, match="300 is out of range"):
        x[300] = 1.0


def test_operators_follow_the_mode_and_replaced_ops(b):
    twin = b.with_ops(add=lambda x, y: b.subtract(x, y))
    assert listed(b.array_api.ones(1) + 2) == [3] and listed(twin.array_api.ones(1) + 2) == [-1]
    xp = xb.get_backend(f"{b.name}+reproducible").array_api
    with pytest.raises(xb.Unsupported):
        xp.linalg.eigh(xp.eye(2))


def test_a_0_d_array_promotes_like_any_other(b, xp):
    narrow, wide = xp.ones(2, dtype=xp.int8), xp.asarray(1000, dtype=xp.int32)
    for result in (narrow + wide, xp.add(wide, narrow), xp.where(narrow < 0, narrow, wide) + 1):
        assert result.dtype == xp.int32 and listed(result) == [1001, 1001]
    assert xp.result_type(narrow, wide) == xp.int32 and b.result_type(narrow.tensor, wide.tensor) == "int8"


def test_numbers_on_either_side(xp):
    x = xp.asarray([2.0])
    assert [listed(y) for y in (1 - x, np.float32(3) * x, 2**x, x % 1.5)] == [[-1], [6], [4], [0.5]]
    assert isinstance(np.float32(3) * x, xp.Array)


def test_another_librarys_array_is_named(b, xp):
    for stranger in (np.ones(1), others(b)[0].array_api.ones(1)):
        with pytest.raises(TypeError, match=f"must be a {b.framework} tensor"):
            xp.ones(1) + stranger
    with pytest.raises(ValueError, match="are on 'cpu', not 'gpu'"):
        xp.ones(1, device="gpu")


SHARERS = {
    "slice": lambda xp, x: x[:1],
    "row": lambda xp, x: x[0],
    "transposed": lambda xp, x: x.T,
    "reshaped": lambda xp, x: xp.reshape(x, (-1,)),
    "view of a view": lambda xp, x: xp.reshape(x, (-1,))[:2],
    "positive": lambda xp, x: +x,
    "rolled by 0": lambda xp, x: xp.roll(x, 0),
    "joined with nothing": lambda xp, x: xp.concat([x]),
    "broadcast": lambda xp, x: xp.broadcast_to(x, (2, 2, 2)),
    "copied": lambda xp, x: copy.copy(x),
    "real part": lambda xp, x: xp.real(x),
}


@pytest.mark.parametrize("make", SHARERS.values(), ids=SHARERS)
def test_a_write_shows_in_no_other_array(xp, make):
    x = xp.zeros((2, 2))
    earlier = make(xp, x)
    x[0, 0] = 1.0
    assert not xp.any(earlier) and listed(x) == [[1, 0], [0, 0]]
    later = make(xp, x)
    later[(0,) * later.ndim] = 5.0
    assert listed(x) == [[1, 0], [0, 0]] and float(xp.sum(later == 5)) == 1


def test_a_write_leaves_the_tensor_that_was_wrapped(b, xp):
    tensor = b.zeros(3)
    x = xp.asarray(tensor)
    x[1], x[x == 0] = 2, -1
    assert listed(x) == [-1, 2, -1] and b.to_numpy(tensor).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in ("torch-cpu", "paddle-cpu") for dtype in sorted(xb.get_backend(name).dtypes)],
)
def test_a_slice_and_a_write_copy_nothing(name, dtype):
    b = xb.get_backend(name)
    xp = b.array_api
    x = xp.asarray(b.zeros((4, 6), dtype=dtype), copy=True)
    address = x.tensor.data_ptr()
    for key in ((slice(0, None, 2), slice(5)), (None, ..., slice(3)), (0, None, slice(0, 5, 2))):
        assert x[key].tensor.data_ptr() == address == b.getitem(x.tensor, key).data_ptr()
    x[1, 2] = True
    x[2, 3] = xp.asarray(x[1, 2], copy=True)
    assert x.tensor.data_ptr() == address and int(xp.count_nonzero(x)) == 2


def test_every_short_key_reads_as_in_numpy(xp):
    want = np.arange(24).reshape(2, 3, 4)
    x, parts = xp.asarray(want), (None, ..., -1, slice(1, None, 2))
    for key in (key for length in range(5) for key in product(parts, repeat=length)):
        if key.count(...) > 1 or sum(part not in (None, ...) for part in key) > 3:
            with pytest.raises(IndexError):
                x[key]
        else:
            np.testing.assert_array_equal(np.asarray(x[key]), want[key], strict=True)


def test_a_write_keeps_every_digit(xp):
    wide, whole = xp.zeros(2, dtype=xp.float64), xp.zeros(2, dtype=xp.int64)
    wide[0], whole[-1] = 0.1, 2**53 + 1
    assert listed(wide) == [0.1, 0] and listed(whole) == [0, 2**53 + 1]


def test_in_place_operators_keep_the_dtype_and_shape(xp):
    x = same = xp.ones(2, dtype=xp.int32)
    x += 2
    assert listed(same) == [3, 3]
    with pytest.raises(TypeError, match="can't replace an array of dtype int32"):
        x /= 2
    with pytest.raises(ValueError, match="can't replace an array of shape"):
        x += xp.ones((2, 2), dtype=xp.int32)


def test_gradients_steps_and_checkpoints_take_arrays(b, xp, tmp_path):
    def loss(params):
        weights = xp.asarray([3.0, 4.0]) * 1
        total = xp.sum(params["w"] ** 2 * weights)
        weights[0] = 100.0  # too late for the gradient
        return total

    params = {"w": xp.asarray([1.0, 2.0])}
    value, grads = b.backward(loss, params)
    assert f"{value:.1f}" == "19.0" and listed(grads["w"]) == [6, 16]
    moved, state = b.optimizer_step(xb.SGD(0.5, momentum=0.9), params, b.clip_grad_norm(grads, 100.0)[0])
    assert listed(moved["w"] + state["momentum_buffer"]["w"]) == [4, 10]
    b.save(tmp_path / "saved", moved)
    assert_near(b.load(tmp_path / "saved")["w"], np.array([-2, -6]))
    assert listed(xb.tree_map(lambda p, g: xp.minimum(p, -g), params, grads)["w"]) == [-6, -16]


def test_a_write_inside_a_gradient(b, xp):
    def overwritten(x):
        y = x * x
        y[0] = x[1]
        return y

    x = xp.asarray([3.0, 4.0])
    out, (gradient,) = b.vjp(overwritten, (x,), xp.ones(2))
    assert listed(out) == [4, 16] and listed(gradient) == [0, 9]
    assert listed(b.jacobian(overwritten, x)) == [[0, 1], [0, 8]]
    assert listed(b.vmap(overwritten)(xp.stack([x, x + 1]))) == [[4, 16], [5, 25]]


def test_the_standards_special_cases(xp):
    inf = math.inf
    assert listed(xp.asarray([inf, 1.0, 7.0]) // xp.asarray([2.0, -inf, 2.0])) == [inf, 0, 3]
    assert listed(xp.expm1(xp.asarray([complex(-inf, inf), 0j]))) == [-1, 0]
    assert not xp.signbit(xp.sign(xp.asarray(-0.0)))


def test_a_complex_function_keeps_its_gradient_at_zero(b, xp):
    _, (slope,) = b.vjp(xp.sin, (xp.zeros(1, dtype=xp.complex64),), xp.ones(1, dtype=xp.complex64))
    assert listed(slope) == [1]


def test_into_and_out_of_other_libraries(b, xp):
    x = xp.reshape(xp.arange(6.0), (2, 3))[:, ::2]
    expected = [[0, 2], [3, 5]]
    assert np.from_dlpack(x).tolist() == listed(pickle.loads(pickle.dumps(x))) == expected
    assert [listed(other.array_api.from_dlpack(x)) for other in others(b)] == [expected] * 2
    assert repr(x[0]) == f"Array([0., 2.], dtype=float32, backend={b.name})"


@pytest.mark.parametrize("kind", [IndexError, ValueError])
def test_an_axis_out_of_range_is_either_error(xp, kind):
    with pytest.raises(kind, match=r"expand_dims.*axis 3 is out of range"):
        xp.expand_dims(xp.ones((2, 2)), axis=3)
