"""Tensors move between frameworks with their values, and share no memory."""

import numpy as np
import pytest
import torch
from library_helpers import DTYPES, NAMES, any_bits, assert_near, snapshot

import xbackend as xb

VIEWS = {
    "whole": lambda x: x,
    "offset": lambda x: x[1:],
    "strided": lambda x: x[::2, 1::3],
    "column": lambda x: x[:, 2],
    "element": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
}


@pytest.fixture(params=NAMES)
def source(request):
    return xb.get_backend(request.param)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_view_keeps_its_bits(b, source, dtype):
    array = any_bits((4, 6), dtype)
    if dtype not in source.dtypes or dtype not in b.dtypes:
        with pytest.raises(xb.Unsupported, match=f"mlx-cpu has no {dtype}; use complex64"):
            b.asarray(source.asarray(array))
        return
    x = source.asarray(array)
    for convert in (b.asarray, b.from_dlpack):
        for name, view in VIEWS.items():
            assert snapshot(b, convert(view(x))) == snapshot(b, np.asarray(view(array))), name


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex64", "int16"])
def test_transposed_and_broadcast_views(b, source, dtype):
    x = source.asarray(np.arange(6).reshape(2, 3), dtype)
    assert_near(b.asarray(source.matrix_transpose(x)), np.arange(6).reshape(2, 3).T)
    assert_near(b.asarray(source.broadcast_to(x[1], (2, 3))), np.array([[3, 4, 5]] * 2))


def test_torchs_lazy_conjugate_and_negation(b):
    z = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert z.is_conj() and z.imag.is_neg()
    assert_near([b.asarray(z), b.from_dlpack(z.imag)], [np.array([1 - 2j, 3 + 4j]), np.array([-2, 4])])


def test_numpy_arrays_of_any_layout(b):
    array = np.arange(12, dtype="float32").reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + array.tobytes(), "float32", offset=1)
    for odd in (
        array[::-1, ::-2],
        array.T,
        array.astype(">f4"),
        np.broadcast_to(array, (2, 3, 4)),
        unaligned,
    ):
        assert snapshot(b, b.asarray(odd)) == snapshot(b, odd.astype("float32"))


def test_a_later_write_reaches_no_other_framework(b, source):
    array = np.zeros(64, "float32")
    x = source.asarray(array)
    moved, on_host = b.asarray(x, copy=True if b is source else None), source.to_numpy(x)
    array[0] = 1
    x[1] = 1
    moved[2] = 1
    on_host[3] = 1
    for at, written in enumerate([array, source.to_numpy(x), b.to_numpy(moved), on_host]):
        assert np.flatnonzero(written).tolist() == [at]


def test_a_tensor_of_the_same_framework_is_not_copied_and_stays_differentiable(b):
    x = b.ones(2)
    assert b.asarray(x) is x
    assert_near(b.backward(lambda p: b.sum(b.asarray(p, "float64")), x)[1], np.ones(2))
    with pytest.raises(ValueError, match="needs a copy"):
        b.asarray(np.ones(2), copy=False)


def test_another_frameworks_parameters(b):
    import paddle

    for layer in (torch.nn.Linear(2, 2), paddle.nn.Linear(2, 2)):
        assert_near(b.asarray(layer.weight), layer.weight.detach().numpy())


@pytest.mark.parametrize(
    ("given", "dtype", "shape"),
    [
        (True, "bool", ()),
        (2**40, "int64", ()),
        (0.5, "float32", ()),
        (1j, "complex64", ()),
        ([], "float32", (0,)),
        ([[1, 2.5]], "float32", (1, 2)),
        ((True, 2), "int64", (2,)),
        (range(3), "int64", (3,)),
        (np.float64(1), "float64", ()),
        ([np.ones(2, "int8")] * 3, "int8", (3, 2)),
    ],
)
def test_inferred_dtypes(b, given, dtype, shape):
    x = b.asarray(given)
    assert (b.dtype(x), b.shape(x)) == (dtype, shape)
    assert_near(x, np.asarray(given))


def test_a_list_of_tensors(b, source):
    assert_near(b.asarray([source.ones(2), source.zeros(2)]), np.array([[1, 1], [0, 0]]))


def test_a_list_of_own_tensors_stays_differentiable(b):
    _, grad = b.backward(lambda p: b.sum(b.asarray([[p[0], 2.0], [p[1], p[1]]])), b.ones(2))
    assert_near(grad, np.array([1, 2]))


def test_the_unsigned_positions_of_mlx(b):
    import mlx.core as mx

    positions = mx.argsort(mx.array([3.0, 1.0]))
    assert_near(b.asarray(positions, "int64"), np.array([1, 0]))
    if b.framework == "paddle":
        with pytest.raises(xb.Unsupported, match="has no uint32; use int64"):
            b.asarray(positions)
    else:
        assert b.dtype(b.asarray(positions)) == "uint32"


@pytest.mark.parametrize(
    ("given", "dtype", "kind", "message"),
    [
        ("text", None, TypeError, "str"),
        (None, None, TypeError, "NoneType"),
        ([[1], [1, 2]], None, ValueError, "ragged"),
        (300, "uint8", ValueError, "doesn't fit in uint8"),
        (2**70, None, ValueError, "doesn't fit in int64"),
        ([2**63, -1], None, ValueError, "doesn't fit in int64"),
        (1j, "float32", TypeError, "imaginary"),
        (1, "float8", ValueError, "unknown dtype 'float8'"),
        (1, np.float32, TypeError, "one of the strings"),
    ],
)
def test_what_is_no_tensor(b, given, dtype, kind, message):
    with pytest.raises(kind, match=message):
        b.asarray(given, dtype)


def test_bools_fit_any_integers(b):
    for dtype in {"int8", "uint64"} & set(b.dtypes):
        assert b.to_numpy(b.asarray([True, False], dtype)).tolist() == [1, 0]
