"""Ops and their repairs under torch.compile(fullgraph=True) and mx.compile."""

from functools import partial

import mlx.core as mx
import numpy as np
import pytest
import torch
from library_helpers import assert_near
from op_calls import CALLS, operands, weighted_sum

import xbackend as xb

pytestmark = pytest.mark.parametrize("b", ["torch-cpu", "mlx-cpu"], indirect=True)
# No compiler can know the shapes of their results.
SHAPED_BY_VALUES = ("nonzero", "unique_all", "unique_counts", "unique_inverse", "unique_values")
FAMILIES = sorted({xb.OPS[name] for name in CALLS} - {"linalg"})


@pytest.fixture
def compiled(b):
    if b.framework == "torch":
        torch.compiler.reset()
        yield partial(torch.compile, fullgraph=True, backend="aot_eager")
    else:
        mx.enable_compile()
        yield mx.compile
        mx.disable_compile()


def assert_as_eager(b, compiled, fn, *args, values=True):
    got, expected = xb.tree_leaves(compiled(fn)(*args)), xb.tree_leaves(fn(*args))
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in expected]
    if values:
        assert_near(got, expected, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_op(b, compiled, family):
    calls = [call for name, call in CALLS.items() if xb.OPS[name] == family and name not in SHAPED_BY_VALUES]

    def fn(x, y):
        return [xb.tree_leaves(call(b, x, y)) for call in calls]

    # MLX runs a C++ compiler for each fused kernel that is evaluated, and these families have dozens.
    only_traced = b.framework == "mlx" and family in (
        "arithmetic",
        "attention",
        "nn",
        "statistics",
        "training",
    )
    assert_as_eager(b, compiled, fn, *operands(b), values=not only_traced)


@pytest.mark.parametrize(("dtype", "names"), [("float32", ["asinh", "prod"]), ("bfloat16", ["embedding"])])
def test_repaired_gradients(b, compiled, dtype, names):
    def loss(x, y):
        return weighted_sum(b, [y, *[CALLS[name](b, x, y) for name in names]])

    x, y = operands(b, dtype)
    expected = b.backward(lambda pair: loss(*pair), (x, y))[1]
    if b.framework == "mlx":
        got = compiled(mx.grad(loss, argnums=(0, 1)))(x, y)
    else:
        got = torch.autograd.grad(compiled(loss)(x.requires_grad_(), y.requires_grad_()), (x, y))
    assert_near(got, expected, rtol=16 * b.finfo(dtype).eps, atol=16 * b.finfo(dtype).eps)


def test_repaired_values(b, compiled):
    def fn(zeros, nan):
        nothing = b.full((4096,), -100)
        loss = b.cross_entropy(b.reshape(zeros, (-1, 1)), nothing)
        return b.softmax(zeros)[0], b.cumulative_sum(b.exp(zeros))[-1], b.sign(nan), loss

    assert_near(compiled(fn)(b.zeros(4096, dtype="bfloat16"), b.asarray(np.nan)), [2**-12, 4096, np.nan, 0])


def test_numbers_on_either_side_and_mixed_dtypes(b, compiled):
    def fn(x, half, ints):
        both_ways = [(op(2, x), op(x, 2)) for op in (b.add, b.subtract, b.multiply, b.divide, b.pow, b.less)]
        mixed = b.matmul(x, half), b.add(half, 1j), b.divide(ints, half), b.subtract(b.less(x, 0.5), ints)
        return both_ways, mixed, b.multiply(half, 1e5), b.where(b.less(x, 0.5), 1, 0.5), b.add(ints, 0.5)

    args = [operands(b, dtype)[0] for dtype in ("float32", "float16", "int32")]
    assert_as_eager(b, compiled, fn, *args, values=b.framework == "torch")


def test_making_tensors(b, compiled):
    def fn(x):
        filled = b.full((2,), 1e9), b.zeros(2), b.eye(3, k=1), b.arange(0, 1, 0.25), b.linspace(0, 1, 3)
        drawn = b.normal(2, seed=1), b.uniform(2, -1, 1, seed=(1, 2)), b.randint(2, 0, 9, seed=-1)
        given = b.asarray([1, 2.5]), b.asarray(np.arange(3, dtype="int32")), b.asarray([x, x])
        return filled, drawn, given

    assert_as_eager(b, compiled, fn, b.ones(2))


def test_seeds_and_lengths_that_change_from_call_to_call(b, compiled):
    def fn(x, step):
        return (
            b.dropout(x, 0.5, seed=(7, step, 1)),
            b.categorical(x, seed=step),
            b.mean(b.rope(x, offset=step)),
        )

    traced = compiled(fn)
    # More calls than torch would compile anew for.
    for step in range(12 if b.framework == "torch" else 2):
        x = b.normal((2 + step, 4), seed=step)
        assert_near(traced(x, step), fn(x, step))


@pytest.mark.parametrize("mode", [None, "raw", "invariant"])
def test_backend_of(b, compiled, mode):
    assert_as_eager(b, compiled, lambda x: xb.backend_of(x, mode).softmax(x), operands(b)[0])


def test_a_muon_step(b, compiled):
    opt = xb.Muon(0.1, ns_steps=1)
    assert_as_eager(b, compiled, lambda x, y: b.optimizer_step(opt, x, y)[0], *operands(b))


def test_a_whole_training_step(b, compiled):
    def step(params, state, x, rate):
        def loss(p):
            return b.mean(b.asinh(b.linear(x, p["w"]))), b.argmax(x)

        _, grads = b.backward(loss, params, has_aux=True)
        return b.optimizer_step(xb.AdamW(rate), params, b.clip_grad_norm(grads, 0.1)[0], state)

    def train(step):
        w, x = operands(b)
        params, state = {"w": w}, None
        # torch keeps an int symbolic, and gives up after 8 graphs. MLX would compile anew for each value.
        for count in range(1, 13 if b.framework == "torch" else 4):
            if state and b.framework == "mlx":
                state["step"] = b.asarray(state["step"], "float32")
            params, state = step(params, state, x, b.asarray(0.1 / count))
        return params, state

    assert_near(train(compiled(step)), train(step), atol=1e-4)


def test_bad_ids_give_nan(b, compiled):
    def fn(x, ids):
        per_id = [
            b.embedding(x, ids)[:, 0],
            b.take(x[0], ids),
            b.take_along_axis(x[0], ids),
            b.cross_entropy(x, ids, reduction="none"),
        ]
        return per_id, [b.cross_entropy(x, ids), b.index_add(x, ids, x)]

    x, _ = operands(b)
    traced = compiled(fn)
    per_id, whole = traced(x, b.asarray([1, 4, -5, 2**40]))
    assert [np.isnan(b.to_numpy(out)).tolist() for out in per_id] == [[False, True, True, True]] * 4
    assert all(np.isnan(b.to_numpy(out)).all() for out in whole)
    assert_near(traced(x, b.arange(4)), fn(x, b.arange(4)))
