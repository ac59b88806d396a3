"""The transforms, on functions whose results and derivatives are written out."""

from contextlib import nullcontext
from typing import Any

import numpy as np

import xbackend as xb

from .._checks.state import compiler_of
from .._model.fills import ids
from .._model.inputs import given_indices, indices
from .._model.op import Function, Sample, sample
from .autodiff import of_programs


def _weighted_cube(b: xb.Backend) -> Function:
    return lambda x, w: b.multiply(b.multiply(b.square(x), x), w)


def _with_a_false_rule(b: xb.Backend) -> Function:
    """So that it shows if a transform drops a rule."""
    return b.custom_vjp(b.square, lambda primals, out, seed: (b.multiply(seed, out),))


def _through_a_closure(transform: str) -> tuple[Sample, Function, Function]:
    def call(b: xb.Backend, x: Any, w: Any, seed: Any) -> Any:
        return b.vjp(lambda x, w: getattr(b, transform)(lambda x: _weighted_cube(b)(x, w))(x), (x, w), seed)[
            1
        ]

    shapes = ("15", "5", "15") if transform == "vmap" else ("mn",) * 3
    return (
        sample(*shapes).only("float32"),
        lambda x, w, c: (3 * x * x * w * c, (x**3 * c).reshape(w.shape)),
        call,
    )


def _twice_differentiated(transform: str) -> tuple[Sample, Function, Function]:
    def call(b: xb.Backend, x: Any, w: Any, seed: Any) -> Any:
        cube = getattr(b, transform)(_weighted_cube(b))
        return b.vjp(lambda x: b.vjp(lambda x: cube(x, w), (x,), seed)[1][0], (x,), seed)[1]

    return sample("mn", "mn", "mn").only("float32"), lambda x, w, c: 6 * x * w * c * c, call


def _compiling(program: tuple[Sample, Function, Function]) -> tuple[Sample, Function, Function]:
    """It takes seconds, and MLX's compiler is otherwise off."""
    inputs, reference, call = program

    def with_the_compiler(b: xb.Backend, *tensors: Any) -> Any:
        with compiler_of(b) if b.framework in ("torch", "mlx") else nullcontext():
            results = call(b, *tensors)
            b.synchronize(results)
            return results

    return inputs.only("float32").having(profile="full"), reference, with_the_compiler


def _gradients_of_rows(b: xb.Backend, x: Any, w: Any) -> Any:
    return b.vmap(lambda row: b.backward(lambda w: b.sum(b.square(b.multiply(row, w))), w)[1])(x)


def _gradients_of_clipping(b: xb.Backend, x: Any, high: Any, seed: Any) -> Any:
    return b.vjp(b.vmap(lambda x, high: b.clip(x, -9.0 * b.ones_like(x), high), (None, 0)), (x, high), seed)[
        1
    ]


def _row_of_table(b: xb.Backend, table: Any, ids: Any) -> Any:
    return b.vmap(lambda one: b.embedding(table, one))(ids)


def _product_jacobian(a: Any, x: Any) -> Any:
    return np.einsum("ik,jl->ijkl", a, np.eye(x.shape[1])) * 2 * (a @ x)[:, :, None, None]


# A loop takes a step for each row.
_LONGEST = 8

OPS = [
    of_programs(
        "vmap",
        _LONGEST,
        rows=(sample("bmn", "bmn"), lambda x, w: x**3 * w, lambda b, x, w: b.vmap(_weighted_cube(b))(x, w)),
        axes=(
            sample("324", "45"),
            lambda x, w: np.einsum("mbk,kn->mnb", x, w),
            lambda b, x, w: b.vmap(b.matmul, (1, None), 2)(x, w),
        ),
        nested=(
            sample("3", "5"),
            np.multiply.outer,
            lambda b, x, y: b.vmap(b.vmap(b.multiply, (None, 0)), (0, None))(x, y),
        ),
        constant_result=(
            sample("25", "5"),
            lambda x, w: np.broadcast_to(w, x.shape),
            lambda b, x, w: b.vmap(lambda _: w)(x),
        ),
        of_a_gradient=(sample("35", "5"), lambda x, w: 2 * x * x * w, _gradients_of_rows),
        ids=(sample("nd", indices("bt", ids("n"))), lambda table, ids: table[ids], _row_of_table),
        bad_ids=(
            sample("nd", given_indices([0, 5])).raising("IndexError"),
            lambda table, ids: table,
            _row_of_table,
        ),
        rule=(
            sample("35", "35"),
            lambda x, c: x * x * c,
            lambda b, x, c: b.vjp(b.vmap(_with_a_false_rule(b)), (x,), c)[1],
        ),
        not_equal=(
            sample("35", "25").only("int32"),
            lambda x, y: x != y[:, None],
            lambda b, x, y: b.vmap(b.not_equal, (None, 0))(x, y),
        ),
        bitwise=(
            sample("5", "25").only("int32"),
            np.bitwise_and,
            lambda b, x, y: b.vmap(b.bitwise_and, (None, 0))(x, y),
        ),
        grouped_weights=(
            sample("135", "2311"),
            lambda x, w: x * w[:, None, :, 0],
            lambda b, x, w: b.vmap(lambda w: b.conv1d(x, w, groups=3))(w),
        ),
        bounds=(
            sample("5", "25", "25").only("float32"),
            lambda x, high, c: (np.sum(c * (x < high), 0), c * (x > high)),
            _gradients_of_clipping,
        ),
        closure=_through_a_closure("vmap"),
        second_derivative=_twice_differentiated("vmap"),
        uneven=(sample("35", "45").raising("ValueError"), np.add, lambda b, x, y: b.vmap(b.add)(x, y)),
    ),
    of_programs(
        "checkpoint",
        gradient=(
            sample("mn", "mn", "mn"),
            lambda x, w, c: (x**3 * w, 3 * x * x * w * c, x**3 * c),
            lambda b, x, w, c: b.vjp(b.checkpoint(_weighted_cube(b)), (x, w), c),
        ),
        rule=(
            sample("mn", "mn"),
            lambda x, c: x * x * c,
            lambda b, x, c: b.vjp(b.checkpoint(_with_a_false_rule(b)), (x,), c)[1],
        ),
        closure=_through_a_closure("checkpoint"),
        second_derivative=_twice_differentiated("checkpoint"),
    ),
    of_programs(
        "compile",
        # With no tensor among its arguments, no generator makes more of it.
        values=_compiling(
            (
                Sample(),
                lambda: np.arange(5.0) ** 3 * 2,
                lambda b: b.compile(_weighted_cube(b))(b.arange(5.0), b.full((5,), 2.0)),
            )
        ),
        not_a_function=(sample("n").raising("TypeError"), np.square, lambda b, x: b.compile(x)(x)),
        closure=_compiling(_through_a_closure("compile")),
    ),
    of_programs(
        "jacobian",
        matrices=(
            sample("34", "42"),
            _product_jacobian,
            lambda b, a, x: b.jacobian(lambda x: b.square(b.matmul(a, x)), x),
        ),
        scalar=(sample("35"), lambda x: 2 * x, lambda b, x: b.jacobian(lambda x: b.sum(b.square(x)), x)),
    ),
    of_programs(
        "hessian",
        scalar=(
            sample("5", "5"),
            lambda x, w: np.diag(6 * x * w),
            lambda b, x, w: b.hessian(lambda x: b.sum(_weighted_cube(b)(x, w)), x),
        ),
        vector=(
            sample("35", "5"),
            lambda a, x: 2 * a[:, :, None] * a[:, None],
            lambda b, a, x: b.hessian(lambda x: b.square(b.matmul(a, x)), x),
        ),
    ),
]
