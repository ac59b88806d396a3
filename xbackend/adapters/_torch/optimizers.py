"""torch's own optimizers, for `+raw`, and its fused Adam kernel."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.functional import pad

from ..._algorithms.optimizers import Adam, Optimizer
from ..._core.dtypes import FLOATS
from ..._core.errors import Unsupported
from ..._core.op import Kernel, Tensor
from ..._modes.pointwise import WIDEST_VECTOR
from .._shared.donation import is_lent
from .dtypes import NAMES

if TYPE_CHECKING:
    from .backend import TorchBackend


def native_step(
    opt: Optimizer, step: int, param: Tensor, grad: Tensor, slots: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    kind = getattr(torch.optim, type(opt).__name__, None)
    if kind is None:
        raise Unsupported(f"torch {torch.__version__} has no {type(opt).__name__}")
    param = param.detach().clone()
    param.grad = grad.detach()
    optimizer = kind([param], **{field.name: getattr(opt, field.name) for field in dataclasses.fields(opt)})
    if slots:
        optimizer.state[param] = {
            "step": torch.tensor(step - 1.0),
            **{name: x.clone() for name, x in slots.items()},
        }
    optimizer.step()
    return param.detach(), {name: x for name, x in optimizer.state[param].items() if name in opt._slots}


def fused_step(
    b: TorchBackend, opt: Optimizer, step: Any, rows: list[list[Tensor]], donate: bool, kept: list[Tensor]
) -> list[Any] | None:
    if not (isinstance(opt, Adam) and rows) or torch.compiler.is_compiling():
        return None
    dtype, device = rows[0][0].dtype, rows[0][0].device
    if NAMES.get(dtype) not in FLOATS or device.type not in ("cpu", "cuda"):
        return None
    working = torch.promote_types(dtype, torch.float32)
    for row in rows:
        if [x.dtype for x in row] != [dtype, dtype, working, working]:
            return None
        if not all(x.device == device and x.numel() for x in row):
            return None
    if torch._C._functorch.peek_interpreter_stack() is not None:
        return None
    with torch.no_grad():
        params, grads, means, squares = zip(*rows, strict=True)
        grads = tuple(x.contiguous() for x in grads)
        if not (donate and _writable([*params, *means, *squares], (*grads, *kept))):
            params, means, squares = (
                tuple(x.clone(memory_format=torch.contiguous_format) for x in column)
                for column in (params, means, squares)
            )
        adam = _adam_in_whole_vectors if b.mode and device.type == "cpu" else _adam
        kernel = adam if dtype is working else _triton_adam(b, rows) or partial(_in_float32, adam)
        kernel(opt, step, params, grads, means, squares)
    return list(zip(params, means, squares, strict=True))


def _triton_adam(b: TorchBackend, rows: list[list[Tensor]]) -> Kernel | None:
    if not b._has_triton():
        return None
    from .triton import availability, pointwise

    tensors = [x for row in rows for x in row]
    is_readable = availability.has_memory(*tensors) and not any(x.is_neg() for x in tensors)
    return (
        pointwise.adam if is_readable and availability.is_unwatched() and availability.can_launch(b) else None
    )


def _adam(opt: Adam, step: int, params: Sequence[Tensor], *columns: Sequence[Tensor]) -> None:
    decay = opt.weight_decay
    if decay and opt._decoupled and params[0].is_cuda:
        # The kernel there subtracts a share of the parameter, which turns inf into NaN.
        torch._foreach_mul_(params, 1 - opt.lr * decay)
        decay = 0.0
    (torch._fused_adamw_ if opt._decoupled else torch._fused_adam_)(
        params,
        *columns,
        [],
        [params[0].new_full((), step, dtype=torch.float32)] * len(params),
        lr=opt.lr,
        beta1=opt.betas[0],
        beta2=opt.betas[1],
        weight_decay=decay,
        eps=opt.eps,
        amsgrad=False,
        maximize=False,
    )


def _adam_in_whole_vectors(opt: Adam, step: int, *columns: Sequence[Tensor]) -> None:
    """Every element in the CPU kernel's vector loop: its scalar tail rounds differently."""
    parts, tails = [], []
    for row in zip(*columns, strict=True):
        flat, rest = [x.view(-1) for x in row], row[0].numel() % WIDEST_VECTOR
        if whole := row[0].numel() - rest:
            parts.append([x[:whole] for x in flat])
        if rest:
            parts.append([pad(x[whole:], (0, WIDEST_VECTOR - rest)) for x in flat])
            tails += [(flat[at][whole:], parts[-1][at][:rest]) for at in (0, 2, 3)]  # all but the gradient
    _adam(opt, step, *zip(*parts, strict=True))
    for tail, updated in tails:
        tail.copy_(updated)


def _in_float32(adam: Kernel, opt: Adam, step: int, *columns: Sequence[Tensor]) -> None:
    """One 16-bit parameter at a time. The large buffers come first, so that a step doesn't fail half way."""
    scratch = [columns[2][0].new_empty(max(x.numel() for x in columns[0])) for _ in range(2)]
    for param, grad, mean, square in zip(*columns, strict=True):
        wide, wide_grad = (
            room[: x.numel()].view(x.shape).copy_(x) for room, x in zip(scratch, (param, grad), strict=True)
        )
        adam(opt, step, [wide], [wide_grad], [mean], [square])
        param.copy_(wide)


def _writable(written: list[Tensor], read: tuple[Tensor, ...]) -> bool:
    """Whether each written tensor has memory of its own: tied weights would be updated twice."""
    owners = {x.untyped_storage().data_ptr() for x in written}
    apart = len(owners) == len(written) and not any(x.untyped_storage().data_ptr() in owners for x in read)
    return apart and all(x.is_contiguous() and not is_lent(x) for x in written)
