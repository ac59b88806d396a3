"""backward, vjp, jvp and custom_vjp."""

import gc
import weakref

import numpy as np
import psutil
import pytest
import torch
from library_helpers import assert_near, others, snapshot

import xbackend as xb

X = np.array([0.5, -1.0, 2.0], "float32")


def test_gradients_have_the_nest_and_dtypes_of_the_parameters(b):
    params = {
        "used": (b.asarray(X), [b.asarray(X, "bfloat16")]),
        "unused": b.ones((2, 1), dtype="float16"),
        "constant": [b.arange(2), None, 3],
    }
    before = snapshot(b, params)
    loss, grads = b.backward(lambda p: b.sum(b.multiply(p["used"][0], p["used"][1][0])), params)
    assert_near(loss, X @ X)
    unused = b.zeros_like(params["unused"])
    assert snapshot(b, grads) == snapshot(b, {**params, "unused": unused, "constant": [None] * 3})
    assert snapshot(b, params) == before


def test_one_tensor_in_two_places_has_two_gradients(b):
    x = b.asarray(X)
    assert_near(b.backward(lambda p: b.vecdot(p[0], b.square(p[1])), [x, x])[1], [X**2, 2 * X**2])
    assert_near(b.backward(lambda p: b.vecdot(p, b.square(x)), x)[1], X**2)


def test_a_loss_that_depends_on_nothing(b):
    x = b.asarray(X)
    for fn in (lambda p: b.ones(()), lambda p: b.sum(b.stop_gradient(p))):
        assert_near(b.backward(fn, x)[1], 0 * X)
    assert b.backward(lambda p: b.ones(()), {})[1] == {}


def test_aux_may_be_any_nest(b):
    def fn(x):
        return b.sum(b.square(x)), {"x": x, "top": b.argmax(x), "count": 3, "note": "text", "none": None}

    (loss, aux), grad = b.backward(fn, b.asarray(X), has_aux=True)
    assert_near((loss, grad), (X @ X, 2 * X))
    assert snapshot(b, aux) == snapshot(b, fn(b.asarray(X))[1])


def test_complex_gradients_follow_torch(b):
    assert_near(b.backward(lambda z: b.square(b.abs(z)), b.asarray(3 + 4j))[1], 6 + 8j)


def test_values_can_be_read_while_a_gradient_is_taken(b):
    def fn(x):
        return b.sum(x) if b.to_numpy(x)[0] > 0 else b.zeros(())

    assert_near(b.backward(fn, b.asarray(X))[1], np.ones(3))


def test_gradients_where_the_framework_records_none(b):
    import paddle

    for block in (torch.no_grad, torch.inference_mode, paddle.no_grad):
        with block():
            x = b.asarray(X)
            assert_near(b.backward(lambda p: b.vecdot(p, b.square(p)), x)[1], 3 * X**2)
            assert_near(b.jvp(b.square, (x,), (x,))[1], 2 * X**2)


def test_vjp_and_jvp_over_nests(b):
    def fn(pair, scale):
        return {"product": b.multiply(b.multiply(*pair), scale), "same": pair[0], "top": b.argmax(pair[0])}

    x, ones = b.asarray(X), b.ones(3)
    _, grads = b.vjp(fn, ([x, x], 2.0), {"product": ones, "same": x, "top": None})
    assert grads[1] is None
    assert_near(grads, [3 * X, 2 * X])
    _, tangent = b.jvp(fn, ([x, x], 2.0), ([ones, None], None))
    assert tangent["top"] is None
    assert_near(tangent, [2 * X, np.ones(3)])


@pytest.mark.parametrize("order", ["rr", "rf", "fr", "ff", "rrr"])
def test_reverse_and_forward_mode_nest(b, order):
    def derivative(fn, mode):
        if mode == "r":
            return lambda x: b.vjp(fn, (x,), b.ones(3))[1][0]
        return lambda x: b.jvp(fn, (x,), (b.ones(3),))[1]

    def fn(x):
        return b.multiply(x, b.exp(x))

    for mode in order:
        fn = derivative(fn, mode)
    assert_near(fn(b.asarray(X)), (X + len(order)) * np.exp(X))


def test_an_inner_gradient_may_close_over_the_outer_variable(b):
    def outer(x):
        return b.vecdot(x, b.backward(lambda y: b.vecdot(b.sin(x), b.square(y)), b.ones(3))[1])

    assert_near(b.backward(outer, b.asarray(X))[1], 2 * np.sin(X) + 2 * X * np.cos(X))


def test_a_custom_rule_replaces_the_gradient(b):
    straight_through = b.custom_vjp(b.floor, lambda primals, out, cotangent: (cotangent,))
    reversed_ = b.custom_vjp(lambda x: x, lambda primals, out, cotangent: (b.negative(cotangent),))
    assert_near(b.backward(lambda x: b.sum(b.square(straight_through(x))), b.asarray(X))[1], 2 * np.floor(X))
    assert_near(b.backward(lambda x: b.sum(reversed_(x)), b.asarray(X))[1], -np.ones(3))
    assert_near(b.jvp(reversed_, (b.asarray(X),), (b.ones(3),))[1], -np.ones(3))


def test_a_custom_rule_with_nests_constants_and_unused_outputs(b):
    def fn(pair, ids, scale):
        return {"sum": b.add(*pair), "unused": b.multiply(pair[0], scale), "ids": ids}

    def rule(primals, out, cotangent):
        assert_near((cotangent["unused"], out["sum"]), (0 * X, 2 * X))
        return [b.multiply(cotangent["sum"], primals[2]), None], None, None

    def loss(pair):
        return b.sum(b.custom_vjp(fn, rule)(pair, b.arange(3), 7)["sum"])

    assert_near(b.backward(loss, [b.asarray(X), b.asarray(X)])[1], [np.full(3, 7), 0 * X])


def test_a_custom_rule_is_itself_differentiated(b):
    exp = b.custom_vjp(b.exp, lambda primals, out, cotangent: (b.multiply(b.multiply(out, 2), cotangent),))
    assert_near(b.backward(lambda x: b.backward(exp, x)[1], b.asarray(0.5))[1], 4 * np.exp(0.5))


def test_mistakes(b):
    x = b.asarray(X)

    def with_rule(rule):
        return b.backward(lambda p: b.sum(b.custom_vjp(b.sin, rule)(p)), x)

    for kind, message, mistake in [
        (ValueError, r"real scalar, not float32 \(3,\)", lambda: b.backward(b.sin, x)),
        (ValueError, "real scalar, not complex64", lambda: b.backward(b.sum, b.asarray([1j]))),
        (TypeError, "the loss must be a", lambda: b.backward(lambda p: 1.0, x)),
        (ValueError, "has_aux", lambda: b.backward(b.sum, x, has_aux=True)),
        (TypeError, r"params\['w'\] must be a", lambda: b.backward(b.sum, {"w": others(b)[0].ones(1)})),
        (TypeError, "primals must be a tuple", lambda: b.vjp(b.sin, x, x)),
        (ValueError, r"cotangent has the shape \(2,\), not \(3,\)", lambda: b.vjp(b.sin, (x,), x[:2])),
        (ValueError, "nests differ", lambda: b.jvp(b.sin, (x,), (x, x))),
        (ValueError, r"custom_vjp.*shape \(2,\)", lambda: with_rule(lambda *_: (x[:2],))),
        (ValueError, "custom_vjp.*nests differ", lambda: with_rule(lambda *_: (x, x))),
        (ZeroDivisionError, "zero", lambda: with_rule(lambda *_: 1 / 0)),
    ]:
        with pytest.raises(kind, match=message):
            mistake()
        assert_near(b.backward(b.sum, x)[1], np.ones(3))


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_custom_rule_is_freed_with_its_graph(b, order):
    def used_once():
        def rule(primals, out, cotangent):
            return b.multiply(cotangent, primals[1]), b.multiply(cotangent, primals[0])

        def fn(x):
            return b.custom_vjp(b.multiply, rule)(x, b.sin(x))

        def unused(x):
            fn(x)
            return b.sum(x)

        b.synchronize(b.backward([unused, fn, lambda x: b.backward(fn, x)[1]][order], b.asarray(0.5)))
        return weakref.ref(rule)

    rules = [used_once() for _ in range(3)]
    gc.collect()
    assert [rule() for rule in rules] == [None] * 3


def test_memory_stays_flat_over_many_steps_with_a_custom_rule(b):
    megabyte = 2**20
    times = b.custom_vjp(b.multiply, lambda xs, out, g: (b.multiply(g, xs[1]), b.multiply(g, xs[0])))

    def memory_after(steps, x):
        for _ in range(steps):
            _, grad = b.backward(lambda p: b.sum(times(p, b.negative(p))), x)
            x, _ = b.optimizer_step(xb.SGD(1e-3), x, grad)
        return psutil.Process().memory_info().rss

    x = b.ones(megabyte // 4)
    settled = memory_after(20, x)
    # One leaked tensor a step would be 100 MB.
    assert memory_after(100, x) - settled < 50 * megabyte


@pytest.mark.parametrize("look", ["take", "solve", "to_numpy"])
def test_a_look_at_values_after_an_inner_gradient_keeps_the_outer_one(b, look):
    """Checks of ids and matrices read values. On MLX that can cut the graph, and leave a gradient of 0."""
    same = {
        "take": lambda g: b.take(b.take(g, b.argsort(g)), b.argsort(b.argsort(g))),
        "solve": lambda g: b.solve(b.multiply(b.eye(3), g), b.square(g)),
        "to_numpy": lambda g: (b.to_numpy(g), g)[1],
    }[look]

    def penalty(w):
        h = b.exp(w)
        return b.sum(same(b.backward(lambda x: b.sum(b.square(b.multiply(x, h))), b.ones(3))[1]))

    w = np.array([0.1, 0.5, 0.9], np.float32)
    np.testing.assert_allclose(b.to_numpy(b.backward(penalty, b.asarray(w))[1]), 4 * np.exp(2 * w), rtol=1e-5)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1), ("float64", 2**29)])
def test_attentions_gradient_where_scores_are_huge(b, dtype, size):
    """torch's own gives 1.002 in float32: its forward and backward passes round the scores differently."""
    q = b.asarray([[[[-2.1], [0.4]]]], dtype)
    k = b.multiply(b.asarray([[[[-15125.0], [-16551.0], [-48.0], [6297.0]]]], dtype), size)
    _, gradient = b.backward(lambda v: b.sum(b.attention(q, k, v, scale=0.9)), b.ones_like(k))
    np.testing.assert_allclose(b.to_numpy(gradient).ravel(), [0, 1, 0, 1], atol=1e-6)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", ["torch-cpu", "torch-cpu+raw"])
def test_a_result_in_a_dtype_of_the_frameworks_own_passes_its_gradient_on(name):
    torch, b = pytest.importorskip("torch"), xb.get_backend(name)
    _, (gradient,) = b.vjp(lambda x: x.to(torch.complex32), (b.asarray([1 + 1j]),), b.asarray([2 - 3j]))
    assert b.to_numpy(gradient).tolist() == [2 - 3j]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_nextafter_has_no_gradient(b, dtype):
    x = b.ones(2, dtype=dtype)
    _, gradient = b.backward(lambda x: b.sum(b.add(b.nextafter(x, b.zeros_like(x)), x)), x)
    assert b.to_numpy(gradient).tolist() == [1, 1]
