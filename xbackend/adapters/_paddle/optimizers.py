"""Paddle's own optimizers, for `+raw`."""

from __future__ import annotations

from typing import Any

import paddle

from ..._errors import Unsupported
from ..._op import Tensor
from ..._optimizers import SGD, Adam, AdamW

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


def own_step(
    opt: Any, step: int, param: Tensor, grad: Tensor, slots: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    param = paddle.base.framework.EagerParamBase.from_tensor(param.detach().clone())
    optimizer = _optimizer(opt, param)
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
