"""MLX's own `vmap` and `compile` where each is right, and a `checkpoint` that keeps a closure's gradients."""

from __future__ import annotations

import functools
from typing import Any

import mlx.core as mx

from ..._backend import Backend
from ..._core.layer import release
from ..._core.op import Kernel, Tensor
from ..._transforms.flat_call import FlatCall, Form, tensors_in
from .._shared.nesting import NESTING, mapping
from .._shared.recomputation import with_recomputed_gradient
from .tracing import NO_VALUES, is_tracing


def vectorized(fn: Kernel, stacks: list[Tensor]) -> list[Tensor] | None:
    # Several of its rules are silently wrong, and those of older releases have not been gone through.
    if release(mx.__version__) < (0, 32, 5):
        return None
    try:
        with mapping():
            return list(mx.vmap(fn)(*stacks))
    except Exception:
        # Such as from reading a value. The loop raises a true mistake again.
        return None


def recomputing(b: Backend, fn: Kernel, *tensors: Tensor) -> list[Tensor]:
    """`mx.checkpoint` takes all that a closure holds as constant."""
    if NESTING.again or NESTING.mapping or not is_tracing():
        return list(fn(*tensors))
    return with_recomputed_gradient(
        b, fn, tensors, fn(*map(mx.stop_gradient, tensors)), getattr(mx, "depends", None)
    )


def compiled(b: Backend, fn: Kernel) -> Kernel:
    """MLX knows no dataclass, so each form of the arguments has a flat function of its own."""
    by_form: dict[str, Kernel] = {}
    results: list[Form] = []

    def numbering_results(call: FlatCall, *tensors: Tensor) -> tuple[list[Tensor], int]:
        outputs = call(*tensors)
        results.append(call.result)
        return outputs, len(results) - 1

    @functools.wraps(fn)
    def run(*args: Any, **keywords: Any) -> Any:
        # A traced tensor in the closure would be compiled in as a constant.
        if is_tracing():
            return fn(*args, **keywords)
        call, tensors = FlatCall(b, fn, args, keywords), tensors_in(b, (args, keywords))
        key, flat = repr(call.arguments.outline), functools.partial(numbering_results, call)
        if key not in by_form:
            by_form[key] = mx.compile(lambda *given: flat(*given))
        try:
            outputs, number = by_form[key](*tensors)
        except ValueError as error:
            if NO_VALUES not in str(error):
                raise
            return fn(*args, **keywords)
        return results[number].filled(outputs)

    return run
