"""Activations, norms, embeddings and the loss."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from .._core.arguments import ids_in_range, index_tensor, nan_unless_valid, one_axis, require
from .._core.declare import (
    ANALYTIC,
    EXACT,
    SPREADING,
    SUMMING,
    elementwise,
    movement,
    product,
    reduction,
)
from .._core.dtypes import FLOATING, NUMERIC, REAL
from .._core.example import IDS, MATRIX, VECTOR, Example
from .._core.op import Kernel, Tensor
from .elementwise import sigmoid_slope, slope

if TYPE_CHECKING:
    from .._backend import Backend


def _softmax(b: Backend, run: Kernel, x: Tensor, axis: int) -> Tensor:
    axis = one_axis(axis, x.ndim)
    return x if 0 in x.shape else run(x, axis)


def _linear(b: Backend, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    require(
        x.ndim > 0 and weight.ndim == 2 and x.shape[-1] == weight.shape[1], "needs (..., in) and (out, in)"
    )
    require(bias is None or tuple(bias.shape) == (weight.shape[0],), "bias must have the shape (out,)")


def _norm(b: Backend, x: Tensor, *rest: Any) -> None:
    require(x.ndim > 0, "needs at least 1 dimension")
    for vector in rest[:-1]:
        require(
            vector is None or tuple(vector.shape) == (x.shape[-1],),
            "weight and bias must match the last axis",
        )
    require(rest[-1] >= 0, "eps must not be negative")


def _embedding(b: Backend, run: Kernel, weight: Tensor, ids: Tensor) -> Tensor:
    require(weight.ndim == 2, "weight must have the shape (rows, width)")
    ids, valid = ids_in_range(b, ids, weight.shape[0], "ids")
    return nan_unless_valid(b, run(weight, ids), None if valid is None else b.expand_dims(valid, -1))


def _cross_entropy(
    b: Backend, run: Kernel, logits: Tensor, targets: Tensor, ignore_index: int, *options: Any
) -> Tensor:
    reduction, *smoothing = options
    require(all(0 <= share <= 1 for share in smoothing), "label_smoothing must be between 0 and 1")
    require(
        reduction in ("mean", "sum", "none"), f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}"
    )
    targets = index_tensor(b, targets, "targets")
    fits = logits.ndim > 0 and logits.shape[-1] > 0 and tuple(targets.shape) == tuple(logits.shape[:-1])
    require(fits, f"needs logits (..., classes) for targets of shape {tuple(targets.shape)}")
    known = None if 0 in targets.shape else b._peek(targets)
    if known is not None and ((known == ignore_index) | ((known >= 0) & (known < logits.shape[-1]))).all():
        return run(logits, targets, ignore_index, *options)
    ignored = b.equal(targets, ignore_index)
    ids, valid = ids_in_range(b, b.where(ignored, 0, targets), logits.shape[-1], "targets")
    if valid is None:
        return run(logits, targets, ignore_index, *options)
    loss = run(logits, b.where(ignored, targets, ids), ignore_index, *options)
    return nan_unless_valid(b, loss, valid if reduction == "none" else b.all(valid))


def _less_peak(b: Backend, x: Tensor, axis: int) -> Tensor:
    return b.subtract(x, b.max(b.stop_gradient(x), axis=axis, keepdims=True))


def _gelu_gate(b: Backend, x: Tensor, approximate: bool) -> Tensor:
    """What gelu multiplies x by: the normal distribution function, or its stand-in."""
    if not approximate:
        return b.add(b.multiply(b._erf(b.multiply(x, math.sqrt(0.5))), 0.5), 0.5)
    # The gate is 0 or 1 long before the cube could overflow.
    x = b.clip(x, -30, 30)
    return b.sigmoid(
        b.multiply(x, b.multiply(b.add(b.multiply(b.square(x), 0.044715), 1), math.sqrt(8 / math.pi)))
    )


def _unit_rms(b: Backend, x: Tensor, eps: float) -> Tensor:
    return b.divide(x, b.sqrt(b.add(b.mean(b.square(x), axis=-1, keepdims=True), eps)))


def affine(b: Backend, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else b.multiply(x, weight)
    return x if bias is None else b.add(x, bias)


def reduced_losses(b: Backend, losses: Tensor, kept: Tensor, reduction: str) -> Tensor:
    losses = b.where(kept, losses, 0)
    if reduction == "none":
        return losses
    return b.divide(b.sum(losses), b.maximum(b.sum(kept), 1)) if reduction == "mean" else b.sum(losses)


def _losses(
    b: Backend, logits: Tensor, targets: Tensor, ignore_index: int, reduction: str, smoothing: float = 0
) -> Tensor:
    kept, logarithms = b.not_equal(targets, ignore_index), b.log_softmax(logits)
    picked = b.squeeze(b._gather(logarithms, b.expand_dims(b.where(kept, targets, 0), -1), -1), -1)
    if smoothing:
        spread = b.multiply(b.mean(logarithms, axis=-1), smoothing)
        picked = spread if smoothing == 1 else b.add(b.multiply(picked, 1 - smoothing), spread)
    return reduced_losses(b, b.negative(picked), kept, reduction)


def _silu_slope(b: Backend, x: Tensor, y: Tensor) -> Tensor:
    gate = b.sigmoid(x)
    return b.add(gate, b.multiply(x, b.multiply(gate, b.sigmoid(b.negative(x)))))


def _gelu_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor, approximate: bool) -> Tensor:
    # Beyond ±40 the derivative is 0 or 1, and the powers of x could overflow.
    x = b.clip(x, -40, 40)
    square = b.square(x)
    if approximate:
        gain = math.sqrt(8 / math.pi)
        inner = b.multiply(x, b.add(b.multiply(square, 0.044715 * gain), gain))
        density = b.multiply(sigmoid_slope(b, inner), b.add(b.multiply(square, 3 * 0.044715 * gain), gain))
    else:
        density = b.multiply(b.exp(b.multiply(square, -0.5)), 1 / math.sqrt(2 * math.pi))
    return b.multiply(g, b.add(_gelu_gate(b, x, approximate), b.multiply(x, density)))


def _embedding_gradient(b: Backend, g: Tensor, y: Tensor, weight: Tensor, ids: Tensor) -> Tensor:
    count = math.prod(ids.shape)
    return b.index_add(b.zeros_like(weight), b.reshape(ids, (count,)), b.reshape(g, (count, weight.shape[1])))


class NeuralNetwork:
    @elementwise(EXACT, REAL, gradient=lambda b, g, y, x: b.where(b.greater(x, 0), g, 0))
    def relu(self: Backend, x: Tensor) -> Tensor:
        """max(x, 0), and NaN for NaN."""
        return self.where(self.less_equal(x, 0), 0, x)

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: sigmoid_slope(b, x)))
    def sigmoid(self: Backend, x: Tensor) -> Tensor:
        """1 / (1 + exp(−x))."""
        negative = self.less(x, 0)
        decay = self.exp(self.where(negative, x, self.negative(x)))
        small = self.divide(decay, self.add(decay, 1))
        return self.where(negative, small, self.subtract(1, small))

    @elementwise(ANALYTIC, FLOATING, gradient=slope(_silu_slope))
    def silu(self: Backend, x: Tensor) -> Tensor:
        """x × sigmoid(x)."""
        return self.multiply(x, self.sigmoid(x))

    @elementwise(ANALYTIC, FLOATING, gradient=_gelu_gradient)
    def gelu(self: Backend, x: Tensor, approximate: bool = False) -> Tensor:
        """x × Φ(x), or with `approximate` the tanh formula that GPT-2 uses.

        That formula's gradient may be NaN where x² overflows float32, from about 1e19.
        """
        return self.multiply(x, _gelu_gate(self, x, approximate))

    @reduction(
        ANALYTIC,
        FLOATING,
        contract=_softmax,
        gradient=lambda b, g, y, x, axis: b.multiply(
            y, b.subtract(g, b.sum(b.multiply(g, y), axis=axis, keepdims=True))
        ),
    )
    def softmax(self: Backend, x: Tensor, axis: int = -1) -> Tensor:
        """exp(x) over its sum along `axis`."""
        weights = self.exp(_less_peak(self, x, axis))
        return self.divide(weights, self.sum(weights, axis=axis, keepdims=True))

    @reduction(
        ANALYTIC,
        FLOATING,
        contract=_softmax,
        gradient=lambda b, g, y, x, axis: b.subtract(
            g, b.multiply(b.softmax(x, axis), b.sum(g, axis=axis, keepdims=True))
        ),
    )
    def log_softmax(self: Backend, x: Tensor, axis: int = -1) -> Tensor:
        """The logarithm of `softmax`, with nothing clipped."""
        shifted = _less_peak(self, x, axis)
        return self.subtract(shifted, self.log(self.sum(self.exp(shifted), axis=axis, keepdims=True)))

    @product(
        SUMMING,
        NUMERIC,
        operands=("x", "weight", "bias"),
        check=_linear,
        example=Example(MATRIX, MATRIX, VECTOR),
    )
    def linear(self: Backend, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """x @ weightᵀ + bias, for a weight of shape (out, in)."""
        return affine(self, self.matmul(x, self.matrix_transpose(weight)), None, bias)

    @reduction(ANALYTIC, FLOATING, operands=("x", "weight"), check=_norm, example=Example(MATRIX, VECTOR))
    def rms_norm(self: Backend, x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
        """x / √(mean(x²) + eps) × weight, over the last axis.

        Σx² must fit in float32, or in float64 for that dtype.
        """
        return affine(self, _unit_rms(self, x, eps), weight, None)

    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("x", "weight", "bias"),
        check=_norm,
        example=Example(MATRIX, VECTOR, VECTOR),
    )
    def layer_norm(
        self: Backend, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
    ) -> Tensor:
        """(x − mean) / √(variance + eps) × weight + bias, over the last axis.

        Σx² must fit in float32, or in float64 for that dtype.
        """
        centred = self.subtract(x, self.mean(x, axis=-1, keepdims=True))
        return affine(self, _unit_rms(self, centred, eps), weight, bias)

    @movement(
        SPREADING,
        operands=("weight",),
        contract=_embedding,
        gradient=_embedding_gradient,
        example=Example(MATRIX, IDS),
    )
    def embedding(self: Backend, weight: Tensor, ids: Tensor) -> Tensor:
        """The rows of `weight` at `ids`. An id outside [0, rows) is an IndexError."""
        rows = self._take(weight, self.reshape(ids, (math.prod(ids.shape),)), 0)
        return self.reshape(rows, (*ids.shape, weight.shape[1]))

    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("logits",),
        contract=_cross_entropy,
        example=Example(MATRIX, IDS, ignore_index=0),
        later=("label_smoothing",),
    )
    def cross_entropy(
        self: Backend,
        logits: Tensor,
        targets: Tensor,
        ignore_index: int = -100,
        reduction: Literal["mean", "sum", "none"] = "mean",
        *,
        label_smoothing: float = 0.0,
    ) -> Tensor:
        """−log_softmax(logits) at `targets`, with classes last.

        A row whose target is `ignore_index` counts for nothing; the mean is over the others, and 0 where
        there are none. Any other target outside [0, classes) is an IndexError. `label_smoothing` is the
        share of each target that is spread evenly over the classes.
        """
        return _losses(self, logits, targets, ignore_index, reduction)

    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("logits",),
        contract=_cross_entropy,
        example=Example(MATRIX, IDS, label_smoothing=0.1),
    )
    def _cross_entropy_with_options(
        self: Backend,
        logits: Tensor,
        targets: Tensor,
        ignore_index: int = -100,
        reduction: Literal["mean", "sum", "none"] = "mean",
        *,
        label_smoothing: float = 0.0,
    ) -> Tensor:
        """`cross_entropy` with smoothed labels."""
        return _losses(self, logits, targets, ignore_index, reduction, label_smoothing)
