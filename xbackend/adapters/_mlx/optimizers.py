"""MLX's own optimizers, for `+raw`, and a step that reuses the memory of what is donated."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import mlx.core as mx
import mlx.optimizers

from ..._algorithms.optimizers import SGD, Adam, AdamW, Optimizer
from ..._core.errors import Unsupported
from ..._core.op import Tensor
from ..._ops.training import update_parameter
from .tracing import is_tracing

if TYPE_CHECKING:
    from ..._backend import Backend

_SLOTS = {"momentum_buffer": "v", "exp_avg": "m", "exp_avg_sq": "v"}


def native_step(
    opt: Any, step: int, param: Tensor, grad: Tensor, slots: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    # MLX documents floats. An array would promote the parameter to its own dtype.
    lr, decay = float(opt.lr), float(opt.weight_decay)
    if isinstance(opt, Adam):
        settings = lr, [float(beta) for beta in opt.betas], float(opt.eps)
        if isinstance(opt, AdamW):
            optimizer = mlx.optimizers.AdamW(*settings, decay, bias_correction=True)
        else:
            optimizer = mlx.optimizers.Adam(*settings, bias_correction=True)
            grad = grad + decay * param if decay else grad
    elif isinstance(opt, SGD):
        optimizer = mlx.optimizers.SGD(lr, float(opt.momentum), decay, nesterov=opt.nesterov)
    elif hasattr(mlx.optimizers, "Muon"):
        optimizer = mlx.optimizers.Muon(lr, float(opt.momentum), decay, opt.nesterov, opt.ns_steps)
    else:
        raise Unsupported(f"mlx {mx.__version__} has no Muon")
    if step > 1 or slots:
        optimizer.init({"x": param})
        optimizer.state["step"] = mx.array(step - 1, mx.uint64)
        optimizer.state["x"].update({_SLOTS[name]: slot for name, slot in slots.items()})
    # MLX adds the weight decay to the gradient in place.
    param = optimizer.apply_gradients({"x": mx.array(grad)}, {"x": param})["x"]
    return param, {name: optimizer.state["x"][_SLOTS[name]] for name in opt._slots}


def donating_step(
    b: Backend, opt: Optimizer, step: Any, rows: list[list[Tensor]], donate: bool, kept: list[Tensor]
) -> list[Any] | None:
    """MLX reuses a buffer that no array holds, so each donated array is made to hold its successor."""
    if not donate or is_tracing():
        return None
    given = [x for row in rows for x in row]
    b._settle(given)  # an error comes now, while nothing is changed
    results = [update_parameter(b, opt, step, *row) for row in rows]
    uses = Counter(map(id, [*given, *kept]))
    for (param, _, *slots), result in zip(rows, results, strict=True):
        for old, new in zip((param, *slots), result, strict=True):
            # The GPU's stream refuses float64.
            if uses[id(old)] == 1 and old.ndim and old.size and old.dtype != mx.float64:
                old[:] = new
    return results
