"""The MLX adapter on a mocked Mac."""

import os
from contextlib import contextmanager
from unittest import mock

import mlx.core as mx
import numpy as np
import pytest
from simulated_metal import simulated_metal
from simulated_suite import failures, repairs_for, sample, status

import xbackend as xb
import xbackend_suites
from xbackend.adapters._mlx.backend import MlxBackend
from xbackend_suites._checks.judge import evaluate

TF32_CASE = "matmul/correctness/float32/tiles"


@pytest.fixture
def metal(monkeypatch):
    monkeypatch.delenv("MLX_ENABLE_TF32", raising=False)
    with simulated_metal() as mocked:
        yield mocked
        assert mocked.default == mx.gpu


@pytest.fixture
def gpu(metal):
    return metal.backend("gpu")


def ran_on(metal, device):
    return {name for where, name in metal.calls if where == device}


def test_the_whole_quick_profile_on_the_gpu(gpu):
    assert failures(gpu, xbackend_suites.cases()) == {}


@pytest.mark.parametrize("mode", ["invariant", "reproducible"])
def test_a_sample_in_each_mode(metal, mode):
    assert failures(metal.backend("gpu", mode), sample()) == {}


def test_reproducible_has_the_cpus_bits_even_in_tf32(metal, monkeypatch):
    def run(b):
        return b.to_numpy(b.softmax(b.linear(b.normal((5, 70), seed=0), b.normal((9, 70), seed=1)))).tobytes()

    monkeypatch.setenv("MLX_ENABLE_TF32", "1")
    metal.tf32 = True
    assert run(metal.backend("gpu", "reproducible")) == run(metal.backend("cpu", "reproducible"))


@pytest.mark.parametrize(
    ("mode", "dtype"),
    [(None, "float64"), ("invariant", "float32"), ("reproducible", "float32")],
)
def test_loops_over_blocks_give_the_cpus_gradients(metal, mode, dtype, monkeypatch):
    monkeypatch.setattr("xbackend._modes.attention._QUERIES", 2)
    monkeypatch.setattr("xbackend._ops.quantization._BLOCK", 32 * 16)

    def gradient(b):
        weight = b.quantize(b.normal((32, 32), seed=1, dtype=dtype), 32)

        def loss(x):
            return b.sum(b.quantized_linear(b.attention(x, x, x, window=3, softcap=2.0), *weight, 32))

        return b.to_numpy(b.backward(loss, b.normal((1, 1, 5, 32), seed=0, dtype=dtype))[1])

    on_gpu, on_cpu = (gradient(metal.backend(device, mode)) for device in ("gpu", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)


def test_each_repairs_case_fails_raw_and_passes_repaired(gpu):
    found = {x.case: (status(gpu.raw, x.case), status(gpu, x.case)) for x in repairs_for(gpu, "gpu")}
    assert found
    assert found == dict.fromkeys(found, ("unsupported", "pass"))


@pytest.mark.parametrize("mode", [None, "raw", "invariant"])
def test_mlx_cpu_never_uses_the_default_gpu(metal, mode):
    b = metal.backend("cpu", mode)
    for one in sample():
        evaluate(b, one)
    assert ran_on(metal, "gpu") == set()
    assert len(ran_on(metal, "cpu")) > 30


def test_a_gradient_rule_that_mlx_calls_later_runs_on_the_backends_device(metal):
    b = metal.backend("cpu")
    doubled = b.custom_vjp(lambda x, y: x[::-1] * y, lambda primals, out, cotangent: (cotangent * 2, None))
    grad = mx.grad(lambda x: b.sum(b.qr(doubled(x, x))[1]))(b.normal((3, 3), seed=0))
    assert np.isfinite(b.to_numpy(grad)).all()
    assert ran_on(metal, "gpu") == set()


def test_mlx_gpu_uses_the_gpu_whatever_the_default_is(metal, gpu):
    x = gpu.normal((3, 3), seed=0)
    metal.calls.clear()
    with mx.stream(mx.cpu):
        gpu.backward(lambda x: gpu.sum(gpu.linalg.matmul(gpu.add(x, x), x)), x)
        assert mx.default_device() == mx.cpu
    assert ran_on(metal, "cpu") == set()


def test_only_the_factorization_leaves_the_gpu(metal, gpu):
    gpu.backward(lambda x: gpu.sum(gpu.eigvalsh(x)), gpu.eye(3))
    assert "eigvalsh" in ran_on(metal, "cpu")
    assert "matmul" in ran_on(metal, "gpu") - ran_on(metal, "cpu")


def test_the_default_device_survives_an_error(metal):
    b = metal.backend("cpu")
    with pytest.raises(xb.LinAlgError):
        b.inv(b.zeros((2, 2)))
    assert mx.default_device() == mx.gpu


def test_routes(gpu):
    hosted = [(op, "float32") for op in ("qr", "svd", "eigh", "cholesky", "solve", "inv", "pinv", "det")]
    hosted += [("add", "float64"), ("astype", "float64"), ("index_add", "int64"), ("acosh", "complex64")]
    assert {gpu.route(*pair) for pair in hosted} == {"host"}
    kept = [("add", "float32"), ("index_add", "complex64"), ("asinh", "float32"), ("sinh", "complex64")]
    assert {gpu.route(*pair) for pair in kept} == {"native"}


def test_float64_by_promotion_as_a_mask_and_in_training(gpu):
    single, double = gpu.ones((1, 1, 2, 2)), gpu.full((1, 1, 2, 2), 2.0**-40, dtype="float64")
    assert gpu.to_numpy(gpu.add(single, double))[0, 0, 0, 0] == 1 + 2.0**-40
    assert gpu.dtype(gpu.attention(single, single, single, mask=double)) == "float32"
    params = {"single": single, "double": double, "unused": double}
    _, grads = gpu.backward(lambda p: gpu.sum(gpu.multiply(p["single"], p["double"])), params)
    params, _ = gpu.optimizer_step(xb.SGD(lr=1.0), params, grads)
    assert gpu.to_numpy(params["double"])[0, 0, 0, 0] == 2.0**-40 - 1


def test_an_unlisted_missing_kernel_is_found_by_trying(metal, gpu):
    metal.lacks = ("tan",)
    assert status(gpu.raw, "tan/correctness/complex64/plain") == "unsupported"
    assert (status(gpu, "tan/correctness/complex64/plain"), gpu.route("tan", "complex64")) == ("pass", "host")


def test_tf32_is_noticed_and_avoided_without_setting_anything(metal):
    metal.tf32 = True
    b = metal.backend("gpu", hardware="Apple M5")
    assert status(b.raw, TF32_CASE) == "fail"
    with pytest.warns(RuntimeWarning, match="MLX_ENABLE_TF32=0"):
        assert b.route("matmul", "float32") == "host"
    products = xbackend_suites.cases(
        op=("matmul", "linear", "conv2d", "attention", "einsum"), dtype="float32"
    )
    assert failures(b, products[::5]) == {}
    assert "MLX_ENABLE_TF32" not in os.environ


def test_products_stay_on_the_gpu_where_tf32_is_off_or_asked_for(metal, monkeypatch):
    assert metal.backend("gpu", hardware="Apple M5").route("matmul", "float32") == "native"
    metal.tf32 = True
    monkeypatch.setenv("MLX_ENABLE_TF32", "1")
    assert metal.backend("gpu", hardware="Apple M5").route("matmul", "float32") == "native"


def test_a_gpu_that_cannot_compute_is_unavailable(metal):
    def broken(*args, **kwargs):
        raise RuntimeError("[metal::Device] Unable to build metal library")

    assert MlxBackend.find_device(None) == "gpu"
    with mock.patch.object(mx, "ones", broken):
        assert MlxBackend.find_device(None) == "cpu"
        with pytest.raises(xb.BackendUnavailable, match=r"Unable to build.*mlx-cpu"):
            MlxBackend.find_device("gpu")


def test_nothing_is_added_where_there_is_no_gpu(monkeypatch):
    monkeypatch.setattr(mx, "device_count", lambda device: 0, raising=False)
    b = MlxBackend("cpu")
    assert not hasattr(b.add, "__wrapped__")
    assert repairs_for(b, "gpu") == []


def test_a_first_use_inside_mlxs_own_transforms(metal, gpu):
    z = gpu.asarray([0.5 + 0.25j])
    grad = mx.grad(lambda z: gpu.sum(gpu.real(gpu.asinh(z))))(z)
    np.testing.assert_allclose(gpu.to_numpy(grad), np.conj((1 + (0.5 + 0.25j) ** 2) ** -0.5), rtol=1e-5)
    np.testing.assert_allclose(gpu.to_numpy(mx.vmap(gpu.atanh)(z)), np.arctanh(0.5 + 0.25j), rtol=1e-5)
    assert {"arcsinh", "arctanh"} <= ran_on(metal, "cpu")


def test_waiting_for_float64_beside_work_on_the_gpu(gpu):
    def nest():
        return {"single": gpu.add(gpu.ones(2), 1), "double": gpu.add(gpu.ones(2, dtype="float64"), 1)}

    with pytest.raises(ValueError, match="float64"):
        mx.eval(list(nest().values()))
    gpu.synchronize(nest())
    params, _ = gpu.optimizer_step(xb.SGD(lr=1.0), nest(), nest())
    assert [gpu.to_numpy(x).tolist() for x in params.values()] == [[0, 0]] * 2


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_suite_keeps_its_own_float64_off_the_gpu(metal, device):
    assert failures(metal.backend(device), xbackend_suites.cases(dtype="float64", profile="full")) == {}


def test_the_mock_sends_nothing_to_a_real_gpu(monkeypatch):
    chosen, seen, real_stream, real_add = [], [], mx.stream, mx.add

    @contextmanager
    def stream(device):
        chosen.append(device)
        with real_stream(device):
            yield
        chosen.pop()

    def add(x1, x2):
        seen.append(chosen[-1:])
        return real_add(x1, x2)

    add.__nb_signature__ = "stream"
    monkeypatch.setattr(mx, "stream", stream)
    monkeypatch.setattr(mx, "add", add)
    with simulated_metal():
        for device in (mx.cpu, mx.gpu, None):
            mx.add(mx.array(1), mx.array(1), stream=device)
    assert seen == [[mx.cpu]] * 3
