"""The differentiation methods themselves, on functions whose derivatives are written out."""

from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import FLOATS
from .._model.op import Function, Op, Sample, sample
from .shared.reasons import COMPOSITE


def of_programs(name: str, longest: int = 2**17, /, **programs: tuple[Sample, Function, Function]) -> Op:
    """Each program is its inputs, its reference and its call."""
    samples = {
        label.replace("_", "-"): inputs.overriding(reference=reference, call=call)
        for label, (inputs, reference, call) in programs.items()
    }
    _, reference, call = next(iter(programs.values()))
    return Op(
        name,
        reference,
        samples,
        call=call,
        dtypes=FLOATS,
        differentiable=False,
        longest=longest,
        without=COMPOSITE,
    )


def _loss(b: xb.Backend, x: Any, y: Any) -> Any:
    return b.sum(b.multiply(b.multiply(x, x), y))


def _backward_of_nest(b: xb.Backend, x: Any, y: Any, unused: Any) -> Any:
    params = {"pair": [x, (y,)], "unused": unused, "count": b.arange(3), "nothing": None}
    loss, grads = b.backward(lambda p: _loss(b, p["pair"][0], p["pair"][1][0]), params)
    if grads["count"] is not None or grads["nothing"] is not None:
        raise AssertionError("an integer or None leaf has a gradient")
    return loss, grads["pair"], grads["unused"]


def _backward_with_aux(b: xb.Backend, x: Any, y: Any) -> Any:
    return b.backward(lambda p: (_loss(b, p, y), {"twice": b.add(p, p)}), x, has_aux=True)


def _product_and_sum(b: xb.Backend) -> Function:
    return lambda x, y: (b.multiply(x, y), b.add(x, y))


def _with_rule(b: xb.Backend, x: Any, y: Any, cotangent: Any) -> Any:
    """The rule is not the true one, and reads all that it is given."""

    def rule(primals: Any, out: Any, seed: Any) -> Any:
        return b.add(b.multiply(seed, out), primals[1]), None

    return b.vjp(b.custom_vjp(b.multiply, rule), (x, y), cotangent)


def _with_unused_result(b: xb.Backend, x: Any, y: Any, cotangent: Any) -> Any:
    both = b.custom_vjp(_product_and_sum(b), lambda primals, out, seeds: (b.add(*seeds), seeds[1]))
    return b.vjp(lambda x, y: both(x, y)[0], (x, y), cotangent)[1]


def _through_rule(b: xb.Backend, x: Any, cotangent: Any) -> Any:
    """The derivative of a rule is that of its own ops."""
    square = b.custom_vjp(b.square, lambda primals, out, seed: (b.multiply(seed, b.square(primals[0])),))
    return b.vjp(lambda x: b.vjp(square, (x,), cotangent)[1][0], (x,), cotangent)[1]


def _half_stopped_square(b: xb.Backend) -> Function:
    return lambda x: b.multiply(x, b.stop_gradient(x))


def _dropout_gradient(b: xb.Backend, x: Any) -> Any:
    """With ones for a cotangent, gradient × x is the result again."""
    out, (gradient,) = b.vjp(lambda x: b.dropout(x, 0.5, seed=1), (x,), b.ones_like(x))
    return b.subtract(b.multiply(gradient, x), out)


THREE, FOUR = ("bmn",) * 3, ("bmn",) * 4

OPS = [
    of_programs(
        "backward",
        nest=(
            sample(*THREE),
            lambda x, y, z: (np.sum(x * x * y), 2 * x * y, x * x, 0 * z),
            _backward_of_nest,
        ),
        aux=(sample("mn", "mn"), lambda x, y: (np.sum(x * x * y), 2 * x, 2 * x * y), _backward_with_aux),
        same_tensor_twice=(
            sample("mn"),
            lambda x: (2 * x * x, x * x),
            lambda b, x: b.backward(lambda p: _loss(b, *p), [x, x])[1],
        ),
        complex=(
            sample("mn").only("complex64", "complex128"),
            lambda z: 2 * z,
            lambda b, z: b.backward(lambda p: b.sum(b.square(b.abs(p))), z)[1],
        ),
        not_a_scalar=(sample("mn").raising("ValueError"), np.square, lambda b, x: b.backward(b.square, x)),
    ),
    of_programs(
        "vjp",
        two_results=(
            sample(*FOUR),
            lambda x, y, c, d: (x * y, x + y, c * y + d, c * x + d),
            lambda b, x, y, c, d: b.vjp(_product_and_sum(b), (x, y), (c, d)),
        ),
        identity=(sample("mn", "mn"), lambda x, c: (x, c), lambda b, x, c: b.vjp(lambda x: x, (x,), c)),
        unused_primal=(
            sample(*THREE),
            lambda x, y, c: (2 * x * c, 0 * y),
            lambda b, x, y, c: b.vjp(lambda x, y: b.square(x), (x, y), c)[1],
        ),
        same_result_twice=(
            sample(*THREE),
            lambda x, c, d: 2 * x * (c + d),
            lambda b, x, c, d: b.vjp(lambda x: (b.square(x),) * 2, (x,), (c, d))[1],
        ),
        through_dropout=(sample("bmn"), lambda x: 0 * x, _dropout_gradient),
    ),
    of_programs(
        "jvp",
        two_results=(
            sample(*FOUR),
            lambda x, y, s, t: (x * y, x + y, s * y + x * t, s + t),
            lambda b, x, y, s, t: b.jvp(_product_and_sum(b), (x, y), (s, t)),
        ),
        identity=(sample("mn", "mn"), lambda x, t: (x, t), lambda b, x, t: b.jvp(lambda x: x, (x,), (t,))),
        constant_result=(
            sample(*THREE),
            lambda x, y, t: 0 * y,
            lambda b, x, y, t: b.jvp(lambda x: b.square(y), (x,), (t,))[1],
        ),
        of_vjp=(
            sample(*THREE),
            lambda x, c, t: 6 * x * c * t,
            lambda b, x, c, t: b.jvp(
                lambda x: b.vjp(lambda x: b.multiply(x, b.square(x)), (x,), c)[1][0], (x,), (t,)
            )[1],
        ),
    ),
    of_programs(
        "custom_vjp",
        rule=(sample(*THREE), lambda x, y, c: (x * y, c * x * y + y, 0 * y), _with_rule),
        unused_result=(sample(*THREE), lambda x, y, c: (c, 0 * c), _with_unused_result),
        second_order=(sample("mn", "mn"), lambda x, c: 2 * x * c * c, _through_rule),
    ),
    of_programs(
        "stop_gradient",
        vjp=(
            sample("bmn", "bmn"),
            lambda x, c: (x * x, x * c),
            lambda b, x, c: b.vjp(_half_stopped_square(b), (x,), c),
        ),
        jvp=(
            sample("mn", "mn"),
            lambda x, t: x * t,
            lambda b, x, t: b.jvp(_half_stopped_square(b), (x,), (t,))[1],
        ),
    ),
]
