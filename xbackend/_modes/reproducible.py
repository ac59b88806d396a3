"""`+reproducible`: the same bits on every framework and device, from correctly rounded steps alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._core.dtypes import FLOATS, HALVES, INEXACTS
from .._core.layer import Layer, Site
from .._core.nests import map_slots
from .._core.op import Rounding, Tensor, ops_that_round, ops_where
from .._core.replacements import composed, missing
from .._transforms.gradient_rule import gradient_rule
from . import common, pointwise
from .readers import ordered_readers

if TYPE_CHECKING:
    from .._backend import Backend

_COVERED = (*HALVES, "float32", "complex64")


def reproducible(b: Backend) -> list[Layer]:
    eliminations = ops_that_round(Rounding.ELIMINATION)
    relying_on_ieee = ("add", "subtract", "multiply", "divide", "sum", "matmul", "linear")
    return [
        *common.arithmetic(),
        *common.functions(_COVERED, []),
        *common.matrix_products(b, []),
        Layer(eliminations, composed, _COVERED),
        Layer(ops_where(lambda op: op.gradient, eliminations), gradient_rule, _COVERED),
        # Frameworks differ in these gradients' formulas, and in how they share one out at a tie.
        Layer(
            ("divide", "remainder", "copysign", "abs", "relu", "maximum", "minimum"), gradient_rule, FLOATS
        ),
        Layer(("maximum", "minimum", "max", "min", "relu", "sign"), _without_negative_zero, FLOATS),
        Layer(ops_that_round(Rounding.ALGEBRAIC, Rounding.ANALYTIC), _one_gradient_each, INEXACTS),
        *ordered_readers(),
        Layer(("backward", "vjp"), _gradients_without_negative_zero),
        # The contract leaves open what `empty` holds, which zero stands for both, and the order of NaNs.
        Layer(("empty", "empty_like"), composed),
        Layer(("unique_all", "unique_counts", "unique_inverse", "unique_values"), composed, INEXACTS),
        Layer(relying_on_ieee + ops_that_round(Rounding.ELEMENTARY), missing, INEXACTS, probe=_misrounds),
    ]


def _misrounds(site: Site) -> bool:
    return pointwise.misrounds(site.b._in_mode(None))


def _without_negative_zero(site: Site, *args: Any) -> Tensor:
    """Which of two equal zeros is the larger is up to the kernel."""
    return site.b._in_mode(None).add(site.inner(*args), 0.0)


def _gradients_without_negative_zero(site: Site, *args: Any) -> Any:
    """One framework copies a gradient where another adds it to zeros, or multiplies it by a mask."""
    b = site.b._in_mode(None)
    out, grads = site.inner(*args)
    return out, map_slots(lambda x: b.add(x, 0.0) if b.is_tensor(x) else x, grads)


def _one_gradient_each(site: Site, *args: Any) -> Any:
    """The op on views of its own, so that each operand gets one gradient from it, however often it is read.

    Frameworks add a tensor's gradients in different orders, which shows from three of them on.
    """
    b = site.b

    def view(x: Any) -> Any:
        return b._view(x) if b.is_tensor(x) and b._is_tracked(x) else x

    return site.inner(*[view(arg) if at in site.op.operands else arg for at, arg in enumerate(args)])
