"""What a result must not depend on: donations, threads, the framework's contexts and nested gradients."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend.adapters._mlx.tracing import in_a_transform


def values(b, nest):
    return xb.tree_map(lambda x: b.to_numpy(x).tolist(), nest)


@pytest.mark.parametrize("donated", ["source", "snapshot"])
def test_a_donation_leaves_the_other_side_of_stop_gradient_alone(b, donated):
    for donate in (
        lambda x: b.optimizer_step(xb.AdamW(0.5), x, b.ones(2), donate=True)[0],
        lambda x: b.slice_update(x, b.zeros(1), 0, 0, donate=True),
    ):
        pair = {"source": b.ones(2)}
        pair["snapshot"] = b.stop_gradient(pair["source"])
        assert values(b, donate(pair.pop(donated)))[0] < 1
        assert list(values(b, pair).values()) == [[1, 1]]


def test_a_tensor_in_the_closure_of_custom_vjp_is_a_constant(b):
    def loss(x, w):
        return b.sum(b.custom_vjp(lambda x: b.multiply(x, w), lambda _, out, g: (b.multiply(g, w),))(x))

    x, w = b.ones(2), b.full(2, 3.0)
    assert values(b, b.backward(lambda both: loss(*both), [x, w])[1]) == [[3, 3], [0, 0]]
    assert values(b, b.backward(lambda w: loss(x, w), w)[1]) == [0, 0]


def recomputed(b, fn):
    return b.custom_vjp(fn, lambda primals, out, g: b.vjp(fn, primals, g)[1])


def test_a_rule_may_take_a_gradient_as_checkpointing_does(b):
    def layer(x, w):
        return b.multiply(b.square(x), w)

    def loss(params, layer):
        return b.sum(layer(layer(*params), params[1]))

    params = [b.asarray([1.0, 2.0]), b.asarray([3.0, 0.5])]
    expected = values(b, b.backward(lambda p: loss(p, layer), params))
    for wrapped in (recomputed(b, layer), recomputed(b, recomputed(b, layer))):
        assert values(b, b.backward(lambda p, wrapped=wrapped: loss(p, wrapped), params)) == expected


def test_paddle_refuses_the_nested_gradients_that_would_end_the_process():
    b = xb.get_backend("paddle-cpu")
    x = b.ones(2)
    with pytest.raises(xb.Unsupported, match="as a primal"):
        b.backward(lambda p: b.sum(recomputed(b, lambda x: b.multiply(x, p))(p)), x)
    with pytest.raises(xb.Unsupported, match="first derivatives"):
        b.jvp(recomputed(b, b.square), (x,), (x,))


def test_a_synchronized_result_is_read_from_any_thread(b):
    x = b.add(b.ones(2), 1)
    b.synchronize(x)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(values, b, x).result() == [2, 2]


def test_mlx_names_the_cure_for_a_result_that_is_pending_in_another_thread():
    b = xb.get_backend("mlx-cpu")
    x = b.add(b.ones(2), 1)
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match=r"Call b\.synchronize"):
        pool.submit(b.to_numpy, x).result()
    assert values(b, x) == [2, 2]


def test_mlx_knows_when_a_transform_is_running():
    script = """
import mlx.core as mx
from xbackend.adapters._mlx.tracing import in_a_transform
seen = []
def look(x):
    seen.append(in_a_transform())
    return x
def after_an_inner_gradient(x):
    return look(mx.grad(mx.sin)(x))
x = mx.array(1.0)
look(x), look(x), mx.grad(look)(x), look(x), mx.grad(after_an_inner_gradient)(x), mx.compile(look)(x)
print(*map(int, seen[1:]))
"""
    environment = {name: value for name, value in os.environ.items() if name != "MLX_DISABLE_COMPILE"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.stdout.split() == ["0", "1", "0", "1", "1"], done.stderr
    assert mx.grad(lambda x: x * in_a_transform())(mx.array(1.0)).item() == 1


@pytest.mark.parametrize("inner", ["maximum", "floor", "dropout"])
def test_a_dropped_gradient_is_zero_beside_an_infinite_one(b, inner):
    drop, x, expected = {
        "maximum": (lambda x: b.maximum(x, 0), [-1.0, 4.0], [0, 0.25]),
        "floor": (b.floor, [0.5], [0]),
        "dropout": (lambda x: b.dropout(x, 1.0, seed=0), [4.0], [0]),
    }[inner]
    assert values(b, b.backward(lambda x: b.sum(b.sqrt(drop(x))), b.asarray(x))[1]) == expected


def test_the_mean_of_more_ones_than_float32_can_count(b):
    assert values(b, b.mean(b.ones(2**25))) == 1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sum_over_several_short_axes_does_not_drift(b, dtype):
    x, ones = b.full((2048, 2048), 0.8, dtype=dtype), b.ones((2048, 2048), dtype=dtype)
    scale = b.ones((1,), dtype=dtype)
    by_scale = b.vjp(lambda scale: b.einsum("ij,k->ijk", ones, scale), (scale,), b.expand_dims(x, 2))[1][0]
    for total in (b.einsum("ij,ij", x, ones), b.einsum("ij->", x), b.tensordot(x, ones), by_scale):
        expected = b.to_numpy(x)[0, 0].astype(float) * 2**22
        np.testing.assert_allclose(b.to_numpy(total).astype(float), expected, rtol=2e-4)


def test_autocast_narrows_no_factorization_or_optimizer():
    b = xb.get_backend("torch-cpu")
    x = b.normal((4, 3), seed=0)

    def results():
        gradient = b.backward(lambda x: b.sum(b.pinv(x)), x)[1]
        return values(b, [b.pinv(x), gradient, b.optimizer_step(xb.Muon(0.1), x, x)[0]])

    with torch.autocast("cpu"):
        assert b.dtype(b.matmul(x, x.T)) == "bfloat16"
        inside = results()
    assert inside == results()


def test_the_default_dtype_of_torch_changes_no_result():
    b = xb.get_backend("torch-cpu")
    torch.set_default_dtype(torch.float64)
    try:
        ids = b.arange(3)
        results = [op(ids, 0.1) for op in (b.add, b.subtract, b.multiply, b.divide)] + [
            b.sqrt(ids),
            b.mean(ids),
        ]
    finally:
        torch.set_default_dtype(torch.float32)
    assert {b.dtype(x) for x in results} == {"float32"}


def test_a_constant_made_in_inference_mode_takes_part_in_a_gradient():
    b = xb.get_backend("torch-cpu")
    with torch.inference_mode():
        scale, ids = b.full((2, 2), 3.0), b.asarray([1, 1])
    _, gradient = b.backward(
        lambda x: b.sum(b.embedding(b.matmul(b.multiply(x, scale), scale), ids=ids)), b.ones((2, 2))
    )
    assert values(b, gradient) == [[0, 0], [36, 36]]


def test_a_far_diagonal_takes_no_memory():
    assert xb.get_backend("torch-cpu").eye(2, k=10**7).untyped_storage().nbytes() == 16


def test_a_save_keeps_the_permissions_of_the_file(b, tmp_path):
    path = tmp_path / "private.safetensors"
    path.touch(0o600)
    b.save(path, b.ones(1))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_save_clears_up_after_a_killed_one_of_the_same_file(tmp_path):
    script = """
import os, sys, xbackend as xb
os.fsync = lambda _: os._exit(1)
xb.get_backend("mlx-cpu").save(sys.argv[1], 1)
"""
    for name in ("first", "second"):
        subprocess.run([sys.executable, "-c", script, tmp_path / name])
    assert len(list(tmp_path.glob(".*.partial"))) == 2
    b = xb.get_backend("mlx-cpu")
    b.save(tmp_path / "first", b.ones(1))
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    assert np.array_equal(b.load(tmp_path / "first"), [1])
