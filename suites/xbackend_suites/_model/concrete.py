"""A call with its inputs drawn, ready to run on a backend or on the reference."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import xbackend as xb

from .call import Call
from .dtypes import COMPLEX, INEXACT, INTEGERS, Array, promote, real_dtype, round_to, widen
from .inputs import Input, Operand, Ref
from .nests import leaves, map_nest


def seeded_rng(call: Call, seed: int, purpose: str) -> np.random.Generator:
    """Seeded by the call's id, so that every backend on every machine gets the same bits."""
    key = hashlib.sha256(f"{call.origin or call.id} {call.seed + seed} {purpose}".encode()).digest()
    return np.random.default_rng(int.from_bytes(key[:16], "little"))


@dataclass(frozen=True, eq=False)
class ConcreteCall:
    call: Call
    seed: int
    # One for each of `call.inputs`.
    operands: tuple[Operand, ...]

    @classmethod
    def draw(cls, call: Call, seed: int = 0) -> "ConcreteCall":
        rng, sizes = seeded_rng(call, seed, "inputs"), call.all_sizes
        return cls(call, seed, tuple(source.draw(rng, call.dtype, sizes) for source in call.inputs))

    @classmethod
    def of_step(cls, step: Call, tensors: Sequence[Array]) -> "ConcreteCall":
        """A program's step as a call of its own, on the program's tensors so far."""
        operands: list[Operand] = []

        def as_input(leaf: Any) -> Any:
            if not isinstance(leaf, Ref):
                return leaf
            array = tensors[leaf.index]
            operands.append(Operand(array, Input(array.shape, array, auxiliary=leaf.auxiliary)))
            return operands[-1].source

        args, kwargs = map_nest(as_input, step.arguments)
        return cls(replace(step, args=args, kwargs=kwargs), 0, tuple(operands))

    @cached_property
    def steps(self) -> list["ConcreteCall"]:
        """A program's, each on the rounded references of those before it."""
        tensors, steps = [operand.array for operand in self.operands], []
        for step in self.call.steps:
            steps.append(ConcreteCall.of_step(step, tensors))
            tensors.append(steps[-1].rounded_result)
        return steps

    @cached_property
    def rounded_result(self) -> Array:
        """Of a call that has one result, as a step has."""
        (result,) = results = self.reference()
        return round_to(result, self.result_dtypes(results)[0])

    def _program_results(self) -> list[Array]:
        return [self.steps[index - len(self.operands)].rounded_result for index in self.call.outputs]

    def with_arrays(self, arrays: Sequence[Array]) -> "ConcreteCall":
        pairs = zip(self.operands, arrays, strict=True)
        return replace(self, operands=tuple(replace(operand, array=array) for operand, array in pairs))

    @cached_property
    def wide(self) -> list[Array]:
        arrays = [widen(operand.array) for operand in self.operands]
        if not any(array.dtype == np.uint64 for array in arrays):
            return arrays
        # NumPy would turn a uint64 beside an int64 into floats, and takes none as an index.
        return [
            array.astype(
                np.uint64 if self.promoted_dtype == "uint64" and not x.source.auxiliary else np.int64
            )
            if array.dtype.kind in "iu" and (x.source.auxiliary or self.promoted_dtype in INTEGERS)
            else array
            for x, array in zip(self.operands, arrays, strict=True)
        ]

    @cached_property
    def _arguments(self) -> Any:
        return self.call.arguments

    def arguments(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """`args` and `kwargs`, with `tensors` in the operands' places."""
        rest = iter(tensors)
        return map_nest(lambda leaf: next(rest) if isinstance(leaf, Input) else leaf, self._arguments)

    def apply(self, function: Any, arrays: Sequence[Array] | None = None) -> Any:
        """Calls one of the declaration's functions of the op's arguments."""
        args, kwargs = self.arguments(self.wide if arrays is None else arrays)
        return function(*args, **kwargs)

    def reference(self, arrays: Sequence[Array] | None = None) -> list[Array]:
        if self.call.steps:
            return list(map(widen, self._program_results()))
        if self.call.spec.narrow:
            arrays = [operand.array for operand in self.operands]
        return [np.asarray(leaf) for leaf in leaves(self.apply(self.call.spec.reference, arrays))]

    def tensors(self, backend: xb.Backend) -> list[Any]:
        return [operand.to(backend) for operand in self.operands]

    def run(self, backend: xb.Backend, tensors: Sequence[Any]) -> Any:
        if self.call.steps:
            known = list(tensors)
            for step, concrete in zip(self.call.steps, self.steps, strict=True):
                known.append(concrete.run(backend, [known[ref.index] for ref in step.refs]))
            return [known[index] for index in self.call.outputs]
        args, kwargs = self.arguments(tensors)
        spec = self.call.spec
        if spec.call is not None:
            return spec.call(backend, *args, **kwargs)
        return getattr(backend, self.call.op)(*args, **kwargs)

    @cached_property
    def scalars(self) -> list[Any]:
        """Python numbers that stand where a tensor could."""
        if not self.call.spec.promotes:
            return []
        return [arg for arg in self.call.args if type(arg) in (bool, int, float, complex)]

    @cached_property
    def promoted_dtype(self) -> str:
        operands = [operand for operand in self.operands if not operand.source.auxiliary]
        if not operands:
            return self.call.dtype
        return promote(
            [operand.dtype for operand in operands if operand.array.ndim],
            [operand.dtype for operand in operands if not operand.array.ndim],
            self.scalars,
        )

    def result_dtypes(self, results: Sequence[Array]) -> list[str]:
        """The dtype that the contract gives each of the reference's results."""
        if self.call.steps:
            return [result.dtype.name for result in self._program_results()]
        rule, dtype = self.call.spec.result, self.promoted_dtype
        stated = self.call.kwargs.get("dtype") or (rule(dtype) if rule else None)
        if stated is not None:
            return [stated] * len(results) if isinstance(stated, str) else list(stated)
        floating = dtype if dtype in INEXACT else "float32"
        by_kind = {
            "b": "bool",
            "i": "int64" if dtype in INEXACT else dtype,
            "u": dtype,
            "f": real_dtype(floating),
            "c": floating if floating in COMPLEX else promote([floating, "complex64"]),
        }
        return [by_kind[widen(result).dtype.kind] for result in results]
