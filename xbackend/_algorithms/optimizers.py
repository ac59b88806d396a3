"""Optimizers as frozen values, and their arithmetic, which is torch.optim's."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from .._core.dtypes import COMPLEXES
from .._core.nests import Leaf
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

Hyperparameter: TypeAlias = float | Tensor


@dataclass(frozen=True)
class Optimizer(Leaf):
    """What `Backend.optimizer_step` takes. Each hyperparameter is a number or a 0-d tensor."""

    lr: Hyperparameter
    _slots: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            given = getattr(self, field.name)
            if field.name == "betas" and not (isinstance(given, (tuple, list)) and len(given) == 2):
                raise ValueError(f"{type(self).__name__}: betas must be a pair, not {given!r}")
            limit = 1 if field.name == "betas" else math.inf
            for value in given if field.name == "betas" else (given,):
                if isinstance(value, (int, float, np.floating, np.integer)):
                    if not 0 <= value < limit:
                        raise ValueError(
                            f"{type(self).__name__}: {field.name} must be in [0, {limit}), not {value}"
                        )
                elif getattr(value, "ndim", None) != 0:
                    kind = ValueError if hasattr(value, "ndim") else TypeError
                    raise kind(f"{type(self).__name__}: {field.name} must be a number or a 0-d tensor")

    def _needed_slots(self) -> tuple[str, ...]:
        return self._slots

    def _update(
        self, b: Backend, step: Any, param: Tensor, grad: Tensor, *slots: Tensor
    ) -> tuple[Tensor, ...]:
        """The new parameter, then the new slots."""
        raise NotImplementedError


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent, with optional momentum. Its slot is `momentum_buffer`."""

    momentum: Hyperparameter = 0
    nesterov: bool = False
    weight_decay: Hyperparameter = 0
    _slots: ClassVar[tuple[str, ...]] = ("momentum_buffer",)

    def _needed_slots(self) -> tuple[str, ...]:
        return () if _is_zero(self.momentum) else self._slots

    def _update(
        self, b: Backend, step: Any, param: Tensor, grad: Tensor, *slots: Tensor
    ) -> tuple[Tensor, ...]:
        grad = _plus(b, grad, self.weight_decay, param)
        if slots:
            slots = (_plus(b, grad, self.momentum, slots[0]),)
            grad = _plus(b, grad, self.momentum, slots[0]) if self.nesterov else slots[0]
        return _plus(b, param, -self.lr, grad), *slots


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam, with weight decay added to the gradient. Its slots are `exp_avg` and `exp_avg_sq`."""

    betas: tuple[Hyperparameter, Hyperparameter] = (0.9, 0.999)
    eps: Hyperparameter = 1e-8
    weight_decay: Hyperparameter = 0
    _slots: ClassVar[tuple[str, ...]] = ("exp_avg", "exp_avg_sq")
    _decoupled: ClassVar[bool] = False

    def _update(
        self, b: Backend, step: Any, param: Tensor, grad: Tensor, *slots: Tensor
    ) -> tuple[Tensor, ...]:
        if b.dtype(param) in COMPLEXES:
            real, imag = (
                self._update(b, step, *map(part, (param, grad, *slots))) for part in (b.real, b.imag)
            )
            return tuple(b._complex(*pair) for pair in zip(real, imag, strict=True))
        first, second = self.betas
        if self._decoupled:
            param = b.multiply(param, 1 - self.lr * self.weight_decay)
        else:
            grad = _plus(b, grad, self.weight_decay, param)
        mean, square = _blend(b, slots[0], first, grad), _blend(b, slots[1], second, b.multiply(grad, grad))
        # Both bias corrections folded into the scalars.
        correction = (1 - second**step) ** 0.5
        direction = b.divide(mean, b.add(b.sqrt(square), self.eps * correction))
        return _plus(b, param, -self.lr * correction / (1 - first**step), direction), mean, square


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam, with weight decay applied to the parameters."""

    weight_decay: Hyperparameter = 0.01
    _decoupled: ClassVar[bool] = True


@dataclass(frozen=True)
class Muon(Optimizer):
    """Momentum orthogonalized by Newton-Schulz steps, for real matrices. Its slot is `momentum_buffer`."""

    momentum: Hyperparameter = 0.95
    nesterov: bool = True
    weight_decay: Hyperparameter = 0.1
    ns_steps: int = 5
    _slots: ClassVar[tuple[str, ...]] = ("momentum_buffer",)

    def __post_init__(self) -> None:
        Optimizer.__post_init__(self)
        if isinstance(self.ns_steps, float) and self.ns_steps % 1:
            raise ValueError(f"Muon: ns_steps must be a whole number, not {self.ns_steps}")

    def _update(
        self, b: Backend, step: Any, param: Tensor, grad: Tensor, *slots: Tensor
    ) -> tuple[Tensor, ...]:
        rows, columns = param.shape
        buffer = _blend(b, slots[0], self.momentum, grad)
        x = _blend(b, buffer, self.momentum, grad) if self.nesterov else buffer
        x = b.matrix_transpose(x) if rows > columns else x
        x = b.divide(x, b.maximum(b.sqrt(b.sum(b.square(x))), 1e-7))
        for _ in range(int(self.ns_steps)):
            gram = b.matmul(x, b.matrix_transpose(x))
            polynomial = _plus(b, b.multiply(gram, -4.775), 2.0315, b.matmul(gram, gram))
            x = _plus(b, b.matmul(polynomial, x), 3.4445, x)
        x = b.matrix_transpose(x) if rows > columns else x
        decayed = b.multiply(param, 1 - self.lr * self.weight_decay)
        return _plus(b, decayed, -self.lr * math.sqrt(max(1, rows / max(columns, 1))), x), buffer


def _is_zero(value: Hyperparameter) -> bool:
    return isinstance(value, (int, float)) and value == 0


def _plus(b: Backend, x: Tensor, factor: Hyperparameter, y: Tensor) -> Tensor:
    return b._adopt(x, True) if _is_zero(factor) else b.add(x, b.multiply(y, factor))


def _blend(b: Backend, old: Tensor, kept: Hyperparameter, new: Tensor) -> Tensor:
    return b.add(b.multiply(old, kept), b.multiply(new, 1 - kept))
