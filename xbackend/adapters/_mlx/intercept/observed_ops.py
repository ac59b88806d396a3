"""MLX's functions that only observers have translated: exact ones, `rope` and linear algebra."""

from typing import Any

import mlx.core as mx

from ...._backend import Backend
from ...._intercept import plain_ops
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Translation, Translator, for_ops
from ...._intercept.plain_ops import named, plain
from ...._intercept.translators import AxisList
from ..dtypes import NAMES
from . import functions, layers


def _reduced(op: str, b: Backend, x: mx.array, axis: AxisList = None, keepdims: bool = False) -> Translation:
    return None if axis in ((), []) else shared.reduction(op, x, axis, keepdims)


def _along(op: str, b: Backend, x: mx.array, axis: int | None = None) -> Translation:
    return OpCall(op, (x.reshape(-1), 0) if axis is None else (x, axis))


def _from_the_start(x: mx.array, ids: Any, axis: int) -> mx.array:
    return mx.where(ids < 0, ids + x.shape[axis], ids).astype(mx.int64)


def _taken(op: str, b: Backend, x: mx.array, ids: Any, axis: int | None = None) -> Translation:
    if axis is None or not isinstance(ids, mx.array) or (op == "take" and ids.ndim != 1):
        return None
    return OpCall(op, (x, _from_the_start(x, ids, axis), axis))


def _getitem(b: Backend, x: mx.array, key: Any) -> Translation:
    is_ids = isinstance(key, mx.array) and "int" in str(key.dtype)
    return OpCall("embedding", (x, _from_the_start(x, key, 0))) if is_ids and x.ndim == 2 else None


def _rope(
    b: Backend,
    x: mx.array,
    dims: int,
    *,
    traditional: bool,
    base: Any,
    scale: float,
    offset: Any,
    freqs: Any = None,
) -> Translation:
    is_plain = freqs is None and scale == 1 and dims == x.shape[-1]
    return OpCall("rope", (x, base, offset, traditional)) if is_plain else None


def _norm(b: Backend, x: mx.array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Translation:
    is_of_vectors = ord is None or isinstance(axis, int) or (axis is None and x.ndim == 1)
    arguments = x, shared.axes_of(x, axis), keepdims, 2 if ord is None else ord
    return OpCall("vector_norm", arguments) if is_of_vectors else None


def _cross_entropy(b: Backend, logits: mx.array, targets: mx.array) -> Translation:
    return OpCall("cross_entropy", (logits, targets, -100, "none"))


def _transposed(
    op: str,
    b: Backend,
    x: mx.array,
    weight: mx.array,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    output_padding: Any = 0,
    groups: int = 1,
) -> Translation:
    arguments = (
        layers.channels_first(x),
        mx.moveaxis(weight, -1, 0),
        None,
        stride,
        padding,
        output_padding,
        1,
        dilation,
    )
    return OpCall(op, arguments, from_framework=layers.channels_first) if groups == 1 else None


def _quantized(op: str, arguments: tuple[Any, ...], group_size: Any, bits: Any, mode: str) -> Translation:
    is_known = mode == "affine" and bits in (None, 4, 8)
    return OpCall(op, (*arguments, group_size or 64, bits or 4)) if is_known else None


def _dequantize(
    b: Backend,
    w: mx.array,
    scales: mx.array,
    biases: Any = None,
    group_size: Any = None,
    bits: Any = None,
    mode: str = "affine",
) -> Translation:
    return _quantized("dequantize", (w, scales, biases), group_size, bits, mode)


def _quantized_matmul(
    b: Backend,
    x: mx.array,
    w: mx.array,
    scales: mx.array,
    biases: Any = None,
    transpose: bool = True,
    group_size: Any = None,
    bits: Any = None,
    mode: str = "affine",
) -> Translation:
    is_linear = transpose and w.ndim == 2
    return (
        _quantized("quantized_linear", (x, w, scales, biases), group_size, bits, mode) if is_linear else None
    )


def _along_one(
    op: str, b: Backend, x: mx.array, n: Any = None, axis: int = -1, norm: str = "backward"
) -> OpCall:
    return OpCall(op, (x, n, axis, norm))


def _along_several(
    op: str, b: Backend, x: mx.array, s: Any = None, axes: Any = None, norm: str = "backward"
) -> OpCall:
    return OpCall(op, (x, s and tuple(s), axes and tuple(axes), norm))


FUNCTIONS: dict[str, Translator] = {
    **functions.FUNCTIONS,
    **layers.CONVOLUTIONS,
    **for_ops(layers.convolution, "conv3d"),
    **for_ops(_transposed, "conv_transpose1d", "conv_transpose2d"),
    "dequantize": _dequantize,
    "quantized_matmul": _quantized_matmul,
    **for_ops(plain, *plain_ops.NAMED_ALIKE, "add", "subtract", "multiply", "divide", "negative", "square"),
    **for_ops(plain, "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isinf"),
    **for_ops(plain, "isfinite", "logaddexp", "clip", "trunc", "positive", "tile"),
    **for_ops(plain, "erf", "erfinv", "rsqrt"),
    "nan_to_num": plain_ops.nan_to_num,
    "logcumsumexp": lambda b, x, axis=None: _along("logcumsumexp", b, x, axis),
    "outer": lambda b, x, y: OpCall("outer", (x.reshape(-1), y.reshape(-1))),
    "vecdot": lambda b, x, y, axis=-1: OpCall("vecdot", (x, y, axis)),
    "flip": lambda b, x, axis=None: OpCall("flip", (x, axis)),
    "roll": lambda b, x, shift, axis=None: OpCall("roll", (x, shift, axis)),
    "repeat": lambda b, x, repeats, axis=None: OpCall("repeat", (x, repeats, axis)),
    "argsort": lambda b, x, axis=-1: _along("argsort", b, x, axis),
    "contiguous": lambda b, x, allow_col_major=False: plain_ops.to_floats(b, x, b.dtype(x)),
    **for_ops(_reduced, "max", "min", "all", "any"),
    **for_ops(
        lambda op, b, x, axis=None, keepdims=False: plain_ops.position(op, x, axis, keepdims),
        "argmax",
        "argmin",
    ),
    **named(_along, cumprod="cumulative_prod"),
    "sort": lambda b, x, axis=-1: _along("sort", b, x, axis),
    "round": lambda b, x: OpCall("round", (x,)),
    "take": lambda b, x, ids, axis=None: _taken("take", b, x, ids, axis),
    "take_along_axis": lambda b, x, ids, axis=-1: _taken("take_along_axis", b, x, ids, axis),
    "concatenate": lambda b, arrays, axis=0: None if axis is None else OpCall("concat", (arrays, axis)),
    "stack": lambda b, arrays, axis=0: OpCall("stack", (arrays, axis)),
    "astype": lambda b, x, dtype: plain_ops.to_floats(b, x, NAMES.get(dtype, "")),
}
OPERATORS: dict[str, Translator] = {
    **plain_ops.ARITHMETIC_OPERATORS,
    **plain_ops.COMPARISON_OPERATORS,
    **named(plain, __neg__="negative", __abs__="abs", __invert__="bitwise_invert"),
    **named(plain, __and__="bitwise_and", __or__="bitwise_or", __xor__="bitwise_xor"),
    "__getitem__": _getitem,
}
FAST: dict[str, Translator] = {**layers.FAST, "rope": _rope, "cross_entropy": _cross_entropy}
FOURIER: dict[str, Translator] = {
    **for_ops(_along_one, "fft", "ifft", "rfft", "irfft"),
    **for_ops(_along_several, "fftn", "ifftn", "rfftn", "irfftn"),
}
LINALG: dict[str, Translator] = {
    **for_ops(plain, "eig", "eigvals", "qr", "inv", "det", "slogdet", "pinv"),
    "norm": _norm,
    "solve": lambda b, a, rhs: OpCall("solve", (a, rhs)),
    "cholesky": lambda b, x, upper=False: OpCall("cholesky", (x, upper)),
    "solve_triangular": lambda b, a, rhs, upper=False: OpCall("solve_triangular", (a, rhs, upper)),
    "svd": lambda b, x, compute_uv=True: OpCall("svd" if compute_uv else "svdvals", (x,)),
    **for_ops(lambda op, b, x, UPLO="L": OpCall(op, (x,)) if UPLO == "L" else None, "eigh", "eigvalsh"),
}
