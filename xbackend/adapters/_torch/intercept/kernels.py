"""torch's products, elementwise functions and reductions, by the names of their ATen kernels."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...._backend import Backend
from ...._core.op import Kernel
from ...._intercept import translators as shared
from ...._intercept.calls import OpCall, Steps, Translation, Translator, declared, for_ops
from ...._intercept.translators import AxisList, is_integral


def laid_out_like(x: Any, result: Tensor) -> Tensor:
    """An elementwise result keeps its input's order in memory, and later views may count on that."""
    if not isinstance(x, Tensor) or x.is_contiguous() or x.shape != result.shape:
        return result.contiguous()
    return torch.empty_like(x, dtype=result.dtype).copy_(result)


def _product(
    ranks: tuple[int, int], b: Backend, x: Tensor, y: Tensor, out_dtype: Any = None
) -> OpCall | None:
    # The library would promote and broadcast operands that torch has an error for.
    if (x.ndim, y.ndim) != ranks or x.dtype != y.dtype or x.shape[:-2] != y.shape[:-2]:
        return None
    return OpCall("matmul", (x, y) if out_dtype is None else (x.to(out_dtype), y.to(out_dtype)))


def _added_product(
    ranks: tuple[int, int], b: Backend, base: Tensor, *operands: Any, beta: Any = 1, alpha: Any = 1
) -> Translation:
    if (call := _product(ranks, b, *operands)) is None:
        return None
    x, y = call.args
    if alpha == beta == 1 and shared.is_linear_layer(x, y, base):
        return OpCall("linear", (x, y.t(), base.to(x.dtype)))

    def formula(step: Kernel) -> Tensor:
        product = step("matmul", x, y)
        return shared.add_product(step, base.to(product.dtype).expand_as(product), product, beta, alpha)

    return Steps(formula)


def _addbmm(b: Backend, base: Tensor, x: Tensor, y: Tensor, **scales: Any) -> Translation:
    return _added_product((2, 2), b, base, x.transpose(0, 1).flatten(1), y.flatten(0, 1), **scales)


def _vdot(b: Backend, x: Tensor, y: Tensor) -> Translation:
    return _product((1, 1), b, x.conj().resolve_conj(), y) if not is_integral(x) else None


def _floating(x: Tensor) -> Tensor:
    return x.to(torch.get_default_dtype()) if is_integral(x) else x


def _unary(op: str, b: Backend, x: Tensor) -> Translation:
    return OpCall(op, (_floating(x),))


def _gelu(b: Backend, x: Tensor, approximate: str = "none") -> Translation:
    known = approximate in ("none", "tanh") and not is_integral(x)
    return OpCall("gelu", (x, approximate == "tanh")) if known else None


def _binary(op: str, b: Backend, x: Any, y: Any) -> Translation:
    dtype = torch.result_type(x, y)
    if not (dtype.is_floating_point or dtype.is_complex or op == "pow"):
        return None
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        device = y.device if x.is_cpu else x.device
        x, y = x.to(device), y.to(device)
    return OpCall(op, (x, y))


def _is_complex(x: Any, y: Any, out: Any = None, **options: Any) -> bool:
    return torch.result_type(x, y).is_complex and not options


def _has_alpha(x: Any, y: Any, alpha: Any = 1, out: Any = None) -> bool:
    return alpha != 1 and isinstance(y, Tensor) and torch.result_type(x, y).is_floating_point


def _scaled_sum(combine: Kernel, b: Backend, x: Any, y: Tensor, alpha: Any) -> Translation:
    """x ± alpha·y, which a vector loop fuses and its tail may not. Apart, each step has one right result."""
    dtype = torch.result_type(x, y)
    return Steps(lambda _: combine(x, y.to(torch.promote_types(dtype, torch.float32)) * alpha).to(dtype))


def _reduction(
    op: str, b: Backend, x: Tensor, dim: AxisList = None, keepdim: bool = False, dtype: Any = None
) -> Translation:
    x = _floating(x) if op == "logsumexp" else x if dtype is None else x.to(dtype)
    return None if op == "mean" and is_integral(x) else shared.reduction(op, x, dim, keepdim)


def _spread(
    op: str, b: Backend, x: Tensor, dim: AxisList = None, correction: Any = None, keepdim: bool = False
) -> OpCall | None:
    if is_integral(x):
        return None
    return shared.spread(op, x, dim, 1 if correction is None else correction, keepdim)


def _spread_and_mean(
    op: str, b: Backend, x: Tensor, dim: AxisList = None, correction: Any = None, keepdim: bool = False
) -> Translation:
    if (spread := _spread(op, b, x, dim, correction, keepdim)) is None:
        return None
    return Steps(lambda step: (step(op, *spread.args), step("mean", x, shared.axes_of(x, dim), keepdim)))


def _vector_norm(
    b: Backend, x: Tensor, order: float = 2, dim: AxisList = None, keepdim: bool = False, dtype: Any = None
) -> Translation:
    if is_integral(x):
        return None
    return OpCall("vector_norm", (x.to(dtype or x.dtype), shared.axes_of(x, dim), keepdim, order))


def _norm(b: Backend, x: Tensor, p: float | None = None, *args: Any, **kwargs: Any) -> Translation:
    return _vector_norm(b, x, 2 if p is None else p, *args, **kwargs)


def _cumsum(b: Backend, x: Tensor, dim: int, dtype: Any = None) -> Translation:
    return shared.cumulative_sum(x.to(dtype or x.dtype), dim)


def _softmax(op: str, b: Backend, x: Tensor, dim: int, half_to_float: bool) -> Translation:
    if is_integral(x) or x.ndim == 0:
        return None
    return OpCall(op, (x.float() if half_to_float else x, dim))


def _group_norm(
    b: Backend,
    x: Tensor,
    weight: Any,
    bias: Any,
    count: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> Translation:
    def formula(step: Kernel) -> tuple[Tensor, Tensor, Tensor]:
        wide = torch.promote_types(x.dtype, torch.float32)
        rows = x.reshape(count, groups, channels // groups * area).to(wide)
        variance, mean = step("var", rows, (-1,), 0, False), step("mean", rows, (-1,), False)
        scale = shared.rsqrt(b, variance + eps).formula(step)
        out = ((rows - mean[..., None]) * scale[..., None]).reshape(count, channels, area)
        out = out if weight is None else out * weight[:, None]
        out = out if bias is None else out + bias[:, None]
        statistics = x.dtype if weight is None or x.is_cuda else weight.dtype
        return laid_out_like(x, out.reshape(x.shape).to(x.dtype)), mean.to(statistics), scale.to(statistics)

    return Steps(formula)


PRODUCTS: dict[str, Translator] = {
    "mm": partial(_product, (2, 2)),
    "bmm": partial(_product, (3, 3)),
    "mv": partial(_product, (2, 1)),
    "dot": partial(_product, (1, 1)),
    "vdot": _vdot,
    "addmm": partial(_added_product, (2, 2)),
    "baddbmm": partial(_added_product, (3, 3)),
    "addmv": partial(_added_product, (2, 1)),
    "addbmm": _addbmm,
}
ELEMENTWISE: dict[str, Translator] = {
    **for_ops(_unary, *shared.ELEMENTARY_FUNCTIONS, "silu"),
    **for_ops(_binary, "pow", "atan2", "hypot", "logaddexp"),
    "add": partial(_scaled_sum, torch.add),
    "sub": partial(_scaled_sum, torch.sub),
    "mul": partial(_binary, declared("multiply")),
    "div": partial(_binary, declared("divide")),
    "rsqrt": lambda b, x: shared.rsqrt(b, _floating(x)),
    "exp2": lambda b, x: OpCall("pow", (2.0, _floating(x))),
    "erf": partial(_unary, declared("_erf")),
    "gelu": _gelu,
}
REDUCTIONS: dict[str, Translator] = {
    **for_ops(_reduction, "sum", "mean", "prod", "logsumexp"),
    **for_ops(_spread, "var", "std"),
    **{f"{op}_mean": each for op, each in for_ops(_spread_and_mean, "var", "std").items()},
    **{f"_{op}": each for op, each in for_ops(_softmax, "softmax", "log_softmax").items()},
    "cumsum": _cumsum,
    "linalg_vector_norm": _vector_norm,
    "norm": _norm,
    "native_group_norm": _group_norm,
}
# Plain arithmetic is most of a program's calls, and has one right result. It is translated only where these
# find that a kernel takes several steps.
CONDITIONS: dict[str, Kernel] = {"add": _has_alpha, "sub": _has_alpha, "mul": _is_complex, "div": _is_complex}
