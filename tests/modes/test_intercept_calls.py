"""Each intercepted spelling: the native value and gradient to rounding, and the same bits alone."""

import operator
import os

import mlx.core as mx
import mlx.nn
import numpy as np
import paddle
import pytest
import torch

import xbackend as xb

F, PF, aten = torch.nn.functional, paddle.nn.functional, torch.ops.aten
SHAPE = (3, 2, 5, 37)

# Each takes a batch `x`, and `w(*shape)`, which gives the same weights every time.
EVERYWHERE = {
    "operator": lambda x, w: x @ w(37, 9),
    "vector": lambda x, w: x @ w(37),
    "power": lambda x, w: (x**2 + 1) ** 0.3 + x**3,
    "methods": lambda x, w: (x.exp().log1p().sqrt() + x.sin() * x.cos() + 1).rsqrt(),
    "reductions": lambda x, w: x.sum(-1) + x.mean(-1) + x.var(-1) + x.std(-1) + x.logsumexp(-1) + x.prod(-1),
    "several axes": lambda x, w: x.sum((1, 3)),
    "cumsum": lambda x, w: x.cumsum(-1),
    "power of a number": lambda x, w: 1.7**x,
}
TORCH = {
    "linear": lambda x, w: F.linear(x, w(9, 37), w(9)) + F.linear(x[:, :1, -1:], w(9, 37), w(9)),
    "einsum": lambda x, w: torch.einsum("bhtd,bhsd->bts", x, x),
    "baddbmm": lambda x, w: torch.baddbmm(w(5), x[:, 0], x[:, 1].mT, beta=0.5, alpha=2),
    "addmv": lambda x, w: torch.addmv(w(1), x[:, 0, 0], w(37)),
    "in place": lambda x, w: x[:, 0, 0].clone().addmm_(x[:, 1, 1], w(37, 37)).mul(0.1).exp_().clone(),
    "softmax": lambda x, w: x.softmax(-1) + x.log_softmax(2),
    "norms": lambda x, w: F.layer_norm(x, (5, 37), w(5, 37), w(5, 37)) + F.rms_norm(x, [37], w(37)),
    "group norm": lambda x, w: F.group_norm(x, 2, w(2), w(2)),
    "normalize": lambda x, w: F.normalize(x, dim=-1) + F.normalize(x, p=3, dim=-1),
    "var_mean": lambda x, w: sum(torch.var_mean(x, (2, 3), correction=0, keepdim=True)),
    "activations": lambda x, w: (
        F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + x.sigmoid() + x.tanh() + x.erf()
    ),
    "formulas": lambda x, w: F.softplus(x) + F.elu(x) + F.celu(x) + F.mish(x) + F.glu(x, 1),
    "binary": lambda x, w: 2**x + x.exp2() + torch.atan2(x, w(37)) + torch.logaddexp(x, w(37)),
    "alpha": lambda x, w: torch.add(x, x * x, alpha=0.3).sub(x, alpha=0.7),
    "complex": lambda x, w: (torch.complex(x, x + 1) * torch.complex(x * x, x) / (2 + 1j)).real,
    "conjugate": lambda x, w: (torch.complex(x, x * x) @ torch.complex(w(9, 37), w(37)).mH).imag,
    "strided result": lambda x, w: x.mT.exp().mT.view(len(x), -1),
    "causal attention": lambda x, w: F.scaled_dot_product_attention(x[:, :, :3], x, x, is_causal=True),
    "grouped attention": lambda x, w: F.scaled_dot_product_attention(
        x, x[:, :1], x[:, 1:], attn_mask=w(5, 5), scale=0.1, enable_gqa=True
    ),
    "3-D attention": lambda x, w: F.scaled_dot_product_attention(x[:, 0], w(4, 37), w(4, 6)),
    "5-D attention": lambda x, w: F.scaled_dot_product_attention(
        x[:, :, None], w(2, 4, 37), w(2, 4, 6), w(5, 4)
    ),
    "conv2d": lambda x, w: F.conv2d(x, w(4, 1, 3, 3), w(4), stride=(1, 2), padding=1, groups=2),
    "conv1d": lambda x, w: F.conv1d(x[:, 0], w(4, 5, 3), padding="same", dilation=2),
    "convolution": lambda x, w: torch.convolution(x, w(4, 2, 3, 3), w(4), [1], [1], [1], False, [0], 1),
    "ATen layers": lambda x, w: aten.conv1d.padding(
        aten.layer_norm(x[:, 0], [37]), w(4, 5, 3), None, [1], "same"
    ),
    "distance": lambda x, w: F.pairwise_distance(x, w(37)),
    "cross entropy": lambda x, w: F.cross_entropy(x[:, 0, 0], torch.full((len(x),), 3), reduction="none"),
}
MLX = {
    "addmm": lambda x, w: mx.addmm(w(9), x, w(37, 9), alpha=2.0, beta=0.5, stream=mx.cpu),
    "einsum": lambda x, w: mx.einsum("bhtd,bhsd->bts", x, x),
    "tensordot": lambda x, w: mx.tensordot(x, w(5, 37)) + mx.inner(x[:, :, 0], w(37)),
    "softmax": lambda x, w: mx.softmax(x, -1, precise=True) + mx.softmax(x, axis=(3, 1)),
    "cumsum backwards": lambda x, w: mx.cumsum(x, 2, reverse=True, inclusive=False),
    "norms": lambda x, w: mx.fast.layer_norm(x, w(37), None, 1e-5) + mx.fast.rms_norm(x, w(37), 1e-5),
    "activations": lambda x, w: (
        mx.sigmoid(x) + mx.erf(x) + mx.arctan(x) + mx.power(2.0, x) + mx.var(x, -1, True, 1)
    ),
    "attention": lambda x, w: mx.fast.scaled_dot_product_attention(
        x[:, :, :3], x[:, :1], x[:, 1:], scale=0.1, mask="causal"
    ),
    "linear": lambda x, w: mx.addmm(w(9), x, w(9, 37).T),
    "other names": lambda x, w: mx.atan2(x, w(37)) + mx.atan(x) + mx.pow(x, 3) + mx.cumulative_sum(x, -1),
    "in place": lambda x, w: operator.ipow(operator.imatmul(x * x + 1, w(37, 37).abs()), 0.3),
    "conv2d": lambda x, w: mx.conv2d(x, w(4, 2, 3, 37), stride=(1, 2), padding=1),
    "conv1d": lambda x, w: mx.conv1d(x[:, 0], w(4, 3, 37), padding=2, dilation=2),
}
PADDLE = {
    "linear": lambda x, w: PF.linear(x, w(37, 9), w(9)),
    "matmul": lambda x, w: paddle.matmul(input=x, other=w(9, 37), transpose_y=True),
    "einsum": lambda x, w: paddle.einsum("bhtd,bhsd->bts", x, x),
    "addmm": lambda x, w: paddle.addmm(w(1, 9), x[:, 0, 0], w(37, 9), beta=0.5, alpha=2.0),
    "dot": lambda x, w: paddle.dot(x[:, 0, 0], x[:, 1, 1]) + paddle.mv(x[:, 0, 0], w(37)),
    "sum": lambda x, w: x.sum(dim=-1, keepdim=True) + x.sum(2, "float32", True) + x.sum(1, True),
    "softmax": lambda x, w: PF.softmax(x) + PF.log_softmax(x, 2),
    "layer norm": lambda x, w: PF.layer_norm(x, 37),
    "activations": lambda x, w: (
        PF.gelu(x) + PF.gelu(x, True) + PF.silu(x) + PF.sigmoid(x) + PF.tanh(x) + x.erf()
    ),
    "attention": lambda x, w: PF.scaled_dot_product_attention(x[:, :1], x, x, is_causal=True),
    "masked attention": lambda x, w: PF.scaled_dot_product_attention(x, x, x, w(1, 5, 2, 2), scale=0.1),
    "other names": lambda x, w: paddle.linalg.matmul(paddle.special.expm1(x), w(37, 9)),
    "atan2": lambda x, w: paddle.atan2(x, w(37)),
    "in place": lambda x, w: (x * 0.1).exp_() + PF.softmax_(x * 2) + (x * x + 1).rsqrt_() + (x * 2).tanh_(),
    "conv2d": lambda x, w: PF.conv2d(x, w(4, 1, 3, 3), w(4), stride=(1, 2), padding=1, groups=2),
    "conv2d same": lambda x, w: PF.conv2d(x, w(4, 37, 2, 2), padding="SAME", data_format="NHWC"),
    "conv1d": lambda x, w: PF.conv1d(x[:, 0], w(4, 5, 3), padding=2, dilation=2),
}
CALLS = [
    pytest.param(f"{framework}-cpu", call, id=f"{framework}-{name}")
    for framework, calls in (("torch", TORCH), ("mlx", MLX), ("paddle", PADDLE))
    for name, call in (EVERYWHERE | calls).items()
]


def weights(b):
    return lambda *shape: b.asarray(np.random.default_rng(shape).standard_normal(shape, dtype=np.float32))


@pytest.mark.parametrize(("backend", "call"), CALLS)
def test_a_call_keeps_its_meaning_and_loses_its_batch(backend, call):
    b = xb.get_backend(backend)
    w, batch = weights(b), b.to_numpy(weights(b)(*SHAPE))

    def value_and_gradient(samples):
        x = b.asarray(samples)
        out = call(x, w)
        cotangent = b.broadcast_to(w(1, *out.shape[1:]), tuple(out.shape))
        _, (gradient,) = b.vjp(lambda x: call(x, w), (x,), cotangent)
        return b.to_numpy(out), b.to_numpy(gradient)

    native = value_and_gradient(batch)
    with xb.set_batch_invariant_mode(True):
        together, alone = value_and_gradient(batch), value_and_gradient(batch[1:2])
    for expected, found, single in zip(native, together, alone, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max(), strict=True)
        assert single.tobytes() == found[1:2].tobytes()


def test_integer_sums_and_powers_stay_exact(b):
    x = b.asarray(np.array([[2**24 + 1, 2], [3, 4]], np.int64))
    with xb.set_batch_invariant_mode(True):
        found = [x.sum(1), x.cumsum(1)[:, 1], (x**1).sum(1)]
    for sums in found:
        np.testing.assert_array_equal(b.to_numpy(sums), np.array([2**24 + 3, 7]), strict=True)


def test_mlx_keeps_no_trace_from_the_other_side_of_a_block():
    traces = []
    compiled = mx.compile(lambda x: traces.append(None) or x @ x)
    x = mx.ones((2, 2))
    compiled(x)
    with xb.set_batch_invariant_mode(True):
        compiled(x)
    compiled(x)
    assert len(traces) == 2 + bool(os.environ.get("MLX_DISABLE_COMPILE"))


def test_mlx_layers_and_in_place_product():
    b, layer, x = xb.get_backend("mlx-cpu+invariant"), mlx.nn.Linear(8, 8, bias=False), mx.ones((2, 8))
    alias = x
    with xb.set_batch_invariant_mode(True):
        out = layer(x)
        x @= layer.weight.T
    assert mx.array_equal(out, b.linear(mx.ones((2, 8)), layer.weight)) and mx.array_equal(alias, out)


def test_paddle_refuses_auto_cast():
    x, core = paddle.ones((4, 4)), paddle.base.core
    core._get_amp_attrs()._amp_level = core.AmpLevel.O1  # `auto_cast` sets this on a GPU only
    try:
        with xb.set_batch_invariant_mode(True), pytest.raises(xb.Unsupported, match="auto_cast"):
            paddle.matmul(x, x)
    finally:
        core._get_amp_attrs()._amp_level = core.AmpLevel.O0


def test_paddle_norms_with_weights():
    """Against torch: Paddle's own gradient is wrong here, and its CPU has no rms_norm."""
    found = []
    for name, norms in (
        ("torch", lambda x, w: F.layer_norm(x, (5, 37), w) + F.rms_norm(x, (5, 37), w, 1e-5)),
        ("paddle", lambda x, w: PF.layer_norm(x, [5, 37], w.flatten()) + PF.rms_norm(x, [5, 37], w)[0]),
    ):
        b = xb.get_backend(f"{name}-cpu")
        w = weights(b)
        with xb.set_batch_invariant_mode(name == "paddle"):
            out, gradients = b.vjp(norms, (w(*SHAPE), w(5, 37)), b.flip(w(*SHAPE)))
        found.append([b.to_numpy(each) for each in (out, *gradients)])
    for expected, ours in zip(*found, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-5)
