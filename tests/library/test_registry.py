"""Finding, describing, changing and copying backends."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from library_helpers import DTYPES, NAMES, assert_near, run_python
from op_calls import CALLS, operands

import xbackend as xb


def halved(x):
    return x * 0.5


def test_names(b):
    assert b.name in NAMES and b.name == f"{b.framework}-{b.device}"
    assert b.name in xb.available_backends()
    assert xb.get_backend(b.framework).name in xb.available_backends()
    assert xb.get_backend(b.name) is b
    assert b.version[0].isdigit()
    for mode in ("raw", "invariant", "reproducible"):
        assert xb.get_backend(f"{b.name}+{mode}").name == f"{b.name}+{mode}"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("troch", "nearest are torch"),
        ("torch-gpu", "unknown backend"),
        ("", "the names are"),
        ("mlx-", "unknown backend"),
        ("torch-cpu:1", "no device"),
        ("mlx+fast", "the modes are raw"),
        ("mlx+", "unknown mode"),
    ],
)
def test_unknown_names(name, message):
    with pytest.raises(ValueError, match=message):
        xb.get_backend(name)


def test_an_absent_device_is_never_swapped():
    absent = {"torch-mps", "torch-cuda", "mlx-gpu", "paddle-gpu"} - set(xb.available_backends())
    for name in (*absent, "torch-cuda:99", "paddle-gpu:99"):
        with pytest.raises(xb.BackendUnavailable, match=f"{name} is unavailable: .* use .*-cpu"):
            xb.get_backend(name)


def test_a_framework_is_imported_only_when_it_is_asked_for():
    printed = run_python("""
import sys
import xbackend as xb

def show():
    print(sorted({"torch", "mlx", "paddle", "scipy", "xbackend_suites"} & sys.modules.keys()))

show()
b = xb.get_backend("mlx-cpu")
xb.backend_of(b.asarray([1.0]))
show()
sys.modules["torch"] = sys.modules["paddle"] = None
print(sorted({name.partition("-")[0] for name in xb.available_backends()}))
try:
    xb.get_backend("torch")
except xb.BackendUnavailable as error:
    print(error)
""")
    assert printed.splitlines() == [
        "[]",
        "['mlx']",
        "['mlx']",
        "torch is not installed. Install it with: pip install torch",
    ]


def test_backend_of(b):
    x = b.ones(1)
    assert xb.backend_of(x).framework == b.framework
    assert xb.backend_of(x) is xb.get_backend(xb.backend_of(x).name)
    assert xb.backend_of(x, "invariant").mode == "invariant"
    for wrong in (1.0, np.ones(1), [x], None, x.dtype, b):
        with pytest.raises(TypeError, match="needs a tensor"):
            xb.backend_of(wrong)


def test_every_op_has_a_route_and_a_contract(b):
    routes = {b.route(op, dtype) for op in xb.OPS for dtype in DTYPES}
    assert {"native", "composed", "missing"} <= routes <= {"native", "composed", "upcast", "missing"}
    assert {b.raw.route(op, "float32") for op in xb.OPS} <= {"native", "missing"}
    assert [op for op in xb.OPS if not getattr(b, op).__doc__] == []
    assert b.route("bitwise_and", "float32") == "missing"
    with pytest.raises(ValueError, match="nearest are matmul"):
        b.route("matmull", "float32")
    with pytest.raises(ValueError, match="unknown dtype"):
        b.route("add", "half")


def test_routes_tell_how_a_gap_is_filled():
    assert xb.get_backend("paddle-cpu").route("add", "bfloat16") == "upcast"
    assert xb.get_backend("torch-cpu").route("rope", "float32") == "composed"
    assert xb.get_backend("torch-cpu+raw").route("rope", "float32") == "missing"
    assert xb.get_backend("mlx-cpu").route("add", "complex128") == "missing"


def test_a_replaced_op_serves_composed_ops_and_no_other_backend(b):
    mine, grads = b.with_ops(name="mine", sqrt=halved), b.asarray([1.0, 1.0, 1.0])
    assert (mine.name, mine.route("sqrt", "float32")) == ("mine", "custom")
    assert_near(mine.clip_grad_norm(grads, 1.0)[1], 1.5)
    assert_near(b.clip_grad_norm(grads, 1.0)[1], 3**0.5)
    assert_near(mine.with_ops(exp=halved).sqrt(grads), np.full(3, 0.5))
    assert mine.raw.route("sqrt", "float32") == "native"
    with pytest.raises(ValueError, match="unknown op 'sqr'"):
        b.with_ops(sqr=halved)
    with pytest.raises(TypeError, match="must be a function"):
        b.with_ops(sqrt=1)


def test_backends_and_their_ops_can_be_pickled_and_copied(b):
    invariant, mine = xb.get_backend(f"{b.name}+invariant"), b.with_ops(name="mine", sqrt=halved)
    for backend in (b, invariant, mine):
        for twin in (pickle.loads(pickle.dumps(backend)), copy.deepcopy(backend), copy.copy(backend)):
            assert twin.name == backend.name
            assert_near(twin.sqrt(b.asarray(16.0)), 8 if backend is mine else 4)
    assert pickle.loads(pickle.dumps(b)) is b


def test_errors_can_be_pickled(b):
    with pytest.raises(ValueError, match="add") as caught:
        b.add(b.ones(2), b.ones(3))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_gradients_in_several_threads_at_once(b):
    def second_derivative(at):
        def slope(x):
            return b.backward(lambda y: b.sum(b.pow(y, 3)), x)[1]

        return b.to_numpy(b.backward(slope, b.asarray(float(at)))[1])

    with ThreadPoolExecutor(4) as pool:
        assert_near(list(pool.map(second_derivative, range(1, 65))), [6 * at for at in range(1, 65)])


def global_state():
    import mlx.core as mx
    import paddle

    return (
        (torch.get_default_dtype(), torch.get_default_device(), torch.is_grad_enabled()),
        (torch.get_num_threads(), torch.get_rng_state().tolist()),
        (mx.default_device(), mx.random.state[0].tolist()),
        (paddle.get_default_dtype(), paddle.get_device(), paddle.is_grad_enabled()),
        [re.sub("0x\\w+", "", str(state)) for state in paddle.get_rng_state()],
        (np.random.get_state()[1].tolist(), np.random.get_state()[2], np.geterr()),
    )


def test_no_global_state_changes(b):
    before = global_state()
    fresh = type(b)(b.device)
    x, y = operands(fresh)
    for call in CALLS.values():
        fresh.synchronize(call(fresh, x, y))
    _, grad = fresh.backward(fresh.sum, fresh.normal((2, 2), seed=0))
    fresh.optimizer_step(xb.AdamW(0.1), grad, fresh.uniform((2, 2), seed=0))
    with pytest.raises(ZeroDivisionError):
        fresh.backward(lambda _: 1 / 0, x)
    assert global_state() == before


def test_the_users_default_dtype_changes_no_result(b):
    import paddle

    def dtypes():
        ints = b.arange(3)
        made = [b.zeros(1), b.asarray(0.5), b.linspace(0, 1, 3), b.eye(2), b.arange(0.0, 1), b.full((), 0.5)]
        return {b.dtype(x) for x in (*made, b.divide(ints, 2), b.exp(ints), b.mean(ints))}

    torch.set_default_dtype(torch.float64)
    paddle.set_default_dtype("float64")
    try:
        assert dtypes() == {"float32"}
    finally:
        torch.set_default_dtype(torch.float32)
        paddle.set_default_dtype("float32")
