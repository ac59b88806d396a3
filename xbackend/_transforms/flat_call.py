"""A call on nests as a function from tensors to a list of tensors, which is all that frameworks transform."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._core.nests import Nest, flatten, outline, unflatten
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


class Form:
    """A nest less its tensors."""

    def __init__(self, b: Backend, nest: Nest) -> None:
        self.outline = outline(nest)
        self.slots = [None if b.is_tensor(slot) else (slot,) for slot in flatten(nest)]

    def filled(self, tensors: Sequence[Tensor]) -> Nest:
        rest = iter(tensors)
        return unflatten(self.outline, [next(rest) if slot is None else slot[0] for slot in self.slots])


def tensors_in(b: Backend, nest: Nest) -> list[Tensor]:
    return [slot for slot in flatten(nest) if b.is_tensor(slot)]


class FlatCall:
    """`fn` with the form of these arguments. `result` is the form of what it last gave."""

    result: Form

    def __init__(self, b: Backend, fn: Kernel, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.b, self.fn, self.arguments = b, fn, Form(b, (args, keywords))

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        args, keywords = self.arguments.filled(tensors)
        out = self.fn(*args, **keywords)
        self.result = Form(self.b, out)
        return tensors_in(self.b, out)
