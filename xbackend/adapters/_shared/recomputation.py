"""Checkpointing by a gradient rule, for the frameworks whose own can't serve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core.dtypes import INEXACTS
from ..._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend


def with_recomputed_gradient(
    b: Backend, fn: Kernel, tensors: Sequence[Tensor], outputs: list[Tensor], not_before: Kernel | None = None
) -> list[Tensor]:
    """`outputs` are those of `fn` on `tensors` as constants. Their own graph still serves its closure.

    A lazy framework would compute everything again at once. `not_before(inputs, cotangents)` makes it wait.
    """
    count, inexact = len(tensors), [at for at, x in enumerate(outputs) if b.dtype(x) in INEXACTS]

    def differentiable(*inputs: Tensor) -> list[Tensor]:
        results = fn(*inputs)
        return [results[at] for at in inexact]

    def backward(given: Sequence[Tensor], _: Any, cotangents: Sequence[Tensor]) -> list[Any]:
        inputs = given[:count] if not_before is None else not_before(list(given[:count]), list(cotangents))
        return [*b.vjp(differentiable, tuple(inputs), list(cotangents))[1], *cotangents]

    if not inexact:
        return outputs
    ruled = b.with_gradient(
        lambda *given: given[count:], backward, [*tensors, *[outputs[at] for at in inexact]]
    )
    by_place = dict(zip(inexact, ruled, strict=True))
    return [by_place.get(at, x) for at, x in enumerate(outputs)]
