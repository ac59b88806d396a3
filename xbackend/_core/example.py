"""An op's example: one small, valid call, which probes and tests make in any dtype."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .dtypes import COMPLEXES, INEXACTS, NUMPY

if TYPE_CHECKING:
    from .._backend import Backend


class Sample:
    """Stands for an operand of this shape, in the dtype of the call, with values just above `above`."""

    def __init__(self, *shape: int, above: int = 0) -> None:
        self.shape, self.above = shape, above

    def values(self, dtype: str, seed: int) -> np.ndarray:
        """Distinct values in (0, 1), or small whole ones. A vector ascends, and a diagonal dominates."""
        random = np.random.RandomState(seed)
        values: Any = random.uniform(0.05, 0.2, self.shape)
        values = (
            values + 0.7 * np.eye(self.shape[-2], self.shape[-1]) if len(self.shape) > 1 else np.sort(values)
        )
        if dtype in COMPLEXES:
            values = values + 0.1j * random.uniform(size=self.shape)
        elif dtype not in INEXACTS:
            values = values > 0.15 if dtype == "bool" else np.ceil(values * 8)
        return np.array(values + self.above).astype(NUMPY[dtype])


class Fixed(NamedTuple):
    """Stands for a tensor that is no operand, such as ids or a mask."""

    values: Any
    dtype: str | None = None


class OpOf(NamedTuple):
    """Stands for a function: the backend's op of this name."""

    name: str


class Example:
    """The arguments of a call, as a user would write them, with stand-ins for what needs a backend."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        self.args, self.keywords = args, keywords

    def arguments(
        self, b: Backend, dtype: str, operand: Callable[[Sample, int], Any] | None = None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments on `b`. `operand(sample, n)` may make the nth operand."""
        numbers = itertools.count()

        def make(part: Any) -> Any:
            if isinstance(part, Sample):
                number = next(numbers)
                return operand(part, number) if operand else b.from_host(part.values(dtype, number))
            if isinstance(part, Fixed):
                return b.asarray(*part) if operand else b.from_host(np.array(*part))
            if isinstance(part, OpOf):
                return getattr(b, part.name)
            if isinstance(part, dict):
                return {key: make(value) for key, value in part.items()}
            if isinstance(part, (list, tuple)):
                return type(part)([make(value) for value in part])
            return dtype if part is CALL_DTYPE else part

        return make(self.args), make(self.keywords)


# Stands for the name of the call's dtype.
CALL_DTYPE = object()
MATRIX, VECTOR, IDS = Sample(4, 4), Sample(4), Fixed([2, 0, 2, 3])
