"""The rectifiers' relatives, and the binary loss that is made of one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .._core.arguments import broadcast_shapes, require
from .._core.declare import ALGEBRAIC, ANALYTIC, elementwise, reduction
from .._core.dtypes import FLOATING
from .._core.example import MATRIX, Example
from .._core.op import Tensor
from .elementwise import slope

if TYPE_CHECKING:
    from .._backend import Backend


def _softplus_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    z = x if beta == 1 else b.multiply(x, beta)
    return b.multiply(g, b.where(b.greater(z, threshold), 1, b.sigmoid(z)))


def _elu_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor, alpha: float) -> Tensor:
    positive = b.greater(x, 0)
    curve = b.exp(b.where(positive, 0, x))
    return b.multiply(g, curve if alpha == 1 else b.where(positive, 1, b.multiply(curve, alpha)))


def _binary_loss(
    b: Backend,
    logits: Tensor,
    targets: Tensor,
    weight: Tensor | None,
    reduction: str,
    pos_weight: Tensor | None,
) -> None:
    require(
        reduction in ("mean", "sum", "none"), f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}"
    )
    shape = tuple(logits.shape)
    require(tuple(targets.shape) == shape, "the targets must have the shape of the logits")
    for factor in (weight, pos_weight):
        fits = factor is None or broadcast_shapes(shape, factor.shape) == shape
        require(fits, "the weights must broadcast to the shape of the logits")


class Activations:
    @elementwise(
        ANALYTIC,
        FLOATING,
        check=lambda b, x, beta, threshold: require(beta > 0, f"beta must be positive, not {beta}"),
        gradient=_softplus_gradient,
    )
    def softplus(self: Backend, x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
        """log(1 + exp(beta × x)) / beta, and x itself where beta × x is above `threshold`."""
        z = self.multiply(x, beta)
        return self.where(self.greater(z, threshold), x, self.divide(self.logaddexp(z, 0), beta))

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: b.sigmoid(b.negative(x))))
    def log_sigmoid(self: Backend, x: Tensor) -> Tensor:
        """The logarithm of `sigmoid`, which neither tail rounds away."""
        return self.negative(self.logaddexp(self.negative(x), 0))

    @elementwise(ANALYTIC, FLOATING, gradient=_elu_gradient)
    def elu(self: Backend, x: Tensor, alpha: float = 1.0) -> Tensor:
        """x where it is positive, and alpha × (exp(x) − 1) elsewhere."""
        positive = self.greater(x, 0)
        return self.where(positive, x, self.multiply(self.expm1(self.where(positive, 0, x)), alpha))

    @elementwise(
        ALGEBRAIC,
        FLOATING,
        gradient=lambda b, g, y, x, negative_slope: b.where(
            b.greater(x, 0), g, b.multiply(g, negative_slope)
        ),
    )
    def leaky_relu(self: Backend, x: Tensor, negative_slope: float = 0.01) -> Tensor:
        """x where it is positive, and `negative_slope` × x elsewhere."""
        return self.where(self.greater(x, 0), x, self.multiply(x, negative_slope))

    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("logits", "targets", "weight", "pos_weight"),
        check=_binary_loss,
        example=Example(MATRIX, MATRIX),
    )
    def binary_cross_entropy_with_logits(
        self: Backend,
        logits: Tensor,
        targets: Tensor,
        weight: Tensor | None = None,
        reduction: Literal["mean", "sum", "none"] = "mean",
        pos_weight: Tensor | None = None,
    ) -> Tensor:
        """−weight × (pos_weight × t × log σ(x) + (1 − t) × log σ(−x)), for finite logits x and targets t.

        A loss near 0 may have the absolute error of a rounding of x.
        """
        # Both logarithms are log σ(|x|), less x on the side where they are large.
        is_right = self._cast(self.greater(logits, 0), self.dtype(logits))
        tail = self.log_sigmoid(self.multiply(logits, self.subtract(self.multiply(is_right, 2), 1)))
        if pos_weight is None:
            slopes = self.subtract(is_right, targets)
        else:
            hits, misses = self.multiply(targets, pos_weight), self.subtract(1, targets)
            slopes = self.add(
                self.multiply(is_right, misses), self.multiply(self.subtract(is_right, 1), hits)
            )
            tail = self.multiply(tail, self.add(hits, misses))
        losses = self.subtract(self.multiply(slopes, logits), tail)
        losses = losses if weight is None else self.multiply(losses, weight)
        return losses if reduction == "none" else getattr(self, reduction)(losses)
