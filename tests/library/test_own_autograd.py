"""Every op, and so every repair, under the frameworks' own autograd."""

import numpy as np
import pytest
import torch
from library_helpers import assert_near
from op_calls import CALLS, operands, weighted_sum

import xbackend as xb


def by_backward(loss, x, y):
    for leaf in (x, y):
        if isinstance(leaf, torch.Tensor):
            leaf.requires_grad_()
        else:
            leaf.stop_gradient = False
    loss(x, y).backward()
    return [x.grad, y.grad]


def by_torch_func(loss, x, y):
    return torch.func.grad(loss, argnums=(0, 1))(x, y)


def by_mx_grad(loss, x, y):
    import mlx.core as mx

    return mx.grad(loss, argnums=(0, 1))(x, y)


def by_paddle_grad(loss, x, y):
    import paddle

    x.stop_gradient = y.stop_gradient = False
    return paddle.grad(loss(x, y), [x, y])


pytestmark = pytest.mark.parametrize(
    ("b", "gradients"),
    [
        ("torch-cpu", by_backward),
        ("torch-cpu", by_torch_func),
        ("mlx-cpu", by_mx_grad),
        ("paddle-cpu", by_backward),
        ("paddle-cpu", by_paddle_grad),
    ],
    indirect=["b"],
)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_every_op_has_the_gradient_that_backward_gives(b, gradients, dtype):
    compared = 0
    for name, call in CALLS.items():

        def loss(x, y, call=call):
            return weighted_sum(b, [call(b, x, y), x, y])

        try:
            _, expected = b.backward(lambda pair: loss(*pair), operands(b, dtype))
        except TypeError:
            assert dtype == "complex64", name
            continue
        slack = 16 * b.finfo(dtype).eps
        assert_near(gradients(loss, *operands(b, dtype)), expected, slack, slack, label=name)
        compared += 1
    assert compared > 90


# Each is wrong in at least one framework: a loss, its input and dtype, and the true gradient.
REPAIRED = {
    "clipped softmax": (lambda b, x: b.log_softmax(x)[1], [200, 0], "float32", [-1, 1]),
    "16-bit sum": (
        lambda b, x: b.sum(b.embedding(x, b.zeros(2048, dtype="int64"))),
        [[1]],
        "bfloat16",
        [[2048]],
    ),
    "product at a zero": (lambda b, x: b.prod(x), [0, 2, 3], "float32", [6, 0, 0]),
    "overflowing square": (lambda b, x: b.sum(b.asinh(x)), [1e30], "float32", [1e-30]),
    "large negative silu": (lambda b, x: b.sum(b.silu(x)), [-1e4], "float32", [0]),
    "real to complex": (lambda b, x: b.sum(b.abs(b.astype(x, "complex64"))), [-2], "bfloat16", [-1]),
    "equal values": (lambda b, x: b.std(x), [1, 1], "float32", [0, 0]),
    "ignored rows": (lambda b, x: b.cross_entropy(x, b.asarray([-100])), [[1, 2]], "float32", [[0, 0]]),
}


@pytest.mark.parametrize("fault", REPAIRED)
def test_repairs_hold(b, gradients, fault):
    loss, values, dtype, expected = REPAIRED[fault]
    got = gradients(lambda x, y: b.add(loss(b, x), y), b.asarray(values, dtype), b.ones(()))
    assert_near(got[0], np.array(expected), atol=0)


def test_bad_values_still_raise(b, gradients):
    with pytest.raises(IndexError, match="ids"):
        gradients(lambda x, y: b.sum(b.embedding(x, b.asarray([4]))), *operands(b))
    with pytest.raises(xb.LinAlgError):
        gradients(lambda x, y: b.sum(b.inv(b.multiply(x, 0))), *operands(b))
