"""An observed call of an op that the suite declares, as a `Call` with the program's own data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import xbackend as xb

from .._model.call import Call
from .._model.concrete import ConcreteCall
from .._model.dtypes import COMPLEX, FLOATS, INEXACT, Array, eps, round_to
from .._model.inputs import Input, Operand
from .._model.nests import leaves, map_nest
from .._model.views import Strides, View
from .._ops import OPS
from . import sampling
from .sampling import Links, Sample

# Where an op takes ids or a condition, even beside other integers.
_AUXILIARY_AT = {"where": 0, "take": 1, "take_along_axis": 1, "embedding": 1, "index_add": 1}
_HERMITIAN = ("eigh", "eigvalsh", "cholesky")


def tensors_of(backend: xb.Backend, op: Any) -> list[Any]:
    return [leaf for leaf in leaves((op.args, op.kwargs)) if backend.is_tensor(leaf)]


def _view(shape: tuple[int, ...], strides: tuple[int, ...], offset: int, conjugated: bool) -> View | None:
    def lies_as(order: Sequence[int]) -> bool:
        dense = [math.prod(shape[later] for later in order[at + 1 :]) for at in range(len(order))]
        return all(shape[axis] <= 1 or strides[axis] == step for axis, step in zip(order, dense, strict=True))

    axes = range(len(shape))
    is_dense = 0 in shape or lies_as(axes)
    is_transposed = not is_dense and len(shape) > 1 and lies_as([*axes[:-2], *axes[:-3:-1]])
    if conjugated:
        return "adjoint" if is_transposed else "conjugated"
    # An offset matters only for how it aligns the data.
    offset %= 64
    if not offset and (is_dense or is_transposed):
        return None if is_dense else "transposed"
    return Strides(tuple(strides), offset)


class Recorded:
    """`tensors` and `results` are the op's, in the framework. They are read only when they are needed."""

    def __init__(self, observed: xb.ObservedCall, op: Any) -> None:
        self.observed, self.op, self.spec = observed, op, OPS[op.op]
        self.tensors, self.results = tensors_of(observed.backend, op), op.results(observed.run())
        self.shapes = [tuple(x.shape) for x in self.tensors]
        self.result_shape = tuple(self.results[0].shape)

    @classmethod
    def of(cls, observed: xb.ObservedCall) -> "Recorded | None":
        op = observed.as_op()
        return cls(observed, op) if op and op.op in OPS and tensors_of(observed.backend, op) else None

    @cached_property
    def arrays(self) -> list[Array]:
        return list(map(self.observed.backend.to_numpy, self.tensors))

    @cached_property
    def got(self) -> list[Array]:
        return [self.without_open_rows(self.observed.backend.to_numpy(x)) for x in self.results]

    def without_open_rows(self, result: Array) -> Array:
        """The frameworks differ on a fully masked row, as of padding. It gets the contract's zeros."""
        return (
            np.where(self._mask.any(-1, keepdims=True), result, 0).astype(result.dtype)
            if self.convention
            else result
        )

    @property
    def size(self) -> int:
        return sum(math.prod(x.shape) for x in (*self.tensors, *self.results))

    def _call(self, inputs: Sequence[Input], dtype: str, **fields: Any) -> Call:
        rest, is_tensor = iter(inputs), self.observed.backend.is_tensor
        args, kwargs = map_nest(lambda x: next(rest) if is_tensor(x) else x, (self.op.args, self.op.kwargs))
        if self.op.op == "astype":  # the suite looks for a result's dtype under this name
            args, kwargs = args[:1], {"dtype": args[1]}
        if self.op.op == "clip":  # and its slopes go by position
            args, kwargs = (*args, kwargs.get("min"), kwargs.get("max")), {}
        return Call(self.op.op, args, kwargs, dtype=dtype, **fields)

    def _input(self, slot: int, array: Array, **fields: Any) -> Input:
        beside_floats = not self.spec.elementwise and any(x.dtype.name in INEXACT for x in self.arrays)
        auxiliary = array.dtype.kind in "biu" and (beside_floats or _AUXILIARY_AT.get(self.op.op) == slot)
        structure = "hermitian" if self.op.op in _HERMITIAN else None
        return Input(array.shape, array, array.dtype.name, auxiliary=auxiliary, structure=structure, **fields)

    def as_made(self, frozen: Sequence[bool] | None = None, sample: Sample | None = None) -> Call:
        """To be named and saved. With `frozen`, it is the check of the gradient."""
        inputs = []
        for slot, (x, array) in enumerate(zip(self.tensors, self.arrays, strict=True)):
            is_whole = sample is None or sample.is_whole
            view = _view(array.shape, *self.observed.layout(x)) if is_whole else None
            part = sample.of(array, slot) if sample else array
            inputs.append(self._input(slot, part, view=view, frozen=bool(frozen and frozen[slot])))
        dtype = next((x.dtype for x in inputs if not x.auxiliary), None) or "float32"
        return self._call(
            inputs, dtype, check="gradient" if frozen else "correctness", convention=self.convention
        )

    @cached_property
    def precision(self) -> str | None:
        """The floating dtype to which the call is held. The frameworks promote in ways of their own."""
        given = [x.dtype.name for x in self.got if x.dtype.name in INEXACT]
        if given and not self.spec.elementwise:
            given += [x.dtype.name for x in self.arrays if x.dtype.name in INEXACT]
        return max(given, key=eps, default=None)

    def to_be_judged(
        self, sample: Sample | None = None, frozen: Sequence[bool] | None = None
    ) -> ConcreteCall:
        """With the operands in that one dtype, and cut down to `sample`."""
        arrays, dtype = list(self.arrays), self.precision
        if frozen and dtype:  # a gradient has its input's dtype
            given = [self.observed.backend.dtype(x) for x in self.observed.inputs if x.shape]
            dtype = max([dtype, *[one for one in given if one in FLOATS and dtype in FLOATS]], key=eps)
        # Python numbers, and tensors of other dtypes, may be rounded before they are used.
        rounds = any(type(arg) is float for arg in self.op.args)
        for slot, array in enumerate(arrays):
            arrays[slot] = sample.of(array, slot) if sample else array
            alike = FLOATS if dtype in FLOATS else COMPLEX
            if dtype and array.dtype.name != dtype and array.dtype.name in alike and self.op.op != "astype":
                arrays[slot], rounds = round_to(arrays[slot], dtype), True
        inputs = [self._input(at, x, frozen=bool(frozen and frozen[at])) for at, x in enumerate(arrays)]
        scale = "conditioned" if rounds and dtype and self.spec.scale != "normwise" else None
        check = "gradient" if frozen else "correctness"
        call = self._call(inputs, dtype or arrays[0].dtype.name, scale=scale, check=check)
        if dtype is None and (
            compared := next((x.dtype.name for x in arrays if x.dtype.name in FLOATS), None)
        ):
            args = [round_to(arg, compared).item() if type(arg) in (int, float) else arg for arg in call.args]
            call = replace(call, args=args)
        if sample and self._cuts_causal_queries:
            seen = sample.of(self._mask, 3)
            mask = Input(seen.shape, seen, "bool", auxiliary=True)
            call = replace(call, kwargs={**call.kwargs, "mask": mask, "causal": False})
        return ConcreteCall(call, 0, tuple(Operand(source.values, source) for source in call.inputs))

    @property
    def _cuts_causal_queries(self) -> bool:
        """A causal mask goes by a query's position, so for a sample it is written out."""
        is_causal = self.op.op == "attention" and self.op.kwargs.get("causal")
        return bool(is_causal) and all(self.observed.backend.dtype(x) == "bool" for x in self.tensors[3:])

    @cached_property
    def _mask(self) -> Array:
        """Of attention: which keys each query sees."""
        queries, keys = self.shapes[0][2], self.shapes[1][2]
        seen = np.tri(queries, keys, keys - queries if self.op.kwargs.get("causal") else keys, bool)
        for mask in self.arrays[3:]:
            seen = seen & (mask if mask.dtype == bool else mask != -np.inf)
        return seen

    @cached_property
    def convention(self) -> str | None:
        has_no_keys = self.op.op == "attention" and not self._mask.any(-1).all()
        return "a fully masked row" if has_no_keys else None

    @cached_property
    def links(self) -> list[Links]:
        rank = len(self.result_shape)
        if len(self.results) > 1:
            return [(None,) * len(shape) for shape in self.shapes]
        if self.spec.elementwise:
            return sampling.broadcasting(self.shapes, rank)
        if self._cuts_causal_queries:
            return sampling.links_of(self.op.op, self._sampled_shapes, {}, rank)
        return sampling.links_of(self.op.op, self.shapes, self.op.kwargs, rank)

    @property
    def _sampled_shapes(self) -> list[tuple[int, ...]]:
        return [*self.shapes[:3], self._mask.shape] if self._cuts_causal_queries else self.shapes

    def sample(self, budget: int, including: Sequence[int] = ()) -> Sample:
        scores = (
            [((*self.shapes[0][:3], self.shapes[1][2]), self.links[0])] if self.op.op == "attention" else []
        )
        return Sample(
            self._sampled_shapes, self.links, self.result_shape, budget, including=including, work=scores
        )
