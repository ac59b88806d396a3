"""A case with its inputs drawn: the concrete call, on a backend or on the reference."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .case import Case
from .dtypes import COMPLEX, INEXACT, Array, promote, real_dtype, widen
from .inputs import Input, Operand
from .nests import leaves, map_nest


def seeded_rng(case: Case, seed: int, purpose: str) -> np.random.Generator:
    """Seeded by the case's id, so that every backend on every machine gets the same bits."""
    key = hashlib.sha256(f"{case.id} {seed} {purpose}".encode()).digest()
    return np.random.default_rng(int.from_bytes(key[:16], "little"))


@dataclass(frozen=True, eq=False)
class ConcreteCall:
    case: Case
    seed: int
    # One for each of `case.inputs`.
    operands: tuple[Operand, ...]

    @classmethod
    def draw(cls, case: Case, seed: int = 0) -> "ConcreteCall":
        rng, sizes = seeded_rng(case, seed, "inputs"), case.all_sizes
        return cls(case, seed, tuple(source.draw(rng, case.dtype, sizes) for source in case.inputs))

    def with_arrays(self, arrays: Sequence[Array]) -> "ConcreteCall":
        pairs = zip(self.operands, arrays, strict=True)
        return replace(self, operands=tuple(replace(operand, array=array) for operand, array in pairs))

    @cached_property
    def wide(self) -> list[Array]:
        return [widen(operand.array) for operand in self.operands]

    @cached_property
    def _arguments(self) -> Any:
        return self.case.arguments

    def arguments(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """`args` and `kwargs`, with `tensors` in the operands' places."""
        rest = iter(tensors)
        return map_nest(lambda leaf: next(rest) if isinstance(leaf, Input) else leaf, self._arguments)

    def apply(self, function: Any, arrays: Sequence[Array] | None = None) -> Any:
        """Calls one of the declaration's functions of the op's arguments."""
        args, kwargs = self.arguments(self.wide if arrays is None else arrays)
        return function(*args, **kwargs)

    def reference(self, arrays: Sequence[Array] | None = None) -> list[Array]:
        if self.case.spec.narrow:
            arrays = [operand.array for operand in self.operands]
        return [np.asarray(leaf) for leaf in leaves(self.apply(self.case.spec.reference, arrays))]

    def tensors(self, backend: Any) -> list[Any]:
        return [operand.to(backend) for operand in self.operands]

    def call(self, backend: Any, tensors: Sequence[Any]) -> Any:
        args, kwargs = self.arguments(tensors)
        spec = self.case.spec
        if spec.call is not None:
            return spec.call(backend, *args, **kwargs)
        return getattr(backend, self.case.op)(*args, **kwargs)

    @cached_property
    def scalars(self) -> list[Any]:
        """Python numbers that stand where a tensor could."""
        if not self.case.spec.promotes:
            return []
        return [arg for arg in self.case.args if type(arg) in (bool, int, float, complex)]

    @cached_property
    def promoted_dtype(self) -> str:
        operands = [operand for operand in self.operands if not operand.source.auxiliary]
        if not operands:
            return self.case.dtype
        return promote(
            [operand.dtype for operand in operands if operand.array.ndim],
            [operand.dtype for operand in operands if not operand.array.ndim],
            self.scalars,
        )

    def result_dtypes(self, results: Sequence[Array]) -> list[str]:
        """The dtype that the contract gives each of the reference's results."""
        rule, dtype = self.case.spec.result, self.promoted_dtype
        stated = self.case.kwargs.get("dtype") or (rule(dtype) if rule else None)
        if stated is not None:
            return [stated] * len(results) if isinstance(stated, str) else list(stated)
        floating = dtype if dtype in INEXACT else "float32"
        by_kind = {
            "b": "bool",
            "i": "int64" if dtype in INEXACT else dtype,
            "f": real_dtype(floating),
            "c": floating if floating in COMPLEX else promote([floating, "complex64"]),
        }
        return [by_kind[widen(result).dtype.kind] for result in results]
