"""The same mistake raises the same class on every backend, and names the op and its operands."""

import inspect
from functools import partial

import numpy as np
import pytest
from library_helpers import assert_near, others, snapshot
from op_calls import CALLS, example_call, operands

import xbackend as xb


def arguments_of(b, name):
    """The arguments of the valid call of `name`, bound to the op's signature."""
    args, keywords = example_call(name, b, *operands(b))
    bound = inspect.signature(getattr(xb.Backend, name)).bind(b, *args, **keywords)
    bound.apply_defaults()
    return bound


def calls_with_one_argument_changed(b, change):
    """Each op's name, and a call of it for each argument that `change(parameter, value)` replaces."""
    for name in CALLS:
        for parameter, value in list(arguments_of(b, name).arguments.items())[1:]:
            if (changed := change(parameter, value)) is not None:
                bound = arguments_of(b, name)
                bound.arguments[parameter] = changed
                yield name, partial(getattr(b, name), *bound.args[1:], **bound.kwargs)


def assert_all_raise(kind, message, calls):
    count = 0
    for name, call in calls:
        with pytest.raises(kind, match=f"^{name}\\b.*{message}"):
            call()
        count += 1
    assert count > 10


@pytest.mark.parametrize("stranger", [0, 1, "numpy"])
def test_another_frameworks_tensor_in_any_place(b, stranger):
    convert = b.to_numpy if stranger == "numpy" else others(b)[stranger].asarray

    def foreign(parameter, value):
        if isinstance(value, (list, tuple)) and value and b.is_tensor(value[-1]):
            return [*value[:-1], convert(value[-1])]
        # Offsets may be a NumPy array.
        return convert(value) if b.is_tensor(value) and parameter != "offset" else None

    calls = [pair for pair in calls_with_one_argument_changed(b, foreign) if pair[0] != "asarray"]
    assert_all_raise(TypeError, f"must be a {b.framework} tensor.*asarray", calls)


@pytest.mark.parametrize(
    ("axis", "kind", "message"),
    [(9, ValueError, "axis 9"), (-9, ValueError, "axis -9"), (0.0, TypeError, "integer")],
)
def test_a_bad_axis_in_any_op(b, axis, kind, message):
    calls = calls_with_one_argument_changed(b, lambda parameter, _: axis if parameter == "axis" else None)
    assert_all_raise(kind, rf"float32 \(.*{message}", calls)


def test_a_tensor_in_the_place_of_any_flag_or_number(b):
    def tensor(parameter, value):
        takes_tensors = parameter in ("min", "repeats", "fill_value", "copy", "q")
        return b.ones(3) if isinstance(value, (int, float)) and not takes_tensors else None

    assert_all_raise(TypeError, "must be", calls_with_one_argument_changed(b, tensor))


def test_numpy_scalars_serve_as_flags_and_numbers(b):
    x, _ = operands(b)
    got = b.var(x, axis=np.int32(1), correction=np.float32(1), keepdims=np.True_)
    assert_near(got, b.to_numpy(x).var(1, ddof=1, keepdims=True))


def test_no_degrees_of_freedom_give_nan(b):
    x = b.asarray([1.0, 2.0])
    assert_near([b.var(x, correction=2), b.std(x, correction=3)], [np.nan, np.nan])


def test_shapes_that_do_not_fit_in_any_op_of_two_tensors(b):
    def misfit(parameter, value):
        return b.ones((3, 5), dtype=b.dtype(value)) if parameter == "x2" else None

    calls = [pair for pair in calls_with_one_argument_changed(b, misfit) if pair[0] != "searchsorted"]
    assert_all_raise(ValueError, r"\(3, 5\)", calls)


MISTAKES = {
    ValueError: [
        lambda b, t: b.bmm(t(2, 3, 4), t(1, 4, 3)),
        lambda b, t: b.linear(t(2, 3), t(3, 2)),
        lambda b, t: b.linear(t(2, 3), t(2, 3), t(3)),
        lambda b, t: b.einsum("ij,jk", t(2, 3), t(2, 3)),
        lambda b, t: b.einsum("ij->k", t(2, 3)),
        lambda b, t: b.concat([t(2, 3), t(2, 4)]),
        lambda b, t: b.stack([t(2), t(3)]),
        lambda b, t: b.reshape(t(2, 3), (-1, -1)),
        lambda b, t: b.squeeze(t(2, 3), 0),
        lambda b, t: b.matrix_transpose(t()),
        lambda b, t: b.permute_dims(t(2, 3), (0, 0)),
        lambda b, t: b.sum(t(2, 3), axis=(1, -1)),
        lambda b, t: b.max(t(0, 3), axis=0),
        lambda b, t: b.top_k(t(3), 4),
        lambda b, t: b.slice_update(t(3), t(2), 2, 0),
        lambda b, t: b.layer_norm(t(2, 3), t(2)),
        lambda b, t: b.rms_norm(t(2, 3), t(1)),
        lambda b, t: b.rope(t(2, 3)),
        lambda b, t: b.attention(t(1, 3, 2, 4), t(1, 2, 2, 4), t(1, 2, 2, 4)),
        lambda b, t: b.attention(*[t(1, 1, 2, 4)] * 3, mask=t(3, 3)),
        lambda b, t: b.conv2d(t(1, 2, 4, 4), t(1, 3, 2, 2)),
        lambda b, t: b.conv2d(t(1, 1, 2, 2), t(1, 1, 3, 3)),
        lambda b, t: b.conv2d(t(1, 1, 2, 2), t(1, 1, 1, 1), stride=0),
        lambda b, t: b.cross_entropy(t(2, 3), b.arange(3)),
        lambda b, t: b.cross_entropy(t(2, 3), b.arange(2), reduction="max"),
        lambda b, t: b.dropout(t(2), 1.5, seed=0),
        lambda b, t: b.categorical(t(2, 0), seed=0),
    ],
    TypeError: [
        lambda b, t: b.embedding(t(2, 3), t(2)),
        lambda b, t: b.bitwise_and(t(2), t(2)),
        lambda b, t: b.less(t(2), 1j),
        lambda b, t: b.add(t(2), None),
        lambda b, t: b.add(t(2), [1, 2]),
        lambda b, t: b.matmul(t(2), 2.0),
        lambda b, t: b.astype(t(2), "float"),
        lambda b, t: b.dropout(t(2), 0.5, seed=None),
    ],
}


@pytest.mark.parametrize(("kind", "mistake"), [(kind, one) for kind in MISTAKES for one in MISTAKES[kind]])
def test_mistakes_name_the_op_and_its_operands(b, kind, mistake):
    name = mistake.__code__.co_names[0]
    with pytest.raises(kind, match=rf"^{name}\(\[?float32 \("):
        mistake(b, lambda *shape: b.ones(shape))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda b: b.zeros((2, -1)),
        lambda b: b.ones((2**40, 2**40)),
        lambda b: b.broadcast_to(b.ones(1), (2**62, 4)),
        lambda b: b.arange(0, 1, 0),
        lambda b: b.full((2,), 300, dtype="uint8"),
        lambda b: b.randint((2,), 3, 3, seed=0),
        lambda b: b.concat([]),
    ],
)
def test_impossible_tensors(b, mistake):
    with pytest.raises(ValueError, match=f"^{mistake.__code__.co_names[0]}"):
        mistake(b)


@pytest.mark.parametrize("bad", [4, -1, -5, 2**32, -(2**63)])
def test_ids_out_of_range(b, bad):
    x, ids = b.ones((4, 4)), b.asarray([0, 1, 2, bad])
    calls = {
        "embedding": lambda x: b.embedding(x, ids),
        "cross_entropy": lambda x: b.cross_entropy(x, ids),
        "index_add": lambda x: b.index_add(x, ids, x),
    }
    if bad != -1:
        calls["take"] = lambda x: b.take(x, ids, axis=1)
        calls["take_along_axis"] = lambda x: b.take_along_axis(x, b.expand_dims(ids))
    for name, call in calls.items():
        for attempt in (call, partial(b.backward, call)):
            with pytest.raises(IndexError, match=rf"^{name}\(float32 \(4, 4\).*one is {bad}"):
                attempt(x)


def test_the_users_own_error_passes_through_a_gradient(b):
    with pytest.raises(TypeError, match=r"^unsupported operand"):
        b.backward(lambda x: None + 1, b.ones(()))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_no_op_changes_its_arguments(b, dtype):
    x, y = operands(b, dtype)
    before = snapshot(b, (x, y))
    for name, call in CALLS.items():
        b.synchronize(call(b, x, y))
        assert snapshot(b, (x, y)) == before, name
