"""The five workloads: named groups of cases, each taken from real use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import xbackend as xb

from .._model.call import Call
from .._model.dtypes import Array
from .._model.fills import adjoint, constant, identity
from .._model.inputs import Input, given_indices
from .._model.nests import map_nest
from .._model.op import Op, Sample, register
from .._ops import OPS
from .._ops.linalg.factorizations import hermitian
from .._ops.linalg.matrices import general
from .._ops.training import hyperparameter, steps
from . import transformer

WORKLOADS = {
    "complex-bmm": (
        "Complex bmm",
        "complex64 matrix-vector products, both gradients of Σ|y|², and 50 SGD steps on |Ax − t|².",
    ),
    "factorizations": (
        "Factorizations",
        "qr, svd, svdvals, eigh and eigvalsh, batched and single, tall, wide and square.",
    ),
    "mixed-precision-adamw": (
        "Mixed-precision AdamW",
        "bfloat16 and float32 parameters with 0-d float32 hyperparameters, against float64.",
    ),
    "bmm-invariance": (
        "Batch invariance of bmm",
        "The same bits alone and in a batch, along batch and rows, in three dtypes.",
    ),
    "transformer-gradients": (
        "Transformer gradients",
        "Each op of a transformer, then every parameter of one with two layers.",
    ),
}

_THREE_FLOATS = ("float32", "float16", "bfloat16")


def _squared_length(b: xb.Backend, y: Any) -> Any:
    return b.sum(b.square(b.abs(y)))


def _four_real_products(b: xb.Backend, x: Any, y: Any) -> tuple[Any, Any]:
    (p, q), (r, s) = ((b.real(z), b.imag(z)) for z in (x, y))
    return b.subtract(b.bmm(p, r), b.bmm(q, s)), b.add(b.bmm(p, s), b.bmm(q, r))


def _squared_length_of_parts(b: xb.Backend, a: Any, x: Any) -> Any:
    return b.add(*[_squared_length(b, y) for y in _four_real_products(b, a, x)])


def _descend(b: xb.Backend, a: Any, x: Any, target: Any) -> Any:
    params, state = [a, x], None
    for _ in range(50):
        _, grads = b.backward(lambda p: _squared_length(b, b.subtract(b.bmm(*p), target)), params)
        params, state = b.optimizer_step(xb.SGD(lr=1e-4), params, grads, state)
    return params


def _descent(a: Array, x: Array, target: Array) -> tuple[Array, Array]:
    for _ in range(50):
        residual = 2 * (a @ x - target)
        a, x = a - 1e-4 * residual @ adjoint(x), x - 1e-4 * adjoint(a) @ residual
    return a, x


def _complex_bmm() -> Iterator[Call]:
    def pullback(cotangent: Array, a: Array, x: Array) -> tuple[Array, Array]:
        return 2 * cotangent * (a @ x) @ adjoint(x), 2 * cotangent * adjoint(a) @ (a @ x)

    bmm = OPS["bmm"]
    loss = replace(bmm, reference=lambda a, x: np.sum(abs(a @ x) ** 2), pullback=pullback)
    direct = register(
        "bmm/squared-length", replace(loss, call=lambda b, a, x: _squared_length(b, b.bmm(a, x)))
    )
    in_parts = register("bmm/squared-length-of-parts", replace(loss, call=_squared_length_of_parts))
    parts = register(
        "bmm/four-real-products",
        replace(bmm, reference=lambda a, x: ((a @ x).real, (a @ x).imag), call=_four_real_products),
    )
    gradient: dict[str, Any] = {
        "check": "gradient",
        "derivative": "backward",
        "cotangent": Input((), constant(1)),
    }
    for batch, n in ((1, 16), (4, 64), (8, 128)):
        args, size = [Input((batch, n, n)), Input((batch, n, 1))], f"{batch}x{n}"
        for dtype in ("complex64", "float32"):
            yield Call("bmm", args, name=f"matvec-{size}", dtype=dtype)
            yield Call(
                "bmm", args, name=f"squared-length-{size}", dtype=dtype, declared_as=direct, **gradient
            )
        name = f"four-real-products-{size}"
        yield Call("bmm", args, name=name, dtype="complex64", declared_as=parts)
        yield Call("bmm", args, name=name, dtype="complex64", declared_as=in_parts, **gradient)
    descent = register(
        "bmm/50-sgd-steps",
        Op("bmm", _descent, call=_descend, terms=lambda *_: 50, cancellation=lambda *_: 0.25),
    )
    args = [Input((1, 64, 64)), Input((1, 64, 1)), Input((1, 64, 1))]
    for dtype in ("complex64", "float32"):
        yield Call("bmm", args, name="50-sgd-steps", dtype=dtype, declared_as=descent)


def _factorizations() -> Iterator[Call]:
    shapes = {"tall": (48, 20), "wide": (20, 48), "square": (32, 32)}
    for kind, batch in (("single", ()), ("batched", (6,))):
        for op, kwargs in (("qr", {}), ("svd", {"full_matrices": False}), ("svdvals", {})):
            for name, shape in shapes.items():
                yield Call(op, [Input(batch + shape)], kwargs, name=f"{kind}-{name}")
                small = general(batch[:1] + tuple(length // 8 for length in shape))
                yield Call(op, [small], kwargs, name=f"{kind}-{name}", check="gradient")
        for op in ("eigh", "eigvalsh"):
            yield Call(op, [hermitian((*batch, 32, 32))], name=f"{kind}-square")
            yield Call(op, [hermitian((*batch, 4, 4))], name=f"{kind}-square", check="gradient")


def _spelled_out(
    b: xb.Backend, p: Any, grads: Sequence[Any], lr: Any, betas: Any, eps: Any, weight_decay: Any
) -> Any:
    """AdamW as hand-written optimizers have it: moments in the parameters' dtype, against 0-d float32."""
    mean, square = b.zeros_like(p), b.zeros_like(p)
    for step, g in enumerate(grads, 1):
        mean = b.add(b.multiply(mean, betas[0]), b.multiply(g, b.subtract(1.0, betas[0])))
        square = b.add(b.multiply(square, betas[1]), b.multiply(b.square(g), b.subtract(1.0, betas[1])))
        first, second = (b.subtract(1.0, b.pow(beta, step)) for beta in betas)
        update = b.divide(b.divide(mean, first), b.add(b.sqrt(b.divide(square, second)), eps))
        p = b.subtract(b.multiply(p, b.subtract(1.0, b.multiply(lr, weight_decay))), b.multiply(lr, update))
    return p


def _mixed_precision_adamw() -> Iterator[Call]:
    numbers = {"lr": 0.1, "eps": 1e-8, "weight_decay": 0.1}
    options: dict[str, Any] = {name: hyperparameter(value) for name, value in numbers.items()}
    options["betas"] = hyperparameter(0.9), hyperparameter(0.999)
    # In elementwise ops they take part in promotion.
    operands = map_nest(lambda source: replace(source, auxiliary=False), options)
    step = OPS["optimizer_step"]
    same_dtype = register("optimizer_step/same-dtype", replace(step, result=lambda dtype: dtype))
    by_hand = register(
        "optimizer_step/spelled-out",
        replace(step, call=lambda b, kind, *args, **kw: _spelled_out(b, *args, **kw)),
    )
    for dtype in ("bfloat16", "float32"):
        for count in (1, 4):
            args = steps("AdamW", (64, 32), count).args
            yield Call(
                "optimizer_step",
                args,
                options,
                name=f"0-d-hyperparameters-{count}-steps",
                dtype=dtype,
                declared_as=same_dtype,
            )
            yield Call(
                "optimizer_step",
                args,
                operands,
                name=f"spelled-out-{count}-steps",
                dtype=dtype,
                declared_as=by_hand,
            )


def _bmm_invariance() -> Iterator[Call]:
    a, b = Input("bmk"), Input("bkn")
    for lengths in ((32, 64, 128, 64), (16, 33, 97, 51), (2, 128, 256, 128)):
        size = "x".join(map(str, lengths))
        for dtype in _THREE_FLOATS:
            common: dict[str, Any] = {"dtype": dtype, "sizes": dict(zip("bmkn", lengths, strict=True))}
            yield Call("bmm", [a, b], name=f"accuracy-{size}", **common)
            yield Call(
                "bmm", [a, Input("bkn", constant(0))], name=f"times-zero-{size}", scale="exact", **common
            )
            yield Call(
                "bmm", [a, Input("bkk", identity)], name=f"times-identity-{size}", scale="exact", **common
            )
            yield Call("bmm", [a, b], name=f"batch-{size}", check="invariance", along="b", **common)
            yield Call("bmm", [a, b], name=f"rows-{size}", check="invariance", along="m", **common)


def _transformer_gradients() -> Iterator[Call]:
    x, weight = Input((2, 5, 16)), Input((16,))
    heads, key_head = Input((2, 2, 5, 8)), Input((2, 1, 5, 8))
    calls: dict[tuple[str, str], Sample] = {
        ("add", "bias"): Sample(x, weight),
        ("multiply", "gate"): Sample(x, x),
        ("silu", "feed-forward"): Sample(x),
        ("gelu", "feed-forward"): Sample(x),
        ("rms_norm", "residual"): Sample(x, weight),
        ("layer_norm", "residual"): Sample(x, weight, weight),
        ("embedding", "repeated-ids"): Sample(
            Input((11, 16)), given_indices([[3, 3, 0, 7, 3], [10, 0, 0, 1, 3]])
        ),
        ("rope", "heads"): Sample(heads),
        ("attention", "multi-head"): Sample(heads, heads, heads, causal=True),
        ("attention", "two-heads-on-one"): Sample(heads, key_head, key_head, causal=True),
        ("cross_entropy", "ignore-minus-one"): Sample(
            Input((2, 5, 11)), transformer.TARGETS, ignore_index=-1
        ),
    }
    for left in (None, "transposed"):
        for right in (None, "transposed"):
            name = "".join("t" if view else "n" for view in (left, right))
            calls["matmul", name] = Sample(Input((10, 16), view=left), Input((16, 24), view=right))
    for (op, name), call in calls.items():
        for dtype in ("float32", "bfloat16"):
            for check in ("correctness", "gradient"):
                yield Call(op, call.args, call.kwargs, name=f"transformer-{name}", check=check, dtype=dtype)
    yield from transformer.whole_model()


_GROUPS = {
    "complex-bmm": _complex_bmm,
    "factorizations": _factorizations,
    "mixed-precision-adamw": _mixed_precision_adamw,
    "bmm-invariance": _bmm_invariance,
    "transformer-gradients": _transformer_gradients,
}
WORKLOAD_CALLS = [replace(call, workload=workload) for workload in WORKLOADS for call in _GROUPS[workload]()]
