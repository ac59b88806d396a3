"""A declared sample, from which generators derive calls."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from .._model.call import Call
from .._model.dtypes import INEXACT, known_dtypes
from .._model.inputs import DEFAULT_SIZES, Input, Sizes
from .._model.nests import leaves, map_nest
from .._model.op import CASE_DTYPE, Op, Sample

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class BaseSample:
    # Differences of a piecewise function need inputs that stay apart, even in bfloat16.
    most_distinct = 256

    def __init__(self, op: Op, name: str, sample: Sample, primary: bool) -> None:
        self.op, self.name, self.sample, self.primary = op, name, sample, primary
        self.arguments: Arguments = sample.args, sample.kwargs
        self.inputs = [leaf for leaf in leaves(self.arguments) if isinstance(leaf, Input)]
        # The inputs whose dtype and values generators may change.
        self.operands = [source for source in self.inputs if not source.auxiliary]
        self.dtypes = sample.dtypes or op.dtypes
        # For ops without float32, what stands in for it.
        self.usual = next(name for name in ("float32", "int32", *self.dtypes) if name in self.dtypes)
        self.differentiable = op.differentiable and sample.differentiable and bool(self.operands)
        self.sizes: Sizes = {**DEFAULT_SIZES, **sample.settings.get("sizes", {})}
        named = [axis for source in self.inputs for axis in source.shape if str(axis).isalpha()]
        self.axes = [str(axis) for axis in dict.fromkeys(named)]

    def with_change(self, change: Callable[[Input], Any], among: Iterable[Input] | None = None) -> Arguments:
        """The arguments, with `change` applied to the operands, or to the inputs `among`."""
        chosen = {id(source) for source in (self.operands if among is None else among)}
        return map_nest(lambda leaf: change(leaf) if id(leaf) in chosen else leaf, self.arguments)

    def having(self, among: Iterable[Input] | None = None, **fields: Any) -> Arguments:
        return self.with_change(lambda source: replace(source, **fields), among)

    def elements(self, sizes: Sizes) -> int:
        """The size of the largest input."""
        return max(math.prod(source.lengths({**self.sizes, **sizes})) for source in self.inputs)

    def values(
        self,
        variant: str,
        dtypes: Iterable[str] | None = None,
        arguments: Arguments | None = None,
        quick: Iterable[str] = (),
        **fields: Any,
    ) -> Iterator[Call]:
        """A call for each of `dtypes` that the op has. Those in `quick` join the quick profile."""
        args, kwargs = arguments or self.arguments
        name = self.name if not variant else variant if self.primary else f"{self.name}-{variant}"
        fields = {**self.sample.settings, **fields}
        fields["sizes"] = {**self.sample.settings.get("sizes", {}), **fields.get("sizes", {})}
        declared_as, quick = self.op.name_for(self.name), known_dtypes(*quick)
        for dtype in dict.fromkeys([self.usual] if dtypes is None else known_dtypes(*dtypes)):
            if dtype in self.dtypes:
                keywords = {**kwargs, "dtype": dtype} if kwargs.get("dtype") is CASE_DTYPE else kwargs
                profile = "quick" if dtype in quick and (self.primary or not variant) else "full"
                settings = {"profile": profile, "declared_as": declared_as, **fields}
                yield Call(self.op.name, args, keywords, name=name, dtype=dtype, **settings)

    def gradients(
        self,
        variant: str,
        dtypes: Iterable[str] = ("float32",),
        arguments: Arguments | None = None,
        quick: Iterable[str] = (),
        **fields: Any,
    ) -> Iterator[Call]:
        crowded = self.op.kinked and self.elements(fields.get("sizes", {})) > self.most_distinct
        if self.differentiable and not crowded:
            dtypes = [dtype for dtype in known_dtypes(*dtypes) if dtype in INEXACT]
            yield from self.values(variant, dtypes, arguments, quick, check="gradient", **fields)
