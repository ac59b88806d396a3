"""Differentiation: forward mode, second order, frozen inputs and unused results."""

from collections.abc import Iterator

from .._model.call import Call
from .._model.inputs import Input
from .base import BaseSample


def other_derivatives(base: BaseSample) -> Iterator[Call]:
    forward = ("float32", "bfloat16", "float64", "complex64") if base.primary else ("float32", "complex64")
    yield from base.gradients("jvp", forward, None, ("float32",), derivative="jvp")
    for derivative, quick in (("vjp-of-vjp", ("float32",)), ("jvp-of-jvp", ())):
        dtypes = ("float32", "complex64") if base.primary else ("float32",)
        yield from base.gradients(derivative, dtypes, None, quick, derivative=derivative)
    if base.primary:
        tangent = Input((), view="view-of-view")
        yield from base.gradients("jvp-tangent-view", derivative="jvp", cotangent=tangent)


def partial(base: BaseSample) -> Iterator[Call]:
    """Rules index their operands and results, and go wrong when some are left out."""
    for index, source in enumerate(base.operands if len(base.operands) > 1 else ()):
        arguments = base.having([other for other in base.operands if other is not source], frozen=True)
        yield from base.gradients(f"only-input-{index}", ("float32",), arguments, ("float32",))
        yield from base.gradients(f"only-input-{index}-jvp", arguments=arguments, derivative="jvp")
    for index in range(base.op.outputs if base.op.outputs > 1 else 0):
        yield from base.gradients(f"only-result-{index}", ("float32",), used=(index,))
