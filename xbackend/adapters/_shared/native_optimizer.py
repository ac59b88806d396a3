"""Driving a framework's own optimizer, one parameter at a time, behind `optimizer_step`'s signature."""

from __future__ import annotations

from typing import Any

from ..._algorithms.optimizers import Optimizer
from ..._core.nests import Nest, flatten, flatten_like, unflatten
from ..._core.op import Kernel


def per_parameter(native_step: Kernel) -> Kernel:
    """`own_step(opt, step, param, grad, slots)` gives the new parameter and slots, by torch's names."""

    def optimizer_step(
        opt: Optimizer, params: Nest, grads: Nest, state: Any, donate: bool
    ) -> tuple[Nest, Any]:
        leaves, step = flatten(params), state["step"] + 1 if state else 1
        columns = {name: flatten_like(params, (state or {}).get(name)) for name in opt._needed_slots()}
        for at, grad in enumerate(flatten_like(params, grads)):
            if grad is not None:
                held = {name: column[at] for name, column in columns.items() if column[at] is not None}
                leaves[at], slots = native_step(opt, step, leaves[at], grad, held)
                for name, column in columns.items():
                    column[at] = slots[name]
        slot_nests = {name: unflatten(params, column) for name, column in columns.items()}
        return unflatten(params, leaves), {"step": step, **slot_nests}

    return optimizer_step
