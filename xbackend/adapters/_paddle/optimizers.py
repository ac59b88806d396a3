"""Paddle's own optimizers, for `+raw`, and its fused AdamW kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import _C_ops

from ..._algorithms.optimizers import SGD, Adam, AdamW
from ..._core.errors import Unsupported
from ..._core.op import Tensor
from .._shared.donation import is_lent

_SLOTS = {"momentum_buffer": "velocity", "exp_avg": "moment1", "exp_avg_sq": "moment2"}


def _optimizer(opt: Any, param: Tensor) -> Any:
    shared = {"learning_rate": float(opt.lr), "parameters": [param], "weight_decay": float(opt.weight_decay)}
    if isinstance(opt, Adam):
        kind = paddle.optimizer.AdamW if isinstance(opt, AdamW) else paddle.optimizer.Adam
        return kind(beta1=float(opt.betas[0]), beta2=float(opt.betas[1]), epsilon=float(opt.eps), **shared)
    if not isinstance(opt, SGD):
        raise Unsupported(f"paddle {paddle.__version__} has no {type(opt).__name__}")
    if not opt._needed_slots():
        return paddle.optimizer.SGD(**shared)
    return paddle.optimizer.Momentum(momentum=float(opt.momentum), use_nesterov=opt.nesterov, **shared)


def native_step(
    opt: Any, step: int, param: Tensor, grad: Tensor, slots: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    param = paddle.base.framework.EagerParamBase.from_tensor(param.detach().clone())
    optimizer = _optimizer(opt, param)
    if step > 1 or slots:
        optimizer._create_accumulators(paddle.base.framework.Program().global_block(), [param])
        held = {_SLOTS[name]: slot for name, slot in slots.items()}
        for name, beta in zip(("beta1_pow_acc", "beta2_pow_acc"), getattr(opt, "betas", ()), strict=False):
            held[name] = paddle.full_like(optimizer._get_accumulator(name, param), float(beta) ** step)
        for name, value in held.items():
            paddle.assign(value, optimizer._get_accumulator(name, param))
    param.grad = grad.detach().clone()
    optimizer.step()
    return param.detach(), {
        name: optimizer._get_accumulator(_SLOTS[name], param) for name in opt._needed_slots()
    }


def fused_step(
    opt: Any, step: Any, rows: list[list[Tensor]], donate: bool, kept: list[Tensor]
) -> list[Any] | None:
    if not (isinstance(opt, AdamW) and rows and isinstance(step, int) and 0.5 <= opt.betas[1] < 1 - 1e-6):
        return None
    if not all(
        x.dtype is paddle.float32 and x.is_contiguous() and 0 not in x.shape for row in rows for x in row
    ):
        return None
    if opt.lr == 0 or not rows[0][0].place.is_cpu_place():
        return None
    # Tied weights would be updated twice, and a view's base with it.
    tensors = [x for row in rows for x in row]
    owners = {x.data_ptr() - x.offset for x in tensors}
    apart = len(owners) == len(tensors) and not any(x.data_ptr() - x.offset in owners for x in kept)
    in_place = donate and apart and not any(is_lent(x) for param, _, *slots in rows for x in (param, *slots))

    # The kernel takes 1 − β₂ from a float32 β₂, which is off by 1e-5 for 0.999. Rescaling the second moment
    # before and after mends that. The bias corrections are folded into the rate and eps.
    first, second = opt.betas
    rounded = float(np.float32(second))
    excess = (1 - second) / (1 - rounded)
    correction = ((1 - second**step) / excess) ** 0.5
    rate = opt.lr * correction / (1 - first**step)
    lr, power = (_C_ops.full([1], value, paddle.float32, rows[0][0].place) for value in (rate, 0.0))
    settings = (
        first,
        rounded,
        opt.eps * correction,
        1.0,
        0.0,
        False,
        False,
        1000,
        False,
        True,
        False,
    )
    results = []
    with paddle.no_grad():
        for param, grad, mean, square in rows:
            if not in_place:
                param, mean, square = (paddle.assign(x) for x in (param, mean, square))
            _C_ops.scale_(square, second / (rounded * excess), 0.0, True)
            if opt.weight_decay:  # the kernel would subtract a share, which turns inf into NaN
                _C_ops.scale_(param, 1 - opt.lr * opt.weight_decay, 0.0, True)
            _C_ops.adamw_(param, grad, lr, mean, square, None, power, power, None, None, *settings)
            results.append((param, mean, _C_ops.scale_(square, excess, 0.0, True)))
    return results
