"""Optimizer steps and gradient clipping."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithms.optimizers import SGD, Hyperparameter, Muon, Optimizer
from .._core import dtypes as _dtypes
from .._core.arguments import require
from .._core.declare import (
    utility,
)
from .._core.errors import DTypeError
from .._core.example import MATRIX, Example
from .._core.nests import Nest, flatten, map_slots, paths, unflatten
from .._core.op import Tensor
from .autodiff import checked_leaves, matching_leaves

if TYPE_CHECKING:
    from .._backend import Backend


def _working_dtype(b: Backend, x: Tensor) -> str:
    dtype = b.dtype(x)
    return "float32" if dtype in _dtypes.HALVES else dtype


def _as_number(b: Backend, value: Any) -> Any:
    """A hyperparameter as a Python number; under compilation, as a float32 tensor on the device."""
    if isinstance(value, (tuple, list)):
        return tuple(_as_number(b, part) for part in value)
    if isinstance(value, (int, float)):
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        return value.item()
    known = b._peek(value if b.is_tensor(value) else b.asarray(value, "float32"))
    return b.asarray(b.stop_gradient(value), "float32") if known is None else known.item()


def _with_numbers(b: Backend, opt: Optimizer) -> Optimizer:
    if not isinstance(opt, Optimizer):
        raise TypeError(f"optimizer_step: opt must be xb.SGD, Adam, AdamW or Muon, not {type(opt).__name__}")
    return type(opt)(*[_as_number(b, getattr(opt, field.name)) for field in dataclasses.fields(opt)])


def _read_slots(b: Backend, opt: Optimizer, params: Nest, state: Any) -> dict[str, list[Tensor | None]]:
    """Each slot's tensor for each parameter, with zeros where the state has none yet."""
    if state is not None:
        if not isinstance(state, dict) or "step" not in state:
            raise ValueError("optimizer_step: state must be None, or the dict that the last step returned")
        held = sorted([name for name in state if name != "step"])
        if held != sorted(opt._slots) and not (isinstance(opt, SGD) and not held):
            raise ValueError(
                f"optimizer_step: {type(opt).__name__} needs the slots {opt._slots}, but state has {held}"
            )
    leaves, slots = flatten(params), {}
    for name in opt._slots:
        if name in opt._needed_slots() or name in (state or ()):
            found = matching_leaves(b, params, (state or {}).get(name), f"optimizer_step: state[{name!r}]")
            slots[name] = [_slot(b, leaf, slot) for leaf, slot in zip(leaves, found, strict=True)]
    return slots


def _slot(b: Backend, leaf: Any, slot: Tensor | None) -> Tensor | None:
    if slot is not None:
        return b._cast(slot, _working_dtype(b, leaf))
    trainable = b.is_tensor(leaf) and b.dtype(leaf) in _dtypes.INEXACTS
    return b.zeros_like(leaf, dtype=_working_dtype(b, leaf)) if trainable else None


def update_parameter(
    b: Backend, opt: Optimizer, step: Any, param: Tensor, grad: Tensor, *slots: Tensor
) -> list[Tensor]:
    working = _working_dtype(b, param)
    new, *moments = opt._update(
        b, step, *[b._cast(b.stop_gradient(x), working) for x in (param, grad, *slots)]
    )
    return [b._cast(new, b.dtype(param)), *moments]


class Training:
    @utility(Example(SGD(0.1), MATRIX, MATRIX))
    def optimizer_step(
        self: Backend,
        opt: Optimizer,
        params: Nest,
        grads: Nest,
        state: dict[str, Any] | None = None,
        *,
        donate: bool = False,
    ) -> tuple[Nest, dict[str, Any]]:
        """The parameters and the state after one step of `opt`, which may differ from step to step.

        Parameters keep their dtype; 16-bit ones are updated in float32, with float32 moments. A leaf whose
        gradient is None is kept. `donate` allows the update in place. A step that raises changes nothing.
        """
        opt = _with_numbers(self, opt)
        leaves = checked_leaves(self, params, "optimizer_step: params")
        gradients = matching_leaves(self, params, grads, "optimizer_step: grads")
        slots = _read_slots(self, opt, params, state)
        step = 1 if state is None else _as_number(self, state["step"]) + 1
        require(self.is_tensor(step) or step >= 1, "optimizer_step: state['step'] must not be negative")
        moving = [at for at, grad in enumerate(gradients) if grad is not None]
        for at in moving:
            is_real = self.dtype(leaves[at]) in _dtypes.FLOATS
            if is_real and (found := self.dtype(gradients[at])) in _dtypes.COMPLEXES:
                raise DTypeError(f"optimizer_step: grads{paths(params)[at]} is {found}, for a real parameter")
            if isinstance(opt, Muon) and not (is_real and leaves[at].ndim == 2):
                found = f"{self.dtype(leaves[at])} {tuple(leaves[at].shape)}"
                raise ValueError(
                    f"optimizer_step: Muon takes real matrices, but params{paths(params)[at]} is {found}"
                )

        columns = [leaves, *[slots[name] for name in opt._needed_slots()]]
        rows = [[leaves[at], gradients[at], *[column[at] for column in columns[1:]]] for at in moving]
        kept = [x for x, grad in zip(leaves, gradients, strict=True) if grad is None and self.is_tensor(x)]
        may_fuse = self._may_fuse_steps() and not self._custom_ops
        results = self._fused_step(opt, step, rows, donate, kept) if may_fuse else None
        results = results or [update_parameter(self, opt, step, *row) for row in rows]
        self._settle([x for result in results for x in result])
        for at, result in zip(moving, results, strict=True):
            for column, x in zip(columns, result, strict=True):
                column[at] = x
        new_state = {"step": step, **{name: unflatten(params, column) for name, column in slots.items()}}
        return unflatten(params, leaves), new_state

    def _may_fuse_steps(self: Backend) -> bool:
        """Whether `_fused_step` keeps this backend's promises."""
        return self.mode is None

    def _fused_step(
        self: Backend, opt: Optimizer, step: Any, rows: list[list[Tensor]], donate: bool, kept: list[Tensor]
    ) -> Any:
        """For each (parameter, gradient, *slots), the new (parameter, *slots); None to use the formula.

        The parameters in `kept` must not change, though they may share memory with a donated one.
        """
        return None

    @utility(Example({"x": MATRIX, "y": MATRIX}, 1.0))
    def clip_grad_norm(self: Backend, grads: Nest, max_norm: Hyperparameter) -> tuple[Nest, Tensor]:
        """`grads` scaled, as torch does, to a joint 2-norm of at most `max_norm`; and the norm before."""
        if not isinstance(max_norm, (int, float)) and getattr(max_norm, "ndim", None) != 0:
            raise TypeError("clip_grad_norm: max_norm must be a number or a 0-d tensor")
        limit = _as_number(self, max_norm)
        require(
            self.is_tensor(limit) or limit >= 0, f"clip_grad_norm: max_norm must not be negative, not {limit}"
        )
        tensors = [
            x
            for x in checked_leaves(self, grads, "clip_grad_norm: grads")
            if self.is_tensor(x) and 0 not in x.shape
        ]
        if not tensors:
            return grads, self.zeros(())
        sizes = [self.abs(self._cast(x, _working_dtype(self, x))) for x in tensors]
        # Exploding gradients are what clipping is for, so their squares must not overflow.
        peak = self.stop_gradient(self.max(self.stack([self.max(size) for size in sizes])))
        scale = self.where(self.logical_and(self.greater(peak, 0), self.isfinite(peak)), peak, 1)
        squares = [self.sum(self.square(self.divide(size, scale))) for size in sizes]
        norm = self.multiply(self.sqrt(self.sum(self.stack(squares))), scale)
        factor = self.minimum(self.divide(limit, self.add(norm, 1e-6)), 1)
        return map_slots(
            lambda x: self._cast(self.multiply(x, factor), self.dtype(x)) if self.is_tensor(x) else x, grads
        ), norm
