"""`vmap`, `checkpoint` and `compile`: what the suite's cases of them don't show."""

import dataclasses

import mlx.core as mx
import numpy as np
import pytest
import torch
from library_helpers import assert_near
from op_calls import CALLS, operands

import xbackend as xb


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: object
    activation: str = "tanh"


def apply(b, layer, x):
    return getattr(b, layer.activation)(b.linear(x, layer.weight))


@pytest.mark.parametrize("name", ["torch-cpu", "mlx-cpu"])
def test_every_op_under_the_frameworks_own_vmap_gives_what_a_loop_does(name):
    b = xb.get_backend(name)
    x, y = operands(b)
    for op, call in CALLS.items():
        if op not in ("eig", "eigvals", "nonzero"):
            rows = [call(b, first, y) for first in (x, y)]
            mapped = b.vmap(lambda first, call=call: call(b, first, y))(b.stack([x, y]))
            assert_near(mapped, xb.tree_map(lambda *parts: b.stack(parts), *rows), 1e-3, 1e-4, op)


@pytest.mark.parametrize(("name", "expected"), [("torch-cpu", 1), ("mlx-cpu", 1), ("paddle-cpu", 5)])
def test_vmap_calls_the_function_once_where_the_framework_has_its_own(name, expected):
    b, calls = xb.get_backend(name), []
    b.vmap(lambda x: calls.append(x) or b.exp(x))(b.ones((5, 2)))
    assert len(calls) == expected


def test_vmap_takes_nests_of_axes_and_keywords(b):
    def fn(layer, inputs, *, scale):
        return {"out": b.multiply(apply(b, layer, inputs["x"]), scale), "same": inputs["y"], "none": None}

    layers, x = Layer(b.normal((3, 2, 4), seed=0)), b.normal((4, 3), seed=1)
    got = b.vmap(fn, (0, {"x": 1, "y": None}), {"out": 1, "same": 0, "none": 0})(
        layers, {"x": x, "y": x}, scale=2
    )
    assert_near(got["out"], 2 * np.tanh(np.einsum("bok,kb->ob", b.to_numpy(layers.weight), b.to_numpy(x))))
    assert b.shape(got["same"]) == (3, 4, 3) and got["none"] is None


def test_vmap_of_no_rows(b):
    assert b.shape(b.vmap(lambda x: b.outer(x, x))(b.ones((0, 3)))) == (0, 3, 3)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda b, x: b.vmap(b.exp, 2)(x), ValueError, "axis 2 is out of range"),
        (lambda b, x: b.vmap(b.exp, (0, 0))(x), ValueError, r"in_axes has the entries \[0, 1\], not \[0\]"),
        (lambda b, x: b.vmap(b.exp, None)(x), ValueError, "no argument is"),
        (lambda b, x: b.vmap(lambda row: 1.0)(x), TypeError, "each result must be"),
        (lambda b, x: b.vmap(b.nonzero)(b.tril(x)), ValueError, "must not depend on the values"),
        (lambda b, x: b.vmap(b.inv)(b.stack([b.eye(2), x])), xb.LinAlgError, "inv"),
        (lambda b, x: b.vmap(3), TypeError, "fn must be a function"),
        (lambda b, x: b.jacobian(b.exp, b.arange(2)), TypeError, "must be real floating"),
    ],
)
def test_mistakes(b, mistake, kind, message):
    with pytest.raises(kind, match=message):
        b.synchronize(mistake(b, b.ones((2, 2))))


def test_checkpoint_computes_again_and_gives_the_same_gradients(b):
    calls, x = [], b.normal((3, 4), seed=1)

    def block(layer, x):
        calls.append(None)
        return apply(b, layer, apply(b, layer, x)), b.argmax(x)

    def loss(wrap):
        return lambda layer: b.sum(wrap(wrap(block))(layer, wrap(block)(layer, x)[0])[0])

    layer = Layer(b.normal((4, 4), seed=0))
    expected = b.backward(loss(lambda fn: fn), layer)
    assert_near(b.backward(loss(b.checkpoint), layer), expected)
    assert len(calls) >= 2 + 4


def test_checkpoint_keeps_fewer_tensors_on_mlx():
    b = xb.get_backend("mlx-cpu")

    def peak(wrap):
        def chain(x):
            for _ in range(6):
                x = wrap(lambda x: b.cos(b.cos(b.cos(b.cos(b.cos(b.cos(x)))))))(x)
            return b.sum(x)

        mx.reset_peak_memory()
        before = mx.get_active_memory()
        b.synchronize(b.backward(chain, b.ones(2**18)))
        return mx.get_peak_memory() - before

    assert peak(b.checkpoint) < 0.75 * peak(lambda fn: fn)


@pytest.fixture
def compilers(monkeypatch):
    """Both trace as usual. Neither runs the C++ compiler, on these functions."""
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda fn: real(fn, backend="aot_eager"))
    mx.enable_compile()
    yield
    mx.disable_compile()


def test_compile_takes_and_gives_nests_and_nests_with_gradients(b, compilers):
    def fn(layer, x, *, twice=False):
        out = b.linear(x, layer.weight)
        return Layer(b.linear(out, layer.weight) if twice else out, "none")

    fast, layer, x = b.compile(fn), Layer(b.normal((4, 4), seed=0)), b.normal((3, 4), seed=1)
    for twice in (False, True, False):
        got = fast(layer, x, twice=twice)
        assert got.activation == "none"
        assert_near(got, fn(layer, x, twice=twice))

    def curvature(fn):
        return b.hessian(lambda weight: b.sum(fn(Layer(weight), x, twice=True).weight), layer.weight)

    assert_near(curvature(fast), curvature(fn), atol=1e-5)


def test_compile_traces_once_on_mlx_and_runs_what_it_cannot_trace(compilers):
    b, calls = xb.get_backend("mlx-cpu"), []
    fast = b.compile(lambda x: calls.append(None) or b.sum(x))
    assert [b.to_numpy(fast(b.full((2,), value))) for value in (1.0, 2.0)] == [2, 4] and len(calls) == 1
    assert b.to_numpy(b.compile(b.nonzero)(b.asarray([0, 3]))[0]).tolist() == [1]


def test_a_mode_is_not_compiled(b):
    assert xb.get_backend(f"{b.name}+invariant").compile(abs) is abs
