"""What reaches a handler or an observer. None of this depends on how a processor rounds."""

import ast
import operator
from pathlib import Path

import mlx.core as mx
import mlx.nn
import numpy as np
import paddle
import pytest
import torch
from test_intercept_calls import CALLS, SHAPE, weights

import xbackend as xb
from xbackend._core.op import DECLARED
from xbackend._intercept import handlers
from xbackend._intercept.blocks import intercepting, suspended
from xbackend._intercept.calls import for_ops
from xbackend._intercept.translators import ELEMENTARY_FUNCTIONS

F, PF, aten = torch.nn.functional, paddle.nn.functional, torch.ops.aten


class Recorder:
    """Keeps each call that is one of the library's ops, with that op's results."""

    def __init__(self):
        self.seen = []

    def __call__(self, call):
        results, op = call.run(), call.as_op()
        if op is not None:
            copies = list(map(call.backend.to_numpy, op.results(results)))
            self.seen.append(
                (
                    op,
                    copies,
                    call.backend.to_numpy(
                        xb.tree_leaves(getattr(call.backend, op.op)(*op.args, **op.kwargs))[0]
                    ),
                )
            )

    @property
    def ops(self):
        return [op.op for op, _, _ in self.seen]


class WatchedInvariance(handlers.BatchInvariance):
    def __init__(self):
        self.answered = []

    def handle(self, b, op, args):
        result = super().handle(b, op, args)
        if result is not NotImplemented:
            self.answered.append(op)
        return result


@pytest.mark.parametrize(("backend", "call"), CALLS)
def test_a_recorder_sees_each_op_and_its_result_and_changes_no_bit(backend, call):
    b, recorder = xb.get_backend(backend), Recorder()
    w = weights(b)

    def bits():
        out = call(w(*SHAPE), w)
        _, (gradient,) = b.vjp(lambda x: call(x, w), (w(*SHAPE),), w(*out.shape))
        return b.to_numpy(out).tobytes(), b.to_numpy(gradient).tobytes()

    with xb.observe(recorder):
        observed = bits()
    assert observed == bits()
    for op, (result, *_), expected in recorder.seen:
        bound = 1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(result, expected, rtol=0, atol=bound, err_msg=op.op)


def test_a_recorder_sees_an_unmodified_model_in_the_librarys_terms(b):
    nn = {"torch": torch.nn, "mlx": mlx.nn, "paddle": paddle.nn}[b.framework]
    model = nn.Sequential(nn.Linear(8, 6), nn.LayerNorm(6), nn.Sigmoid())
    x, recorder = b.normal((3, 8), seed=0), Recorder()
    with xb.observe(recorder):
        out = model(x)
    assert recorder.ops == ["linear", "layer_norm", "sigmoid"]
    (first, _, _), _, (_, (last_result,), _) = recorder.seen
    assert b.to_numpy(first.args[0]).tobytes() == b.to_numpy(x).tobytes()
    assert last_result.tobytes() == b.to_numpy(out).tobytes() == b.to_numpy(model(x)).tobytes()


def test_a_call_in_place_runs_once_however_often_its_result_is_asked_for():
    for x in (torch.full((2,), 16.0), paddle.full((2,), 16.0)):
        with xb.observe(lambda call: (call.run(), call.run(), call.with_inputs(call.inputs).run())):
            assert x.sqrt_() is x
        assert x.tolist() == [4, 4]


def test_the_innermost_block_has_the_calls(b):
    outer, inner, x = Recorder(), Recorder(), b.ones((2, 2))
    with xb.observe(outer):
        x.exp()
        with xb.observe(inner):
            x.sin()
            with suspended():
                x.log()
        with xb.set_batch_invariant_mode(False):
            x.cos()
    assert [outer.ops, inner.ops] == [["exp", "cos"], ["sin"]]


def test_only_batch_invariance_refuses_what_the_op_cannot_express():
    x = mx.ones((1, 1, 2, 4))

    def attend():
        return mx.fast.scaled_dot_product_attention(x, x, x, scale=1.0, sinks=mx.ones(1))

    with xb.observe(Recorder()):
        observed = attend()
    assert mx.array_equal(observed, attend())
    with xb.set_batch_invariant_mode(True), pytest.raises(xb.Unsupported, match="sinks"):
        attend()


def roads_on(framework, functions, *calls):
    """Each road is an op, and a call of `x` (2, 4, 4) that must reach it."""
    named = [
        (op, name, lambda x, holder=holder, name=name: getattr(holder or x, name)(*[x] * bool(holder)))
        for holder, pattern in functions
        for op in ELEMENTARY_FUNCTIONS
        if hasattr(holder or xb.get_backend(framework).tensor_type, name := pattern.format(op))
    ]
    rest = [(op, str(at), call) for at, (op, call) in enumerate(calls)]
    return [
        pytest.param(f"{framework}-cpu", op, call, id=f"{framework}-{op}-{name}")
        for op, name, call in named + rest
    ]


EVERYWHERE = [
    ("matmul", lambda x: x @ x),
    ("pow", lambda x: x**0.3),
    ("pow", lambda x: 1.7**x),
    ("pow", lambda x: operator.ipow(x, 0.3)),
    ("sqrt", lambda x: x.rsqrt()),
    ("cumulative_sum", lambda x: x.cumsum(1)),
    *[(op, operator.methodcaller(op, 1)) for op in ("sum", "mean", "prod", "logsumexp")],
]
ROADS = [
    *roads_on(
        "torch",
        [(torch, "{}"), (None, "{}_"), (torch.special, "{}")],
        *EVERYWHERE,
        ("matmul", lambda x: torch.vdot(x[0, 0], x[0, 1])),
        ("matmul", lambda x: torch.linalg.matmul(x, x)),
        ("matmul", lambda x: torch.inner(x, x)),
        ("linear", lambda x: F.linear(x, x[0], x[0, 0])),
        ("var", lambda x: x.var(1)),
        ("std", lambda x: x.std(1)),
        ("atan2", lambda x: x.arctan2(x)),
        ("_erf", torch.special.erf),
        ("vector_norm", lambda x: x.norm(dim=1)),
        ("vector_norm", lambda x: F.pairwise_distance(x, x + 1)),
        ("softmax", lambda x: F.softmin(x, 1)),
        ("conv2d", lambda x: F.conv1d(x, x)),
        ("conv2d", lambda x: aten.conv1d.default(x, x)),
        ("conv2d", lambda x: torch.convolution(x, x, None, [1], [0], [1], False, [0], 1)),
        ("layer_norm", lambda x: aten.layer_norm.default(x, [4])),
        ("rms_norm", lambda x: aten.rms_norm.default(x, [4])),
        ("attention", lambda x: aten.scaled_dot_product_attention.default(x, x, x)),
    ),
    *roads_on(
        "mlx",
        [(mx, "{}"), (None, "{}")],
        *EVERYWHERE,
        ("matmul", lambda x: operator.imatmul(x, x)),
        ("linear", lambda x: mlx.nn.Linear(4, 4)(x)),
        ("var", lambda x: x.var(1)),
        ("std", lambda x: x.std(1)),
        ("asin", lambda x: mx.arcsin(x)),
        ("pow", lambda x: mx.pow(x, x)),
        ("atan2", lambda x: mx.arctan2(x, x)),
        ("cumulative_sum", lambda x: mx.cumulative_sum(x, 1)),
        ("_erf", lambda x: mlx.nn.gelu(x)),
        ("logsumexp", lambda x: mlx.nn.log_softmax(x)),
        ("conv2d", lambda x: mlx.nn.Conv1d(4, 2, 3)(x)),
        ("rms_norm", lambda x: mlx.nn.RMSNorm(4)(x)),
        ("attention", lambda x: mlx.nn.MultiHeadAttention(4, 2)(x, x, x)),
    ),
    *roads_on(
        "paddle",
        [(paddle, "{}"), (paddle.tensor, "{}"), (None, "{}"), (None, "{}_")],
        *EVERYWHERE,
        ("matmul", lambda x: paddle.linalg.matmul(x, x)),
        ("matmul", lambda x: paddle.tensordot(x, x[0], 1)),
        ("matmul", lambda x: x[0].clone().addmm_(x[0], x[1])),
        ("bmm", lambda x: paddle.tensor.bmm(x, x)),
        ("vecdot", lambda x: paddle.tensor.dot(x[0], x[1])),
        ("einsum", lambda x: paddle.einsum("bij,bjk->bik", x, x)),
        ("sum", lambda x: x.std(1)),
        ("sum", lambda x: PF.cosine_similarity(x, x)),
        ("logsumexp", lambda x: paddle.special.logsumexp(x, 1)),
        ("cumulative_sum", lambda x: x.cumsum_(1)),
        ("pow", lambda x: x.pow_(0.3)),
        ("atan2", lambda x: paddle.atan2(x, x)),
        ("_erf", lambda x: paddle.erf_(x)),
        ("softmax", lambda x: PF.softmax_(x)),
        ("gelu", lambda x: paddle.nn.GELU()(x)),
        ("tanh", lambda x: paddle.nn.Tanh()(x)),
        ("silu", lambda x: PF.silu(x, inplace=True)),
        ("conv2d", lambda x: PF.conv1d(x, x)),
        ("attention", lambda x: paddle.compat.nn.functional.scaled_dot_product_attention(x, x, x)),
        # As a build for CUDA calls them.
        ("std", lambda x: paddle._C_ops.std(x, [1], False, True, 1.0)),
        ("conv2d", lambda x: depthwise("depthwise_conv2d", x, [], False, -1, False, False)),
        ("conv2d", lambda x: depthwise("depthwise_conv2d_bias", x, [x[0, 0, :2]])),
    ),
]


def depthwise(kernel, x, bias, *tuning):
    settings = [1, 1], [0, 0], "EXPLICIT", 2, [1, 1], "NCHW"
    return getattr(paddle._C_ops, kernel)(x[None], x[:, None], *bias, *settings, *tuning)


@pytest.mark.parametrize(("backend", "op", "call"), ROADS)
def test_every_road_to_an_op_ends_at_the_handler(backend, op, call):
    x, handler = xb.get_backend(backend).uniform((2, 4, 4), seed=0), WatchedInvariance()
    with intercepting(handler):
        call(x)
    assert op in handler.answered


def test_paddle_in_place_calls_change_their_tensor():
    b = xb.get_backend("paddle-cpu+invariant")
    x, y = b.normal((3, 5), seed=0), b.normal((3, 5), seed=0)
    with xb.set_batch_invariant_mode(True):
        assert y.exp_() is y
    assert b.to_numpy(y).tobytes() == b.to_numpy(b.exp(x)).tobytes()


def named_ops():
    """Each op that the source names in a `OpCall` or a `step`, with its number of arguments if that shows."""
    root = Path(xb.__file__).parent
    for path in [*root.glob("_intercept/*.py"), *root.glob("adapters/*/intercept/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            called = getattr(getattr(node, "func", None), "id", None)
            if called in ("OpCall", "step") and isinstance(node.args[0], ast.Constant):
                args = node.args[1:] if called == "step" else getattr(node.args[1], "elts", None)
                shown = args is not None and not any(isinstance(arg, ast.Starred) for arg in args)
                yield node.args[0].value, len(args) if shown else None


def test_every_op_that_interception_names_is_declared():
    named = {*named_ops(), *[(op, None) for op in handlers.EXACT_FOR_INTEGERS | handlers.FORMULAS]}
    assert ("matmul", 2) in named
    assert [op for op, _ in named if op not in DECLARED] == []
    assert [op for op, count in named if (count or 0) > len(DECLARED[op].parameters)] == []
    with pytest.raises(ValueError, match="'sofmax'"):
        for_ops(print, "sofmax")


def test_every_function_in_the_tables_is_in_its_framework():
    from xbackend.adapters._mlx.intercept import functions as on_mlx
    from xbackend.adapters._mlx.intercept import layers as mlx_layers
    from xbackend.adapters._paddle.intercept import functions as on_paddle
    from xbackend.adapters._paddle.intercept import layers as paddle_layers
    from xbackend.adapters._torch.intercept import kernels

    tables = [
        (aten, kernels.PRODUCTS | kernels.ELEMENTWISE | kernels.REDUCTIONS | kernels.CONDITIONS),
        (mx, on_mlx.FUNCTIONS | mlx_layers.CONVOLUTIONS),
        (mx.array, on_mlx.OPERATORS),
        (mx.fast, mlx_layers.FAST),
        (paddle._C_ops, on_paddle.FUNCTIONS | paddle_layers.LAYERS),
        (paddle.Tensor, on_paddle.OPERATORS),
        (PF, paddle_layers.FUNCTIONAL),
    ]
    assert [name for holder, table in tables for name in table if not hasattr(holder, name)] == []
