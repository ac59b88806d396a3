import mlx.core as mx
import numpy as np
import pytest
import torch
from library_helpers import assert_near, others, run_python

import xbackend as xb
from xbackend._ops import quantization

WEIGHT = np.random.default_rng(0).normal(size=(6, 256)).astype(np.float32)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("group_size", "bits"), [(64, 4), (32, 8), (128, 4)])
def test_every_backend_quantizes_to_the_bits_of_mlx(b, dtype, group_size, bits):
    on_mlx = xb.get_backend("mlx-cpu")
    expected = mx.quantize(on_mlx.asarray(WEIGHT, dtype), group_size, bits)
    got = b.quantize(b.asarray(WEIGHT, dtype), group_size, bits)
    assert b.dtype(got.packed) == ("uint32" if "uint32" in b.dtypes else "int32")
    assert [b.to_numpy(x).tobytes() for x in got] == [on_mlx.to_numpy(x).tobytes() for x in expected]


def test_quantized_weights_saved_by_any_backend_load_on_the_others(b, tmp_path):
    parts = b.quantize(b.asarray(WEIGHT))
    b.save(tmp_path / "saved", {"tuple": parts, "named": parts._asdict()})
    for other in others(b):
        saved = other.load(tmp_path / "saved")
        for loaded in (saved["tuple"], saved["named"].values()):
            assert_near(other.dequantize(*loaded), b.dequantize(*parts))


def test_other_words_are_not_reinterpreted(tmp_path):
    mx.save_safetensors(str(tmp_path / "ids.safetensors"), {"weight": mx.array([[2**31]], mx.uint32)})
    with pytest.raises(xb.Unsupported, match="has no uint32"):
        xb.get_backend("paddle-cpu").load(tmp_path / "ids.safetensors")


def test_the_gradient_keeps_no_dense_matrix():
    b, kept = xb.get_backend("torch-cpu"), []
    parts, x = b.quantize(b.asarray(np.tile(WEIGHT, (50, 1)))), torch.ones(256, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        b.quantized_linear(x, *parts).sum().backward()
    assert 0 < sum(kept) < 50 * WEIGHT.size / 8
    assert_near(x.grad, b.sum(b.dequantize(*parts), axis=0), atol=1e-3)


@pytest.mark.parametrize("mode", ["", "+invariant", "+reproducible"])
@pytest.mark.parametrize("count", [0, 3])
def test_many_blocks_give_what_the_dense_matrix_does(b, mode, count, monkeypatch):
    monkeypatch.setattr(quantization, "_BLOCK", 2 * 256)
    b = xb.get_backend(b.name + mode)
    packed, *factors = b.quantize(b.normal((15, 256), seed=0))
    primals, cotangent = (b.normal((count, 256), seed=1), *factors), b.normal((count, 15), seed=2)
    found = b.vjp(lambda x, *factors: b.quantized_linear(x, packed, *factors), primals, cotangent)
    right = b.vjp(lambda x, *factors: b.linear(x, b.dequantize(packed, *factors)), primals, cotangent)
    assert_near(found, right, rtol=1e-4, atol=1e-3)


PEAKS = """
import xbackend as xb
from xbackend_suites._bench.memory import peak_bytes

b = xb.get_backend("{}")
packed, scales = b.zeros((32768, 512), dtype="int32"), b.ones((32768, 64))
x = b.ones((4, 4096))
b.synchronize(packed, scales)

def total(x):
    return b.sum(b.quantized_linear(x, packed, scales, scales))

print(peak_bytes(b, lambda: total(x)), peak_bytes(b, lambda: b.backward(total, x)))
"""


@pytest.mark.parametrize("name", ["torch-cpu", "paddle-cpu", "mlx-cpu+reproducible"])
def test_a_large_layer_takes_far_less_memory_than_its_dense_matrix(name):
    peaks = run_python(PEAKS.format(name)).split()  # a new process has no freed memory to hide it in
    if "None" in peaks:
        pytest.skip("this system doesn't tell a process its peak memory")
    assert max(map(int, peaks)) < 4 * 32768 * 4096 / 2
