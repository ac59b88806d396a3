"""The ATen kernels that only observers have translated: exact ones, linear algebra, and the fused layers."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...._backend import Backend
from ...._intercept import plain_ops
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Translation, Translator, for_ops
from ...._intercept.plain_ops import first_of, named, plain
from ..dtypes import NAMES
from .kernels import ELEMENTWISE, PRODUCTS, REDUCTIONS
from .observed_spatial import SPATIAL


def _unscaled(op: str, b: Backend, x: Any, y: Any, alpha: Any = 1) -> Translation:
    return OpCall(op, (x, y)) if alpha == 1 else None


def _divide(b: Backend, x: Any, y: Any, rounding_mode: str | None = None) -> Translation:
    op = {None: "divide", "floor": "floor_divide"}.get(rounding_mode)
    return OpCall(op, (x, y)) if op else None


def _converted(b: Backend, x: Tensor, dtype: Any = None, **placement: Any) -> Translation:
    return plain_ops.to_floats(b, x, NAMES.get(dtype or x.dtype, ""))


def _reduced(op: str, b: Backend, x: Tensor, dim: Any = None, keepdim: bool = False) -> Translation:
    if isinstance(dim, Tensor):  # the old spelling of `maximum`
        return None
    # With one axis, `max` and `min` give the positions too, which ties leave open.
    call = shared.reduction(op, x, dim, keepdim)
    return call._replace(from_framework=first_of) if op in ("max", "min") and type(dim) is int else call


def _sort(b: Backend, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Translation:
    return OpCall("sort", (x, dim, descending), from_framework=first_of) if x.ndim else None


def _gather(b: Backend, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Translation:
    fits = x.ndim and all(
        x.shape[axis] == index.shape[axis] for axis in range(x.ndim) if axis != dim % x.ndim
    )
    return OpCall("take_along_axis", (x, index, dim)) if fits else None


def _embedding(
    b: Backend,
    weight: Tensor,
    ids: Tensor,
    padding: int = -1,
    by_frequency: bool = False,
    sparse: bool = False,
) -> Translation:
    # With any of these, the gradient is not that of the values.
    is_padded = padding >= 0 and bool((ids == padding).any())
    return None if is_padded or by_frequency or sparse else OpCall("embedding", (weight, ids))


def _embedding_gradient(
    b: Backend, grad: Tensor, ids: Tensor, count: int, padding: int, by_frequency: bool
) -> Translation:
    ids, rows = ids.reshape(-1), grad.reshape(ids.numel(), grad.shape[-1])
    zeros = grad.new_zeros(()).expand(count, grad.shape[-1])
    return None if by_frequency else OpCall("index_add", (zeros, ids, rows * (ids != padding)[:, None], 0))


def _concat(b: Backend, tensors: list[Tensor], dim: int = 0) -> Translation:
    # torch passes over an empty vector, whatever the others' rank.
    return OpCall("concat", ([x for x in tensors if x.shape != (0,)] or tensors, dim))


def _layer_norm(b: Backend, x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Translation:
    return shared.norm("layer_norm", b, x, len(shape), weight, bias, eps=eps)


def _rms_norm(b: Backend, x: Tensor, shape: list[int], weight: Any, eps: float | None) -> Translation:
    return None if eps is None else shared.norm("rms_norm", b, x, len(shape), weight, eps=eps)


def attention(b: Backend, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Translation:
    """For each device's fused kernel, with the options by their names in its schema."""
    if query.ndim != 4 or options.get("dropout_p"):
        return None
    mask = options.get("attn_mask", options.get("attn_bias"))
    scale = options.get("scale")
    causal, scale = bool(options.get("is_causal")), 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    return OpCall("attention", shared.top_left_attention_args(b, query, key, value, mask, causal, scale))


def _elu(b: Backend, x: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Translation:
    return OpCall("elu", (x, alpha)) if scale == input_scale == 1 else None


def _binary_loss(
    b: Backend,
    logits: Tensor,
    targets: Tensor,
    weight: Any = None,
    pos_weight: Any = None,
    reduction: int = 1,
) -> OpCall:
    how = ("none", "mean", "sum")[reduction]
    return OpCall("binary_cross_entropy_with_logits", (logits, targets, weight, how, pos_weight))


def _nan_to_num(
    b: Backend, x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Translation:
    return plain_ops.nan_to_num(b, x, nan or 0.0, posinf, neginf)


def _constant_pad(b: Backend, x: Tensor, widths: list[int], value: Any = 0) -> Translation:
    """A negative width cuts."""
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2) + [*zip(widths[::2], widths[1::2], strict=True)][::-1]
    return OpCall("pad", (x, tuple(pairs), "constant", value)) if min(widths, default=-1) >= 0 else None


def _without_status(op: str, *args: Any) -> OpCall:
    return OpCall(op, args, from_framework=first_of)


def _svd(b: Backend, x: Tensor, full_matrices: bool = False, compute_uv: bool = True, **_: Any) -> OpCall:
    return (
        OpCall("svd", (x, full_matrices))
        if compute_uv
        else OpCall("svdvals", (x,), from_framework=lambda out: out[1])
    )


def _eigh(b: Backend, x: Tensor, triangle: str = "L", compute_v: bool = True) -> Translation:
    if triangle != "L":
        return None
    return OpCall("eigh", (x,)) if compute_v else _without_status("eigvalsh", x)


def _pinv(b: Backend, x: Tensor, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Translation:
    return OpCall("pinv", (x,)) if atol is None and rtol is None and not hermitian else None


def _solve(b: Backend, a: Tensor, rhs: Tensor, left: bool = True, **_: Any) -> Translation:
    # torch takes a stack of vectors for such, where the op takes a matrix.
    return _without_status("solve", a, rhs) if left and rhs.ndim in (1, a.ndim) else None


TRANSLATORS: dict[str, Translator] = {
    **PRODUCTS,
    **ELEMENTWISE,
    **REDUCTIONS,
    **for_ops(
        plain,
        *plain_ops.NAMED_ALIKE,
        "relu",
        "trunc",
        "round",
        "copysign",
        "bmm",
        "linear",
        "isinf",
        "signbit",
    ),
    **named(plain, mul="multiply", neg="negative", clamp_min="maximum", clamp_max="minimum", clamp="clip"),
    **named(plain, eq="equal", ne="not_equal", lt="less", le="less_equal", gt="greater", ge="greater_equal"),
    **named(plain, bitwise_not="bitwise_invert", flip="flip", cumprod="cumulative_prod"),
    **named(_unscaled, add="add", sub="subtract"),
    **named(_reduced, amax="max", amin="min", max="max", min="min", all="all", any="any"),
    **for_ops(
        lambda op, b, x, dim=None, keepdim=False: plain_ops.position(op, x, dim, keepdim), "argmax", "argmin"
    ),
    **for_ops(plain, "erf", "erfinv", "lgamma", "rsqrt", "softplus", "logcumsumexp"),
    "log_sigmoid_forward": lambda b, x: OpCall("log_sigmoid", (x,), from_framework=first_of),
    "elu": _elu,
    "leaky_relu": lambda b, x, negative_slope=0.01: OpCall("leaky_relu", (x, negative_slope)),
    "binary_cross_entropy_with_logits": _binary_loss,
    "nan_to_num": _nan_to_num,
    "constant_pad_nd": _constant_pad,
    "div": _divide,
    "masked_fill": lambda b, x, mask, value: OpCall("where", (mask, value, x)),
    "_to_copy": _converted,
    "clone": _converted,
    "copy": lambda b, target, x, *_: _converted(b, x.expand_as(target), target.dtype),
    "sort": _sort,
    "cat": _concat,
    "stack": lambda b, tensors, dim=0: OpCall("stack", (tensors, dim)),
    "rsub": lambda b, x, y, alpha=1: _unscaled("subtract", b, y, x, alpha),
    "roll": lambda b, x, shifts, dims=(): OpCall("roll", (x, tuple(shifts), tuple(dims))) if dims else None,
    "repeat": lambda b, x, counts: OpCall("tile", (x, tuple(counts))),
    "linalg_cross": lambda b, x, y, dim=-1: OpCall("cross", (x, y, dim)),
    "gather": _gather,
    "index_select": lambda b, x, dim, ids: OpCall("take", (x, ids, dim)) if x.ndim and ids.ndim else None,
    "index_add": lambda b, x, dim, ids, values: OpCall("index_add", (x, ids, values, dim)),
    "embedding": _embedding,
    "embedding_dense_backward": _embedding_gradient,
    **SPATIAL,
    "native_layer_norm": _layer_norm,
    "_fused_rms_norm": _rms_norm,
    "linalg_qr": lambda b, x, mode="reduced": None if mode == "r" else OpCall("qr", (x, mode)),
    "_linalg_svd": _svd,
    "_linalg_eigh": _eigh,
    **named(
        plain,
        linalg_eig="eig",
        _linalg_eigvals="eigvals",
        linalg_eigvals="eigvals",
        linalg_matrix_exp="matrix_exp",
    ),
    **for_ops(plain, "cholesky_solve"),
    "_linalg_solve_ex": _solve,
    "linalg_cholesky_ex": lambda b, x, upper=False, **_: _without_status("cholesky", x, upper),
    "linalg_inv_ex": lambda b, x, **_: _without_status("inv", x),
    "_linalg_det": lambda b, x: _without_status("det", x),
    "_linalg_slogdet": lambda b, x: OpCall("slogdet", (x,), from_framework=lambda out: out[:2]),
    "linalg_pinv": _pinv,
    "linalg_solve_triangular": lambda b, a, rhs, upper=False: OpCall("solve_triangular", (a, rhs, upper)),
}


CUDNN_ATTENTION = "_scaled_dot_product_cudnn_attention"


def _batch_norm_gradient(x: Tensor, grad: Tensor, weight: Tensor, *rest: Any) -> Any:
    *statistics, eps, _scratch = rest
    return torch.ops.aten.native_batch_norm_backward(grad, x, weight, *statistics, True, eps, [True] * 3)


def _attention_gradient(*args: Any, scale: float | None = None) -> Any:
    *operands, logsumexp, _seed, _offset, mask = args[:9]
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
    rows = logsumexp.reshape(operands[0].shape[:3])
    return kernel(*operands, rows, 0.0, args[-1], attn_mask=mask, scale=scale)


# The CPU's kernel for one that only a GPU has.
ON_THE_CPU: dict[str, Callable[..., Any]] = {
    "cudnn_batch_norm": torch.native_batch_norm,
    "cudnn_batch_norm_backward": _batch_norm_gradient,
    f"{CUDNN_ATTENTION}_backward": _attention_gradient,
}
