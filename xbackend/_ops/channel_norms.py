"""The norms of convolutional networks, with the channels on axis 1."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core.arguments import require
from .._core.declare import ANALYTIC, reduction
from .._core.dtypes import FLOATING
from .._core.example import MATRIX, VECTOR, Example, Sample
from .._core.op import Kernel, Tensor
from .convolution import per_channel
from .nn import affine

if TYPE_CHECKING:
    from .._backend import Backend


class BatchNormResult(NamedTuple):
    y: Tensor
    mean: Tensor
    var: Tensor


def _require_channels(x: Tensor, eps: float, **vectors: Tensor | None) -> None:
    require(x.ndim >= 2 and x.shape[1] > 0, "needs x as (N, C, ...), with some channels")
    for name, vector in vectors.items():
        require(vector is None or tuple(vector.shape) == (x.shape[1],), f"{name} must have the shape (C,)")
    require(eps >= 0, "eps must not be negative")


def _batch_norm(
    b: Backend, run: Kernel, x: Tensor, mean: Tensor, var: Tensor, weight: Tensor, bias: Tensor, *options: Any
) -> Any:
    training, momentum, eps = options
    _require_channels(x, eps, running_mean=mean, running_var=var, weight=weight, bias=bias)
    require((mean is None) == (var is None), "needs both of running_mean and running_var, or neither")
    require(training or mean is not None, "needs running_mean and running_var, unless training")
    require(
        not training or math.prod(x.shape) > x.shape[1], "training needs more than one value in each channel"
    )
    if mean is None:
        mean, var = (b.zeros((x.shape[1],), dtype=b.dtype(x)) for _ in range(2))
        momentum = 1.0
    return run(x, b.stop_gradient(mean), b.stop_gradient(var), weight, bias, training, momentum, eps)


def _group_norm(b: Backend, x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> None:
    _require_channels(x, eps, weight=weight, bias=bias)
    require(groups > 0 and x.shape[1] % groups == 0, f"the channels don't fit num_groups={groups}")


def _channels_scaled(b: Backend, x: Tensor, *vectors: Tensor | None) -> Tensor:
    return affine(b, x, *[None if vector is None else per_channel(b, vector, x) for vector in vectors])


class ChannelNorms:
    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("x", "running_mean", "running_var", "weight", "bias"),
        contract=_batch_norm,
        returns=BatchNormResult,
        example=Example(MATRIX, None, None, VECTOR, VECTOR, training=True),
    )
    def batch_norm(
        self: Backend,
        x: Tensor,
        running_mean: Tensor | None = None,
        running_var: Tensor | None = None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> BatchNormResult:
        """(x − mean) / √(var + eps) × weight + bias by channel of `x` (N, C, ...), and new statistics.

        It uses the running ones, and gives them back as they are. If `training` it uses the batch's, and
        moves the running ones by `momentum` towards the batch's mean and unbiased variance; with none, it
        gives those. No argument changes, and the statistics have no gradient. Σx² must fit in float32, as for
        `layer_norm`, and the weight must be finite.
        """
        axes, count = (0, *range(2, x.ndim)), math.prod(x.shape) // x.shape[1]
        mean = self.mean(self.stop_gradient(x), axis=axes) if training else running_mean
        centred = self.subtract(x, per_channel(self, mean, x))
        if training:
            # What rounding left of the mean would be summed over every pixel in the weight's gradient.
            centred = self.subtract(centred, self.mean(centred, axis=axes, keepdims=True))
        var = self.mean(self.square(centred), axis=axes) if training else running_var
        gain = self.divide(1 if weight is None else weight, self.sqrt(self.add(var, eps)))
        y = _channels_scaled(self, centred, gain, bias)
        if not training:
            return BatchNormResult(y, self._adopt(mean, True), self._adopt(var, True))

        def moved(old: Tensor, new: Tensor, correction: float = 1) -> Tensor:
            return self.add(
                self.multiply(old, 1 - momentum),
                self.multiply(self.stop_gradient(new), momentum * correction),
            )

        return BatchNormResult(y, moved(running_mean, mean), moved(running_var, var, count / (count - 1)))

    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("x", "weight", "bias"),
        check=_group_norm,
        example=Example(Sample(1, 4, 4), 2, VECTOR, VECTOR),
    )
    def group_norm(
        self: Backend,
        x: Tensor,
        num_groups: int,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
    ) -> Tensor:
        """`layer_norm` over each sample's groups of channels of `x` (N, C, ...), then × weight + bias.

        The weight must be finite.
        """
        groups = self.reshape(x, (x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups))
        return _channels_scaled(
            self, self.reshape(self.layer_norm(groups, eps=eps), tuple(x.shape)), weight, bias
        )
