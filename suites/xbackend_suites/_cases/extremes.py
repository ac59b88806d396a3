"""Calls at the edge of an op's contract, which no generator's inputs reach."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.call import Call
from .._model.fills import constant, normal, scaled
from .._model.inputs import Input, given, mask
from .._model.op import DECLARATIONS, register
from .._ops import OPS

NAN, INF = np.nan, np.inf
_FULL: dict[str, Any] = {"profile": "full"}
# Their own declarations count the terms along one axis.
_OVER_ALL_AXES = {
    op: register(f"{op}/over-all-axes", replace(DECLARATIONS[op], terms=lambda *args: args[-1].size))
    for op in ("tensordot", "einsum")
}


def _millions_of_terms() -> Iterator[Call]:
    """A float32 running sum of like terms stalls or drifts, where random signs would hide it."""
    terms = Input((2**21,), constant(0.7))
    for op in ("sum", "mean", "cumulative_sum", "logsumexp", "vector_norm"):
        yield Call(op, [terms], name="millions-of-terms", **_FULL)
    for op in ("vecdot", "matmul"):
        yield Call(op, [terms, terms], name="millions-of-terms", **_FULL)
    image = Input((2048, 1024), constant(0.7))
    for op, args in (("tensordot", [image, image]), ("einsum", ["ij,ij", image, image])):
        yield Call(op, args, name="like-terms-over-two-axes", declared_as=_OVER_ALL_AXES[op], **_FULL)
    for op, argument in (("broadcast_to", (66_000, 2)), ("tile", (66_000,)), ("repeat", 66_000)):
        yield Call(op, [Input((2,)), argument], name="like-terms", check="gradient", cotangent=terms, **_FULL)
    yield Call("sum", [Input((2**20, 2), constant(0.7))], {"axis": 0}, name="a-million-rows", **_FULL)
    small, columns = (Input(shape, constant(0.01)) for shape in ((2**19,), (2**19, 2)))
    for op, args, options in (
        ("vector_norm", [small], {"ord": 1}),
        ("cumulative_sum", [small], {}),
        ("sum", [columns], {"axis": 0}),
        ("matrix_norm", [columns], {"ord": 1}),
        ("matmul", [Input((2, 2**19), constant(1)), columns], {}),
    ):
        yield Call(op, args, options, name="half-a-million-terms", dtype="float16", **_FULL)
    offset = Input((100_000,), scaled(normal, 1, 30_000))
    for op in ("var", "std", "layer_norm"):
        yield Call(op, [offset], name="long-with-large-mean", **_FULL)
    yield Call("logsumexp", [np.zeros((70_000, 2))], {"axis": 0}, name="70000-zeros", dtype="float16")


def _complex_parts() -> Iterator[Call]:
    """These ops treat the two parts apart, so an inf or a zero's sign in one stays there."""
    parts = (0.0, -0.0, 1.0, INF)
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)] * 3)
    common: dict[str, Any] = {"name": "parts-apart", "scale": "exact", "signed_zeros": True}
    for dtype in ("complex64", "complex128"):
        for op in ("negative", "positive", "conj", "real", "imag"):
            yield Call(op, [z], dtype=dtype, **common)
        yield Call("add", [z[:, None], z], dtype=dtype, **common)
        yield Call("subtract", [z[:, None], -z], dtype=dtype, **common)
    left_half = np.array([-2 + 0.5j, -2 - 0.5j, -0.5 + 3j, -0.25 - 0.25j])
    for op in ("sqrt", "log", "log1p", "asin", "acos", "atan", "asinh", "acosh", "atanh"):
        points = np.concatenate([left_half, -left_half])
        yield Call(op, [points], name="every-quadrant", check="gradient", dtype="complex64")


def _far_diagonals() -> Iterator[Call]:
    for k in (10**7, -(2**31) - 1, 2**40):
        yield Call("eye", [2], {"k": k}, name=f"k={k}")
        for op in ("tril", "triu"):
            yield Call(op, [Input((2, 3))], {"k": k}, name=f"k={k}")
        for op in ("diagonal", "trace"):
            yield Call(op, [Input((2, 3))], {"offset": k}, name=f"offset={k}")
    yield Call("roll", [Input((2, 3)), 2**40 + 1], {"axis": 1}, name="shift-past-int32")


def _attention() -> Iterator[Call]:
    q, k, v = Input((1, 1, 2, 4)), np.ones((1, 1, 3, 4)), Input((1, 1, 3, 4))
    spoilt = np.where(np.arange(3)[:, None] == 2, NAN, k)
    hidden: dict[str, dict[str, Any]] = {
        "boolean": {"mask": mask((3,), [1, 1, 0])},
        "float": {"mask": given([0, 0, -INF])},
        "causal": {"causal": True},
    }
    for dtype in ("float32", "bfloat16"):
        for kind, options in hidden.items():
            yield Call("attention", [q, spoilt, v], options, name=f"nan-behind-{kind}-mask", dtype=dtype)
        yield Call("attention", [spoilt, k, v], name="nan-in-a-query", dtype=dtype)
        flat = Input((1, 1, 2, 4), constant(0), frozen=True)
        yield Call(
            "attention",
            [flat, given(k, frozen=True), v],
            {"mask": given([[-1e9] * 3, [0, 0, -1e9]], frozen=True)},
            name="row-masked-by-1e9",
            check="gradient",
            dtype=dtype,
        )
    # Both scores are exact in float32, and 256 in bfloat16.
    args = [np.array([[[[16.0, 1]]]]), np.array([[[[16.0, 1], [16, 0]]]]), np.array([[[[1.0, 1], [0, 0]]]])]
    yield Call(
        "attention",
        args,
        {"scale": 1.0},
        name="scores-257-and-256",
        dtype="bfloat16",
        declared_as=_EXACT_SCORES,
    )


_EXACT_SCORES = register(
    "attention/exact-scores", replace(OPS["attention"], scale="relative", cancellation=None)
)
_AS_PYTHON = register(
    "floor_divide/as-python", replace(OPS["floor_divide"], reference=np.floor_divide, unspecified=None)
)


def _rounded_means() -> Iterator[Call]:
    """Moving all elements alike changes no spread, unless the mean has been rounded to 16 bits."""
    common: dict[str, Any] = {"check": "gradient", "derivative": "jvp", "cotangent": Input((), constant(1))}
    yield Call("var", [np.array([11.75, 11.3125])], name="jvp-along-the-mean", dtype="bfloat16", **common)


def _infinite_quotients() -> Iterator[Call]:
    args = [np.array([INF, -INF, 1, -1, 1, 0, INF]), np.array([2, 2, -INF, INF, INF, -INF, INF])]
    yield Call(
        "floor_divide", args, name="infinite", declared_as=_AS_PYTHON, convention="the floor of the quotient"
    )


EXTREMES = [
    *_millions_of_terms(),
    *_complex_parts(),
    *_far_diagonals(),
    *_attention(),
    *_rounded_means(),
    *_infinite_quotients(),
]
