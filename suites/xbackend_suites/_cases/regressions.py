"""The smallest inputs on which a framework is known to go wrong, each with its right result.

The generators find these kinds too. These cases stay put, so that a repair can cite one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import xbackend as xb

from .._model.call import Call
from .._model.fills import constant, normal, with_entries
from .._model.inputs import Input, given, given_indices, indices
from .._model.op import Op, register
from .._model.views import to_backend
from .._ops import OPS
from .._ops.attention import NO_KEYS
from .validity import FRAMEWORKS

NAN, INF = np.nan, np.inf


def _wrong_answers() -> Iterator[Call]:
    ones = Input((), constant(1))
    yield Call(
        "eigh",
        [given([np.diag([1.0, 2.0])] * 2)],
        name="batch-of-eigenvalues",
        check="gradient",
        used=(0,),
        cotangent=Input((), [[1, 2], [30, 40]]),
    )
    yield Call(
        "cross_entropy",
        [np.zeros((2, 3)), np.array([0, -1])],
        {"ignore_index": -1},
        name="mean-over-kept-rows",
    )
    for op in ("log_softmax", "softmax"):
        yield Call(
            op,
            [np.array([0.0, -200.0])],
            name="gap-of-200",
            dtype="float64" if op == "softmax" else "float32",
        )
    yield Call("cross_entropy", [np.array([[0.0, -200.0]]), np.array([1])], name="gap-of-200")
    yield Call("pinv", [np.array([[1.0, 2.0], [2.0, 4.0]])], name="rank-one")
    yield Call("bmm", [Input((3, 4, 0)), Input((3, 0, 5))], name="nothing-to-sum", state="repeated")
    yield Call("matmul", [Input((2, 3, 4, 5)), Input((3, 5, 2))], name="ranks-4-and-3", check="gradient")
    yield Call("softmax", [np.zeros(4096)], name="4096-zeros", dtype="bfloat16")
    yield Call("cholesky", [np.array([[1.0, 2.0], [2.0, 1.0]])], name="indefinite", raises="LinAlgError")
    for op, shape, kwargs in (("embedding", (2, 3), {}), ("take", (2, 3), {"axis": 0})):
        args = [Input(shape), indices((2048,), constant(1))]
        yield Call(
            op, args, kwargs, name="one-id-2048-times", check="gradient", dtype="bfloat16", cotangent=ones
        )
    args = ["Adam", np.ones(2), [np.array([0, 0.001])]]  # type: ignore[list-item]
    yield Call("optimizer_step", args, {"lr": 0.125}, name="adam-squares-underflow", dtype="float16")
    yield Call(
        "take",
        [Input((2, 3, 4), view="rotated"), given_indices([1, 0, 1])],
        {"axis": 2},
        name="from-transposed",
    )
    args = [np.zeros(1), indices((1000,), constant(0)), np.ones(1000)]  # type: ignore[list-item]
    yield Call("index_add", args, name="1000-ones", dtype="bfloat16")
    yield Call("exp", [np.full(19, -INF)], name="minus-inf-is-zero", scale="exact")
    yield Call("maximum", [np.array([NAN, 1.0]), np.array([1.0, NAN])], name="keeps-nan")


_TOP_EIGENVECTOR = register(
    "eigh/top-eigenvector", replace(OPS["eigh"], observable=lambda xp, f: xp.square(f[1][..., -1:]))
)
_POLAR_FACTOR = register(
    "svd/polar-factor", replace(OPS["svd"], observable=lambda xp, f: xp.matmul(f[0], f[2]))
)


def _repeated_values() -> Iterator[Call]:
    """The factors have no derivative here, but these functions of them do."""
    common: dict[str, Any] = {"name": "repeated-values", "check": "gradient"}
    matrix = [[2.0, 1, 1], [1, 2, 1], [1, 1, 2]]
    yield Call("eigh", [given([np.diag([1.0, 1, 3]), matrix])], declared_as=_TOP_EIGENVECTOR, **common)
    yield Call("svd", [np.eye(3)], {"full_matrices": False}, declared_as=_POLAR_FACTOR, **common)


def _invert_repeatedly(b: xb.Backend, a: Any) -> Any:
    """MLX hangs only after some dozens of failures."""
    for _ in range(300):
        try:
            b.to_numpy(b.inv(a))
        except Exception:  # the last call's error is the one that is judged
            continue
    return b.inv(a)


def _gradient_of_take(b: xb.Backend, x: Any, ids: Any) -> Any:
    return b.backward(lambda x: b.sum(b.take(x, ids, axis=0)), x)[1]


_INV_REPEATEDLY = register("inv/repeatedly", replace(OPS["inv"], call=_invert_repeatedly))
_GRADIENT_OF_TAKE = register("take/gradient-of-sum", replace(OPS["take"], call=_gradient_of_take))


def _process_enders() -> Iterator[Call]:
    # A framework that hangs costs a whole time limit, so these stay out of the quick profile.
    refused: dict[str, Any] = {"raises": "LinAlgError", "profile": "full"}
    yield Call(
        "linear",
        [Input((3, 4)), Input((5, 4), view="transposed")],
        name="transposed-weight",
        dtype="bfloat16",
    )
    yield Call("svd", [Input((3, 3), with_entries(normal, [1, INF]))], name="small-with-inf", **refused)
    yield Call("inv", [np.array([[1.0, 2.0], [2.0, 4.0]])], name="singular", **refused)
    yield Call("inv", [np.zeros((3, 3))], name="singular-again", declared_as=_INV_REPEATEDLY, **refused)
    args = [Input((5, 2)), given_indices([0, 5])]
    yield Call(
        "take",
        args,
        name="past-the-end",
        check="gradient",
        declared_as=_GRADIENT_OF_TAKE,
        raises="IndexError",
    )


def _from_framework(op: str, framework: str, view: str, b: xb.Backend, x: Any) -> Any:
    source = xb.get_backend(f"{framework}-cpu")
    return getattr(b, op)(to_backend(source, b.to_numpy(x), view))


def _between_frameworks() -> Iterator[Call]:
    layouts = (
        ("offset", "float32"),
        ("transposed", "bfloat16"),
        ("conjugated", "complex64"),
        ("broadcast", "int64"),
    )
    for framework in FRAMEWORKS:
        for op in ("asarray", "from_dlpack"):
            for view, dtype in layouts:
                name = f"from-{framework}-{view}"
                declaration = replace(OPS[op], call=partial(_from_framework, op, framework, view))
                yield Call(
                    op,
                    [Input((4, 3), view="broadcast" if view == "broadcast" else None)],
                    name=name,
                    dtype=dtype,
                    declared_as=register(f"{op}/{name}", declaration),
                    requires=(framework,),
                    profile="full",
                )


def _huge() -> Iterator[Call]:
    """Past 2^31 elements, where 32-bit offsets wrap. Built in the framework: 2 to 6 GiB each."""
    count = 2**31 + 8

    def long(b: xb.Backend, tail: Any) -> Any:
        return b.concat([b.zeros((count - 8,), dtype=b.dtype(tail)), tail])

    programs: dict[str, tuple[Any, Any]] = {
        "concat": (lambda tail: tail, lambda b, tail: long(b, tail)[-8:]),
        "add": (lambda tail: tail + 1, lambda b, tail: b.add(long(b, tail), 1)[-8:]),
        "max": (np.max, lambda b, tail: b.max(long(b, tail))),
        "argmax": (lambda tail: count - 8 + np.argmax(tail), lambda b, tail: b.argmax(long(b, tail))),
        "flip": (np.flip, lambda b, tail: b.flip(long(b, tail))[:8]),
        "take": (lambda tail: tail[-1:], lambda b, tail: b.take(long(b, tail), b.asarray([count - 1]))),
        "any": (np.any, lambda b, tail: b.any(b.reshape(long(b, tail), (8, -1)), axis=1)[-1]),
    }
    for op, (reference, call) in programs.items():
        result = (lambda _: "int64") if op == "argmax" else None
        declaration = Op(op, reference, call=call, scale="exact", result=result)
        declared_as = register(f"{op}/2^31-elements", declaration)
        tail = given([3, 1, 4, 1, 5, 9, 2, 6])
        yield Call(op, [tail], name="2^31-elements", dtype="uint8", declared_as=declared_as, profile="huge")


def _decoding() -> Iterator[Call]:
    """A position's result must not depend on what comes after it."""
    sizes = {"t": 37, "d": 16}
    for dtype in ("float32", "float16", "bfloat16"):
        common: dict[str, Any] = {"name": "prefixes", "check": "invariance", "dtype": dtype, "sizes": sizes}
        common |= {"along": "t", "prefixes": True}
        yield Call("attention", [Input("bhtd")] * 3, {"causal": True}, **common)
        yield Call("rope", [Input("bhtd")], **common)
        yield Call("cumulative_sum", [Input("bht")], {"axis": 2}, **common)


def _long_sums() -> Iterator[Call]:
    """Apple's M1 and M2 are reported to get a product wrong from 32767 terms on."""
    long = 32768
    yield Call("matmul", [Input((2, long)), Input((long, 3))], name="32768-terms")
    yield Call("linear", [Input((2, long)), Input((3, long))], name="32768-terms")
    yield Call("matmul", [Input((long, 2)), Input((2, 3))], name="32768-rows", check="gradient")


def _gpu_kernels() -> Iterator[Call]:
    """Shapes at which a GPU has kernels of its own, and inputs on which Apple's go wrong."""
    yield Call("layer_norm", [np.array([[9999.0, 10001.0]])], name="far-from-zero")
    yield Call("layer_norm", [Input((5,))], name="one-axis")
    yield Call("qr", [np.array([[3.0, 1], [4, 2]]) * 2e-8], name="small-columns")
    yield Call("qr", [np.eye(64, 3, -1) * 4e-6 + np.eye(64, 1)], name="nearly-dependent")
    ones, shape = constant(1), (1024, 2, 128)
    for dtype in ("float16", "bfloat16"):
        common: dict[str, Any] = {"dtype": dtype, "name": "outer-and-inner-axes"}
        terms = constant(0.1)
        for op in ("sum", "mean"):
            yield Call(op, [Input(shape, terms)], {"axis": (0, 2)}, **common)
        cotangent = Input((), terms)
        yield Call("add", [Input(shape), Input((2, 1))], check="gradient", cotangent=cotangent, **common)
        yield Call("sum", [Input((4096, 2, 3), terms)], {"axis": (0, 2)}, dtype=dtype, name="many-short-rows")
    for op in ("sum", "logsumexp"):
        yield Call(op, [Input((512, 2, 128), ones)], {"axis": (0, 2)}, dtype="bfloat16", name="65536-ones")
    for dtype in ("float32", "float16", "bfloat16"):
        for length in (600, 8200):
            common = {"check": "invariance", "dtype": dtype, "sizes": {"b": 33, "n": length}, "along": "b"}
            yield Call("sum", [Input("bn")], {"axis": -1}, name=f"single-row-of-{length}", **common)
            yield Call("sum", [Input("nb")], {"axis": 0}, name=f"single-column-of-{length}", **common)
        yield from _fused_attention(dtype)


def _fused_attention(dtype: str) -> Iterator[Call]:
    """Fused kernels exist for heads of 64 and a few other widths: one for decoding, and one for prompts."""
    for stage, queries in (("decode", 2), ("prompt", 37)):
        q, kv = Input((2, 4, queries, 64)), Input((2, 2, 70, 64))
        seen = np.tri(queries, 70, 20, dtype=bool)
        variants: dict[str, dict[str, Any]] = {
            "plain": {},
            "causal": {"causal": True},
            "boolean-mask": {"mask": seen},
            "late-keys": {"mask": ~np.tri(queries, 70, 32, dtype=bool)},
            "float-mask": {"mask": Input((queries, 70))},
            "zero-scale": {"causal": True, "scale": 0.0},
            "negative-scale": {"causal": True, "scale": -0.125},
        }
        for name, options in variants.items():
            yield Call("attention", [q, kv, kv], options, name=f"fused-{stage}-{name}", dtype=dtype)
        common: dict[str, Any] = {"dtype": dtype, "name": f"fused-{stage}-square-causal"}
        yield Call("attention", [Input((1, 2, queries, 64))] * 3, {"causal": True}, **common)
        common |= {"name": f"fused-{stage}-fully-masked-row", "convention": NO_KEYS}
        yield Call("attention", [q, kv, kv], {"mask": np.tri(queries, 70, -1, dtype=bool)}, **common)


REGRESSIONS = [
    *_wrong_answers(),
    *_repeated_values(),
    *_process_enders(),
    *_between_frameworks(),
    *_huge(),
    *_decoding(),
    *_long_sums(),
    *_gpu_kernels(),
]
