"""Faster forms of float32 selections and activations on the CPU.

There `where`, `log1p` and `expm1` take one element at a time, and each costs as much as thirty sums.
"""

from __future__ import annotations

from typing import Any

import paddle
from paddle import _C_ops

from ...._core.dtypes import SINGLE
from ...._core.layer import Layer, Site
from ...._core.op import Tensor
from ...._core.replacements import is_tracked
from .speed import MANY, is_ordinary

# Within this, `exp` neither overflows nor meets its floor.
_MODERATE = 80
# From here on, softplus rounds to x whether or not it is cut off.
_FAR_THRESHOLD = 17


def _bits(x: Tensor) -> Tensor:
    """`contiguous` would part the caller's view from its base."""
    dense = x if x.is_contiguous() else _C_ops.assign(x)
    return (dense if x.ndim else dense.reshape([1])).view("int32")


def _where_by_bits(site: Site, condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    """Integers wrap around, so this is exact for every value."""
    other = _bits(x2)
    jumps = _C_ops.multiply(condition.astype("int32"), _C_ops.subtract(_bits(x1), other))
    return _C_ops.assign(_C_ops.add(jumps, other).view("float32"))


def _selects_many_constants(site: Site, condition: Tensor, x1: Tensor, x2: Tensor) -> bool:
    if condition.size < MANY or is_tracked(site, condition, x1, x2) or not paddle.in_dynamic_mode():
        return False
    return is_ordinary(condition) and all(not x.ndim or x.shape == condition.shape for x in (x1, x2))


def _tail(x: Tensor) -> Tensor:
    """log(1 + exp(−|x|)), with what the sum rounds away put back."""
    small = _C_ops.exp(_C_ops.scale(_C_ops.abs(x), -1.0, 0.0, True))
    rounded = _C_ops.scale(small, 1.0, 1.0, True)
    lost = _C_ops.subtract(small, _C_ops.scale(rounded, 1.0, -1.0, True))
    return _C_ops.add(_C_ops.log(rounded), _C_ops.divide(lost, rounded))


def _softplus(site: Site, x: Tensor, beta: float, threshold: float) -> Tensor:
    return _C_ops.add(
        _C_ops.relu(x), _C_ops.scale(_tail(_C_ops.scale(x, beta, 0.0, True)), 1 / beta, 0.0, True)
    )


def _log_sigmoid(site: Site, x: Tensor) -> Tensor:
    return _C_ops.subtract(_C_ops.subtract(x, _C_ops.relu(x)), _tail(x))


def _elu(site: Site, x: Tensor, alpha: float) -> Tensor:
    """exp(x) − 1 is 2t / (1 − t), for t = tanh(x / 2)."""
    above = _C_ops.relu(x)
    t = _C_ops.tanh(_C_ops.scale(_C_ops.subtract(x, above), 0.5, 0.0, True))
    below = _C_ops.divide(t, _C_ops.scale(t, -0.5, 0.5, True))
    return _C_ops.add(above, _C_ops.scale(below, alpha, 0.0, True))


def _is_moderate(site: Site, x: Tensor, *options: Any) -> bool:
    if not is_ordinary(x) or site.b._is_tracked(x) or not paddle.in_dynamic_mode():
        return False
    beta, threshold = options if site.op.name == "softplus" else (1, _FAR_THRESHOLD)
    return threshold >= _FAR_THRESHOLD and float(_C_ops.abs(x).numpy().max()) * beta < _MODERATE


# The gradient rules lie over these, and hand them constants.
BRANCHLESS = [
    Layer("where", _where_by_bits, SINGLE, ("cpu",), since="3.3", when=_selects_many_constants),
    *[
        Layer(op, form, SINGLE, ("cpu",), since="3.3", when=_is_moderate)
        for op, form in (("softplus", _softplus), ("log_sigmoid", _log_sigmoid), ("elu", _elu))
    ],
]
