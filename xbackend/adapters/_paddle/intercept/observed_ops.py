"""Paddle's kernels that only observers have translated: exact ones, the loss and linear algebra."""

from typing import Any

import paddle

from ...._backend import Backend
from ...._intercept import plain_ops
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Translation, Translator, for_ops
from ...._intercept.plain_ops import first_of, named, plain
from ..dtypes import NAMES
from . import functions, layers
from .observed_spatial import SPATIAL


def _reduced(op: str, b: Backend, x: Any, axis: Any = None, keepdim: bool = False) -> Translation:
    return shared.reduction(op, x, axis.tolist() if isinstance(axis, paddle.Tensor) else axis, keepdim)


def _position(
    op: str,
    b: Backend,
    x: Any,
    axis: Any = None,
    keepdim: bool = False,
    flatten: bool = False,
    dtype: Any = None,
) -> Translation:
    return plain_ops.position(op, x, None if flatten or axis is None else int(axis), keepdim)


def _embedding(b: Backend, ids: Any, weight: Any, padding: int, sparse: bool) -> Translation:
    return None if padding >= 0 or sparse else OpCall("embedding", (weight, ids))


def _cross_entropy(
    b: Backend,
    logits: Any,
    labels: Any,
    soft: bool,
    with_softmax: bool,
    stable: bool,
    ignored: int,
    axis: int,
) -> Translation:
    if soft or not with_softmax or axis % logits.ndim != logits.ndim - 1:
        return None
    rows = tuple(logits.shape[:-1])
    arguments = logits, b.reshape(labels, rows), ignored, "none"
    return OpCall("cross_entropy", arguments, from_framework=lambda out: b.reshape(out[1], rows))


def _solve_triangular(b: Backend, a: Any, rhs: Any, upper: bool, transpose: bool, unit: bool) -> Translation:
    return None if transpose or unit else OpCall("solve_triangular", (a, rhs, upper))


KERNELS: dict[str, Translator] = {
    **functions.FUNCTIONS,
    **layers.LAYERS,
    **SPATIAL,
    **for_ops(plain, "eig", "eigvals", "cholesky_solve"),
    **for_ops(
        plain, *plain_ops.NAMED_ALIKE, "add", "subtract", "multiply", "divide", "square", "relu", "clip"
    ),
    **for_ops(plain, "equal", "not_equal", "less_equal", "greater_equal", "isinf", "isfinite", "copysign"),
    **for_ops(
        plain,
        "concat",
        "stack",
        "flip",
        "take_along_axis",
        "det",
        "cholesky",
        "svd",
        "svdvals",
        "matrix_power",
        "tile",
        "conj",
    ),
    **named(plain, less_than="less", greater_than="greater", inverse="inv", index_select="take"),
    **for_ops(_reduced, "max", "min", "all", "any"),
    **for_ops(_position, "argmax", "argmin"),
    **named(_reduced, amax="max", amin="min"),
    **for_ops(plain, "erf", "erfinv", "lgamma", "rsqrt", "softplus", "elu", "leaky_relu"),
    **named(plain, logsigmoid="log_sigmoid"),
    "assign": lambda b, x: plain_ops.to_floats(b, x, b.dtype(x)),
    "cast": lambda b, x, dtype: plain_ops.to_floats(b, x, NAMES.get(id(dtype), "")),
    "argsort": lambda b, x, axis, descending, stable: OpCall(
        "sort", (x, axis, descending), from_framework=first_of
    ),
    "index_add": lambda b, x, ids, values, axis: OpCall("index_add", (x, ids, values, axis)),
    "embedding": _embedding,
    "cross_entropy_with_softmax": _cross_entropy,
    "qr": lambda b, x, mode: None if mode == "r" else OpCall("qr", (x, mode)),
    "eigh": lambda b, x, triangle: OpCall("eigh", (x,)) if triangle == "L" else None,
    "solve": lambda b, a, rhs: OpCall("solve", (a, rhs)) if rhs.ndim in (1, a.ndim) else None,
    "triangular_solve": _solve_triangular,
}
OPERATORS: dict[str, Translator] = {**plain_ops.ARITHMETIC_OPERATORS, **plain_ops.COMPARISON_OPERATORS}
