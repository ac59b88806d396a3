"""The ATen kernels whose bits can depend on the batch, and what runs in their place."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ...._intercept import handlers as shared
from ...._intercept.handlers import Axes, invariant, is_exact
from ...._intercept.patching import Handler


def is_ordinary(*values: Any) -> bool:
    """Whether the tensors among these are dense ones with data: no subclass, sparse, nested or meta."""
    return all(
        type(x) in (Tensor, torch.nn.Parameter)
        and x.layout == torch.strided
        and (x.is_cpu or x.is_cuda or x.is_mps)
        and not x.is_nested
        for x in values
        if isinstance(x, Tensor)
    )


@functools.cache
def is_composite(op: Any) -> bool:
    """Whether an ATen op has no kernel of its own, only a C++ body that calls others."""
    if op.namespace != "aten" or not torch._C._dispatch_has_kernel(op.name()):
        return False
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return has("CompositeImplicitAutograd") and not any(map(has, ("CPU", "CUDA", "MPS")))


def _product(ranks: tuple[int, int], a: Tensor, b: Tensor, out_dtype: Any = None) -> Any:
    # The library would promote and broadcast operands that torch has an error for.
    if (a.ndim, b.ndim) != ranks or a.dtype != b.dtype or a.shape[:-2] != b.shape[:-2]:
        return NotImplemented
    return shared.matmul(a, b) if out_dtype is None else shared.matmul(a.to(out_dtype), b.to(out_dtype))


def _added_product(
    ranks: tuple[int, int], base: Tensor, *operands: Any, beta: Any = 1, alpha: Any = 1
) -> Any:
    # The product is rounded before the bias joins it. `linear` does that for some layouts anyway, and
    # whether a view is contiguous can depend on the batch.
    product = _product(ranks, *operands)
    if product is NotImplemented:
        return NotImplemented
    return shared.add_product(base.to(product.dtype).expand_as(product), product, beta, alpha)


def _addbmm(base: Tensor, a: Tensor, b: Tensor, **scales: Any) -> Any:
    return _added_product((2, 2), base, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **scales)


def _floating(x: Tensor) -> Tensor:
    return x.to(torch.get_default_dtype()) if is_exact(x) else x


def _laid_out_like(x: Any, result: Tensor) -> Tensor:
    """An elementwise result keeps its input's order in memory, and later views may count on that."""
    if not isinstance(x, Tensor) or x.is_contiguous() or x.shape != result.shape:
        return result.contiguous()
    return torch.empty_like(x, dtype=result.dtype).copy_(result)


def _unary(op: str, x: Tensor) -> Any:
    return getattr(invariant(x), op)(_floating(x))


def _gelu(x: Tensor, approximate: str = "none") -> Any:
    known = approximate in ("none", "tanh") and not is_exact(x)
    return invariant(x).gelu(x, approximate=approximate == "tanh") if known else NotImplemented


def _binary(op: str, x: Any, y: Any) -> Any:
    dtype = torch.result_type(x, y)
    if not (dtype.is_floating_point or dtype.is_complex):
        return NotImplemented
    widest = max((each for each in (x, y) if isinstance(each, Tensor)), key=lambda each: not each.is_cpu)
    x, y = (each.to(widest.device) if isinstance(each, Tensor) else each for each in (x, y))
    b = invariant(widest)
    return shared.power(b, x, y) if op == "pow" else getattr(b, op)(x, y)


def _if_complex(op: str, x: Any, y: Any, **options: Any) -> Any:
    return _binary(op, x, y) if torch.result_type(x, y).is_complex and not options else NotImplemented


def _scaled(op: str, x: Any, y: Any, alpha: Any = 1) -> Any:
    """x ± alpha·y, which a vector loop fuses and its tail may not."""
    dtype = None if alpha == 1 else torch.result_type(x, y)
    if dtype is None or not dtype.is_floating_point or not isinstance(y, Tensor):
        return NotImplemented
    return getattr(torch, op)(x, y.to(torch.promote_types(dtype, torch.float32)) * alpha).to(dtype)


def _reduction(op: str, x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: Any = None) -> Any:
    x = _floating(x) if op == "logsumexp" else x.to(dtype or x.dtype)
    return NotImplemented if is_exact(x) else shared.reduce(op, x, dim, keepdim)


def _spread(op: str, x: Tensor, dim: Axes = None, correction: Any = None, keepdim: bool = False) -> Any:
    if is_exact(x):
        return NotImplemented
    return shared.reduce(op, x, dim, keepdim, correction=1 if correction is None else correction)


def _spread_and_mean(
    op: str, x: Tensor, dim: Axes = None, correction: Any = None, keepdim: bool = False
) -> Any:
    spread = _spread(op, x, dim, correction, keepdim)
    return spread if spread is NotImplemented else (spread, shared.reduce("mean", x, dim, keepdim))


def _vector_norm(
    x: Tensor, order: float = 2, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if order == 0 or math.isinf(order) or is_exact(x):  # a count, or a largest value
        return NotImplemented
    b = invariant(x)

    def norm(sizes: Tensor) -> Any:
        if order == 2:
            return b.sqrt(shared.reduce("sum", sizes * sizes, dim, keepdim))
        return b.pow(shared.reduce("sum", b.pow(sizes, order), dim, keepdim), 1 / order)

    return shared.in_float32(norm, b.abs(x.to(dtype or x.dtype)))


def _cumsum(x: Tensor, dim: int, dtype: Any = None) -> Any:
    x = x.to(dtype or x.dtype)
    return NotImplemented if is_exact(x) else shared.cumulative_sum(x, dim)


def _softmax(op: str, x: Tensor, dim: int, half_to_float: bool) -> Any:
    if is_exact(x) or x.ndim == 0:
        return NotImplemented
    return getattr(invariant(x), op)(x.float() if half_to_float else x, axis=dim)


def _group_norm(
    x: Tensor, weight: Any, bias: Any, count: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    rows = x.reshape(count, groups, channels // groups * area).to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = _spread_and_mean("var", rows, -1, 0)
    scale = shared.rsqrt(variance + eps)
    out = ((rows - mean[..., None]) * scale[..., None]).reshape(count, channels, area)
    out = out if weight is None else out * weight[:, None]
    out = out if bias is None else out + bias[:, None]
    statistics = x.dtype if weight is None or x.is_cuda else weight.dtype
    return _laid_out_like(x, out.reshape(x.shape).to(x.dtype)), mean.to(statistics), scale.to(statistics)


def _each(handler: Handler, *ops: str, prefix: str = "") -> dict[str, Handler]:
    return {prefix + op: functools.partial(handler, op) for op in ops}


_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}
_ELEMENTWISE: dict[str, Handler] = {
    **_each(_unary, *shared.TRANSCENDENTAL, "silu"),
    **_each(_binary, "pow", "atan2", "hypot", "logaddexp"),
    **_each(_scaled, "add", "sub"),
    "mul": functools.partial(_if_complex, "multiply"),
    "div": functools.partial(_if_complex, "divide"),
    "rsqrt": lambda x: shared.rsqrt(_floating(x)),
    "exp2": lambda x: invariant(x).pow(2.0, _floating(x)),
    "erf": functools.partial(_unary, "_erf"),
    "gelu": _gelu,
}
_OTHERS: dict[str, Handler] = {
    **{name: functools.partial(_product, ranks) for name, ranks in _RANKS.items()},
    **{
        name: functools.partial(_added_product, _RANKS[product])
        for name, product in (("addmm", "mm"), ("baddbmm", "bmm"), ("addmv", "mv"))
    },
    **_each(_reduction, "sum", "mean", "prod", "logsumexp"),
    **_each(_spread, "var", "std"),
    **_each(_softmax, "softmax", "log_softmax", prefix="_"),
    **{f"{op}_mean": functools.partial(_spread_and_mean, op) for op in ("var", "std")},
    **{
        "addbmm": _addbmm,
        "cumsum": _cumsum,
        "linalg_vector_norm": _vector_norm,
        "native_group_norm": _group_norm,
    },
}
# Fused kernels for which torch has a formula in the kernels above and exact ones.
_FORMULAS = (
    *("_safe_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
    *("gelu_backward", "silu_backward", "tanh_backward", "sigmoid_backward"),
    *(
        "softplus",
        "softplus_backward",
        "elu",
        "celu",
        "elu_backward",
        "mish",
        "mish_backward",
        "glu",
        "glu_backward",
    ),
    "native_group_norm_backward",
)


def _finished(handler: Handler, elementwise: bool, in_place: bool) -> Handler:
    """The handler, with the kernel's layout and its way of returning: new, in place, or in `out`."""

    def call(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Any:
        result = handler(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        target = args[0] if in_place else out
        if target is not None:
            if not torch.can_cast(result.dtype, target.dtype):
                return NotImplemented  # torch has an error for it
            fits = in_place or target.shape == result.shape
            return (target if fits else target.resize_(result.shape)).copy_(result)
        if any(isinstance(x, Tensor) and torch._C._is_alias_of(x, result) for x in args):
            result = result.clone()  # as the sum over an axis of length 1 may be
        return _laid_out_like(args[0], result) if elementwise else result.contiguous()

    return call


def _overloads(name: str) -> Iterator[Any]:
    """A name's real kernels with at most one `out`: not TorchScript's, nor those made of other kernels."""
    packet = getattr(torch.ops.aten, name, None)
    for overload in (getattr(packet, each) for each in (packet.overloads() if packet else ())):
        outs = [argument.name for argument in overload._schema.arguments if argument.is_out]
        is_kernel = torch._C._dispatch_has_kernel(overload.name()) and outs in ([], ["out"])
        if is_kernel and not is_composite(overload):
            yield overload


KERNELS = {
    overload: _finished(handler, name in _ELEMENTWISE, in_place)
    for name, handler in (_ELEMENTWISE | _OTHERS).items()
    for in_place in (False, True)
    for overload in _overloads(name + "_" * in_place)
}
FORMULAS = {
    overload: decomposition_table[overload]
    for name in _FORMULAS
    for overload in _overloads(name)
    if overload in decomposition_table
}
