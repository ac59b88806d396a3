"""A batch-invariant matrix product for CUDA tensors, with gradients.

An element's bits depend on its row of A and its column of B alone: not on M, N, the batch, the layout,
or zeros at the end of K. Importing this module imports Triton.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from ..eager import PLAIN
from .launch import plan

DTYPES = (torch.float32, torch.float16, torch.bfloat16)

_MOST_PLANS = 4096  # decoding meets a new shape with every token
_plans: dict[tuple[Any, ...], Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {}

# What torch.compile's own generated code calls: `torch.empty` takes as long as the launch.
_allocate = torch._C._dynamo.guards._empty_strided_cuda
_transforms_active = torch._C._are_functorch_transforms_active


def matmul(a: torch.Tensor, b: torch.Tensor, wide: bool = False) -> torch.Tensor:
    """`torch.matmul` for float32 (never TF32), float16 and bfloat16, summed in float32.

    With `wide`, the float32 sums come back unrounded.
    """
    if a.ndim < 2 or b.ndim < 2:
        return _with_vectors(a, b, wide)
    if torch.compiler.is_compiling() or type(a) not in PLAIN or type(b) not in PLAIN:
        return _operator(a, b, wide)
    recorded = (a.requires_grad or b.requires_grad) and torch.is_grad_enabled()
    if recorded or _transforms_active() or forward_ad._current_level >= 0:
        return _Matmul.apply(a, b, wide)
    return _product(a, b, wide)


def shortcut(op: str, checked: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """`matmul`, `bmm` or `linear` that tries the kernel first: `checked` outlasts a small product."""

    def are_usable(a: Any, b: Any) -> bool:
        return type(a) in PLAIN and type(b) in PLAIN and a.dtype is b.dtype and a.dtype in DTYPES

    def product(a: Any, b: Any) -> torch.Tensor:
        if are_usable(a, b) and (op == "matmul" or (a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0])):
            try:
                return matmul(a, b)
            except ValueError:
                pass  # the checked form has the library's words for it
        return checked(a, b)

    def linear(x: Any, weight: Any, bias: Any = None) -> torch.Tensor:
        if bias is None and are_usable(x, weight) and weight.ndim == 2:
            try:
                return matmul(x, weight.t())
            except ValueError:
                pass
        return checked(x, weight, bias)

    return linear if op == "linear" else product


def _with_vectors(a: torch.Tensor, b: torch.Tensor, wide: bool) -> torch.Tensor:
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"matmul needs at least one axis, got shapes {tuple(a.shape)} and {tuple(b.shape)}")
    if b.ndim == 1:
        return matmul(a, b.unsqueeze(-1), wide).squeeze(-1)
    return matmul(a.unsqueeze(0), b, wide).squeeze(-2)


def _empty_result(a: torch.Tensor, b: torch.Tensor, wide: bool) -> torch.Tensor:
    if a.dtype not in DTYPES or b.dtype != a.dtype:
        raise ValueError(
            f"Unsupported dtype {a.dtype} × {b.dtype}: the batch-invariant matmul takes two operands "
            "of float32, float16 or bfloat16"
        )
    if not a.is_cuda or a.device != b.device:
        raise ValueError(f"matmul needs both operands on one CUDA device, got {a.device} and {b.device}")
    batches = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    if a.shape[-1] != b.shape[-2] or any(i != j and i != 1 and j != 1 for i, j in batches):
        raise ValueError(f"matmul can't multiply shapes {tuple(a.shape)} and {tuple(b.shape)}")
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return a.new_empty(shape, dtype=torch.float32 if wide else a.dtype)


def _product(a: torch.Tensor, b: torch.Tensor, wide: bool) -> torch.Tensor:
    if a.is_neg() or b.is_neg():  # a lazily negated view, whose memory has the other sign
        a, b = a.resolve_neg(), b.resolve_neg()
    device = a.get_device()
    if a.is_cuda and device != torch._C._cuda_getDevice():
        with torch.cuda.device(device):
            return _product(a, b, wide)
    key = (
        a.shape, a.stride(), a.dtype, a.data_ptr() % 16, device,
        b.shape, b.stride(), b.dtype, b.data_ptr() % 16, b.get_device(), wide,
    )  # fmt: skip
    known = _plans.get(key)
    if known is not None:
        return known(a, b)

    first = _empty_result(a, b, wide)
    launch, layout = plan(a, b, first), (tuple(first.shape), first.stride(), first.dtype)

    def repeat(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        out = _allocate(*layout)
        launch(a, b, out)
        return out

    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    _plans[key] = repeat
    launch(a, b, first)
    return first


def _summed_product(left: torch.Tensor, right: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """`left @ right`, summed down to `shape`. The summed batch axes join K, so it is one ordered sum."""
    rank = max(left.ndim, right.ndim)
    left, right = (x[(None,) * (rank - x.ndim)] for x in (left, right))
    target = (1,) * (rank - len(shape)) + tuple(shape)
    summed = [axis for axis in range(rank - 2) if target[axis] == 1]
    kept = [axis for axis in range(rank - 2) if target[axis] != 1]
    depth = left.shape[-1] * math.prod(left.shape[axis] for axis in summed)

    def joined(x: torch.Tensor) -> torch.Tensor:
        moved = x.permute(*kept, rank - 2, *summed, rank - 1)
        return moved.reshape(*moved.shape[: len(kept) + 1], depth)

    # Not `matmul`: tensors saved under torch.func need the unwrapping that `apply` does.
    product = _operator if torch.compiler.is_compiling() or type(left) not in PLAIN else _Matmul.apply
    return product(joined(left), joined(right.mT).mT, False).reshape(shape)


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(a: torch.Tensor, b: torch.Tensor, wide: bool) -> torch.Tensor:
        return _product(a, b, wide)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        a, b = ctx.saved_tensors
        cotangent = cotangent.to(a.dtype)
        of_a = _summed_product(cotangent, b.mT, a.shape) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return of_a, None, None
        if b.stride(-2) == 1:  # a linear layer's weight, whose gradient should lie in memory as it does
            return of_a, _summed_product(cotangent.mT, a, b.mT.shape).mT, None
        return of_a, _summed_product(a.mT, cotangent, b.shape), None


# To torch.compile and to tensor subclasses, the kernel is one opaque operator.
_operator = torch.library.custom_op("xbackend::invariant_matmul", _product, mutates_args=())
_operator.register_fake(_empty_result)
_operator.register_autograd(_Matmul.backward, setup_context=_Matmul.setup_context)
