"""Differentiation: forward mode, second order, tails, dropped gradients, frozen inputs and unused results."""

from collections.abc import Iterator

import numpy as np

from .._model import fills
from .._model.call import Call
from .._model.dtypes import HALVES, Array
from .._model.inputs import Input
from .base import BaseSample

# The batch, the rows and the width, for ever costlier ops.
_MANY_ROWS = ((4, 16, 256), (4, 16, 64), (8, 8, 16), (256, 4, 3), (8, 16, 2))
_MOST_ELEMENTS = 20_000
# Past where exp overflows in float16, in float32 and in float64; then past where squares do.
_TAILS = {"tail": (0.75, 6, 12, 24, 48, 96, 192), "far-tail": (1e20, 2e20, 3e20)}


def other_derivatives(base: BaseSample) -> Iterator[Call]:
    forward = ("float32", "bfloat16", "float64", "complex64") if base.primary else ("float32", "complex64")
    yield from base.gradients("jvp", forward, None, ("float32",), derivative="jvp")
    for derivative, quick in (("vjp-of-vjp", ("float32",)), ("jvp-of-jvp", ())):
        yield from base.gradients(derivative, ("float32", "complex64"), None, quick, derivative=derivative)
    if base.primary:
        tangent = Input((), view="view-of-view")
        yield from base.gradients("jvp-tangent-view", derivative="jvp", cotangent=tangent)


def many_rows(base: BaseSample) -> Iterator[Call]:
    """So many that a 16-bit gradient's roundings cancel, and one that is a few percent too large shows."""
    if not base.primary:
        return
    most = base.most_distinct if base.op.kinked else _MOST_ELEMENTS
    for batch, rows, width in _MANY_ROWS:
        lengths = {"b": batch, "h": 1, "p": 6, "m": rows, "t": rows}
        sizes = {axis: lengths.get(axis, width) for axis in base.axes}
        if base.elements(sizes) <= most and width <= base.op.longest // 8:
            break
    cotangent = Input((), fills.signs)
    yield from base.gradients(
        "many-rows", HALVES, None, HALVES[1:], sizes=sizes, cotangent=cotangent, averaged=True
    )


def tails(base: BaseSample) -> Iterator[Call]:
    """Where a function has saturated or turned linear, a formula for its derivative may give inf × 0."""
    op = base.op
    if not (base.primary and op.slopes and len(base.operands) == 1 and op.scale != "exact"):
        return
    with np.errstate(all="ignore"):
        if len(set(np.sign(np.diff(op.reference(np.linspace(50, 60)))))) > 1:
            return  # periodic, or not defined there
    for name, sizes in _TAILS.items():
        points = np.array([*sizes, *np.negative(sizes)], float)
        with np.errstate(all="ignore"):
            points = points[abs(op.reference(points)) <= 4 * abs(points)]
        arguments = base.having(shape=points.shape, values=points)
        dtypes = ("float32", "bfloat16", "float64", *(["float16"] if name == "tail" else []))
        yield from base.gradients(name, dtypes, arguments)
        for derivative in ("vjp-of-vjp", "jvp-of-jvp"):
            yield from base.gradients(f"{name}-{derivative}", arguments=arguments, derivative=derivative)


def infinite_cotangents(base: BaseSample) -> Iterator[Call]:
    """An element that an op drops has the gradient 0, whatever follows: sqrt(relu(x)) has no NaN at −1."""
    if base.op.scale == "exact" or base.op.kinked:
        cotangent = Input((), _some_infinite)
        yield from base.gradients(
            "infinite-cotangent", ("float32", "bfloat16"), None, ("float32",), cotangent=cotangent
        )


@fills.as_fill
def _some_infinite(draw: fills.Draw) -> Array:
    return np.where(np.arange(draw.size).reshape(draw.shape) % 2, fills.normal(draw), np.inf)


def partial(base: BaseSample) -> Iterator[Call]:
    """Rules index their operands and results, and go wrong when some are left out."""
    for index, source in enumerate(base.operands if len(base.operands) > 1 else ()):
        if source.frozen:
            continue
        arguments = base.having([other for other in base.operands if other is not source], frozen=True)
        yield from base.gradients(f"only-input-{index}", ("float32",), arguments, ("float32",))
        yield from base.gradients(f"only-input-{index}-jvp", arguments=arguments, derivative="jvp")
    for index in range(base.op.outputs if base.op.outputs > 1 else 0):
        yield from base.gradients(f"only-result-{index}", ("float32",), used=(index,))
