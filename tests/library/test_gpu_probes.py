"""Repairs whose limits were learnt on a CPU, on a pretended GPU that has the CPU's kernels."""

import mlx.core as mx
import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend._core.layer import Site
from xbackend._core.op import DECLARED
from xbackend.repairs import Repair, composed


def as_a_gpu(name, **kernels):
    """The adapter with its shared repairs, and `kernels` in place of the framework's."""
    cpu = xb.get_backend(name)

    class Gpu(type(cpu)):
        def _bind(self):
            self.device = "other"
            super()._bind()

        def _natives(self):
            return {**super()._natives(), **kernels}

        @classmethod
        def device_of(cls, x):
            return "other"

    return Gpu()


def has_repair(b, op, dtype, fault):
    return fault in b.explain(op, dtype)


def test_no_probe_finds_a_fault_in_a_kernel_that_is_right(b):
    probed = [layer for layer in b.repairs() if layer.gpu_probe]
    assert probed
    for layer in probed:
        # The contract answers for the parts of a real tensor, so those have no kernel to ask.
        for op in [DECLARED[name] for name in layer.ops if name not in ("real", "imag")]:
            for dtype in set(layer.dtypes) & set(op.domain.dtypes) & set(b.dtypes):
                assert not layer.gpu_probe(Site(b, op, dtype, b._kernels[op.name][dtype])), (op.name, dtype)


def without_nan(x):
    return mx.where(mx.isnan(x), 0, x)


@pytest.mark.parametrize(
    ("name", "op", "kernel", "fault"),
    [
        (
            "mlx-cpu",
            "argmax",
            lambda x, axis, keep: mx.argmax(without_nan(x), axis, keep),
            "NaN is passed over",
        ),
        ("mlx-cpu", "argsort", lambda x, axis, *_: mx.argsort(without_nan(x), axis), "NaN breaks the order"),
        (
            "mlx-cpu",
            "take",
            lambda x, ids, axis: mx.take(x.T.reshape(x.shape), ids, axis),
            "transposed source",
        ),
        ("mlx-cpu", "cos", lambda x: mx.cos(mx.clip(x, -1e9, 1e9)), "aren't reduced"),
        ("mlx-cpu", "sin", lambda x: mx.sin(x) + 0, "sin(−0) is +0"),
        ("torch-cpu", "cosh", lambda x: (x.exp() + (-x).exp()) / 2, "just short of overflow"),
        ("torch-cpu", "remainder", lambda x, y: x - y * torch.floor(x / y), "quotient overflows"),
    ],
)
def test_a_planted_fault_brings_its_repair(name, op, kernel, fault):
    assert has_repair(as_a_gpu(name, **{op: kernel}), op, "float32", fault)


def test_a_gpu_without_the_fault_gets_no_repair_and_the_cpu_no_probe():
    assert not has_repair(as_a_gpu("mlx-cpu"), "argmax", "float32", "NaN is passed over")
    assert not xb.get_backend("mlx-cpu")._stacks["argmax"]["float32"].steps[0].layer.gpu_probe


def test_paddles_cpu_faults_are_found_and_mended_under_another_devices_name():
    b = as_a_gpu("paddle-cpu")
    assert b.to_numpy(b.add(b.ones(2, dtype="bfloat16"), 1)).tolist() == [2, 2]
    assert not b.to_numpy(b.exp(b.full((64,), -np.inf))).any()
    assert np.isposinf(b.to_numpy(b.sqrt(b.full((64,), np.inf)))).all()
    assert not b.to_numpy(b.astype(b.asarray(np.geomspace(1e-30, 1e-20, 50), "float32"), "float16")).any()


def test_a_release_may_end_a_repair_on_one_device_alone():
    cpu = xb.get_backend("mlx-cpu")
    repair = Repair("mean", composed, before={"cpu": cpu.version}, fault="none")
    assert not repair.applies_to(cpu) and repair.applies_to(as_a_gpu("mlx-cpu"))
