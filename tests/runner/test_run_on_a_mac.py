"""What the runner meets on a Mac and not on Linux, with those facts mocked."""

import time

import psutil
import pytest

import xbackend as xb
from xbackend_suites._cli.doctor import _examine
from xbackend_suites._model.errors import UsageError
from xbackend_suites._runner import backends, machine, worker


def test_a_blocked_worker_times_out_though_psutil_calls_it_running(monkeypatch):
    monkeypatch.setattr(psutil, "MACOS", True)
    monkeypatch.setattr(psutil.Popen, "status", lambda self: psutil.STATUS_RUNNING)
    with worker.Worker() as child, pytest.raises(worker.NoAnswer, match="no answer in 1 s"):
        # Counted as waiting for a core, this would have 20 s, and end in time.
        child.call(time.sleep, 15, limit=1)


@pytest.fixture(params=["Apple Paravirtual device", None])
def hosted_mac(request, monkeypatch):
    gpu, real = xb.get_backend("mlx-cpu").with_ops("mlx-gpu"), xb.get_backend
    gpu.device, gpu.hardware = "gpu", request.param
    monkeypatch.setattr(machine, "processor", lambda: "Apple M1 (Virtual)")
    monkeypatch.setattr(xb, "get_backend", lambda name: real(name) if "cpu" in name else gpu)
    monkeypatch.delenv(backends.REQUIRE_GPU, raising=False)
    return gpu


def test_a_virtual_gpu_is_used_only_by_name_and_never_published(hosted_mac, monkeypatch):
    assert backends.load_backend("mlx").name == "mlx-cpu"
    assert backends.load_backend("mlx-gpu", cpu_fallback=True).name == "mlx-cpu"
    assert not backends.is_simulated(backends.load_backend("mlx"))
    assert backends.recorded_name("mlx-gpu", backends.load_backend("mlx-gpu")) == "mlx-gpu+simulated"
    monkeypatch.setenv(backends.REQUIRE_GPU, "1")
    with pytest.raises(UsageError, match="virtual machine's GPU"):
        backends.load_backend("mlx-gpu")


def test_a_real_gpu_is_used(hosted_mac):
    hosted_mac.hardware = "Apple M2 Pro"
    assert backends.recorded_name("mlx", backends.load_backend("mlx")) == "mlx-gpu"


def test_doctor_finds_that_paddle_cannot_load_its_lapack(monkeypatch):
    import paddle

    def unloadable(*_):
        raise RuntimeError("The third-party dynamic library (liblapack.3.dylib) is not configured correctly.")

    monkeypatch.setattr(paddle.linalg, "svdvals", unloadable)
    works, finding = _examine("paddle-cpu")
    assert not works and finding.endswith("brew install gcc")
