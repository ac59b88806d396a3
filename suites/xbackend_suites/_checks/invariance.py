"""The invariance check: a sample has the same bits alone, in other batches and beside other neighbours."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import xbackend as xb

from .._model.concrete import ConcreteCall, seeded_rng
from .._model.dtypes import INEXACT, Array, eps, widen
from .._model.nests import leaves
from .._model.views import repeating_axes
from .._model.vocabulary import Status
from .compare import Outcome, bits, fetch
from .correctness import Correctness
from .differences import rms

INVARIANT_MODES = ("invariant", "reproducible")


class Batch(NamedTuple):
    """Another batch, whose positions `here` hold the samples that the whole one has at `there`."""

    description: str
    concrete: ConcreteCall
    here: Array
    there: Array


def selections(count: int, rng: np.random.Generator, prefixes: bool = False) -> Iterator[tuple[str, Array]]:
    """Which samples to run again. Kernels switch at 1, at small sizes, and after a vector loop."""
    every = np.arange(count)
    if prefixes:
        for length in sorted({1, 2, count // 2, count - 1} & set(range(1, count))):
            yield f"as the first {length}", every[:length]
        return
    for index in sorted({0, count // 2, count - 1}):
        yield "alone", every[index : index + 1]
    for size in sorted({2, 3, 8, count // 2, count - 1} & set(range(2, count))):
        yield f"in a batch of {size}", every[count - size :]
    yield "at other positions", rng.permutation(count)


def dependence(whole: Array, part: Array) -> tuple[int, float]:
    """How many elements differ in their bits, and the largest gap in eps of a typical element."""
    if bits(whole) == bits(part):
        return 0, 0.0
    a, b = widen(whole) * 1.0, widen(part) * 1.0
    differing = (a != b) & ~(np.isnan(a) & np.isnan(b))
    unit = (eps(whole.dtype.name) or 1) * (rms(a) or 1)
    return max(int(differing.sum()), 1), float(abs(a - b)[differing].max(initial=0)) / unit


def _observe(backend: xb.Backend, concrete: ConcreteCall) -> list[Array]:
    return fetch(backend, leaves(concrete.run(backend, concrete.tensors(backend))))


class Invariance:
    def __init__(self, concrete: ConcreteCall) -> None:
        self.concrete, call = concrete, concrete.call
        self.whole = Correctness(concrete)
        self.axes = [self._axis(operand.source.shape) for operand in concrete.operands]
        self.result_axis = call.spec.independent.get(call.along or "", self.axes[0] or 0)
        lengths = {
            x.shape[axis] for x, axis in zip(concrete.wide, self.axes, strict=True) if axis is not None
        }
        if len(lengths) != 1 or min(lengths) < 2:
            raise ValueError(f"{call.id}: invariance needs one batch length above 1, not {sorted(lengths)}")
        self.batches = list(self._batches(lengths.pop()))

    def _axis(self, shape: Any) -> int | None:
        along = self.concrete.call.along
        if along is not None:
            return shape.index(along) if along in shape else None
        first = self.concrete.operands[0].source.shape
        return 0 if shape and shape[0] == first[0] and len(shape) > (len(first) > 1) else None

    def _batches(self, count: int) -> Iterator[Batch]:
        concrete, call = self.concrete, self.concrete.call
        arrays = [operand.array for operand in concrete.operands]
        for description, chosen in selections(
            count, seeded_rng(call, concrete.seed, "batches"), call.prefixes
        ):
            taken = [
                x if axis is None else x.take(chosen, axis) for x, axis in zip(arrays, self.axes, strict=True)
            ]
            yield Batch(description, concrete.with_arrays(taken), np.arange(len(chosen)), chosen)
        kept = np.arange(count // 2) if call.prefixes else np.arange(0, count, 2)
        mixed = []
        others = ConcreteCall.draw(call, concrete.seed + 1).operands
        for x, other, axis in zip(arrays, others, self.axes, strict=True):
            # All samples share an operand that is broadcast along the batch.
            if axis is not None and axis not in repeating_axes(other.source.view, x.ndim):
                # Larger neighbours expose a maximum or a scale that is shared across the batch.
                louder = other.dtype in INEXACT and not call.spec.elementwise
                neighbours = (widen(other.array) * (4 if louder else 1)).astype(x.dtype)
                np.moveaxis(neighbours, axis, 0)[kept] = np.moveaxis(x, axis, 0)[kept]
                x = neighbours
            mixed.append(x)
        yield Batch("beside other neighbours", concrete.with_arrays(mixed), kept, kept)

    def judge(self, backend: xb.Backend) -> Outcome:
        raw = backend.mode == "raw"
        whole = _observe(backend, self.concrete)
        outcome = self.whole.judge_arrays(whole, raw=raw)
        if outcome.status == "fail":
            return outcome
        worst, message = -1.0, ""
        for batch in self.batches:
            part = _observe(backend, batch.concrete)
            differing, total, size = self._dependence(whole, part, batch)
            if not differing:
                continue
            # Other bits may still be right ones; a sample that takes from its neighbours is not.
            alone = Correctness(batch.concrete).judge_arrays(part, raw=raw)
            if alone.status == "fail":
                return alone._replace(message=f"{batch.description}: {alone.message}", output=outcome.output)
            if size > worst:
                worst = size
                message = (
                    f"{batch.description}, {differing} of {total} elements change, by up to {size:.2g} eps"
                )
        if not message:
            return Outcome("pass", 0.0, 0.0, "", outcome.output)
        status: Status = "fail" if backend.mode in INVARIANT_MODES else "differs"
        return Outcome(status, float(f"{worst:.3g}"), 0.0, message, outcome.output)

    def _dependence(self, whole: list[Array], part: list[Array], batch: Batch) -> tuple[int, int, float]:
        differing, total, size = 0, 0, 0.0
        for a, b in zip(whole, part, strict=True):
            a = a.take(batch.there, self.result_axis)
            if b.ndim != a.ndim or b.shape[self.result_axis] <= batch.here[-1]:
                return a.size, a.size, np.inf
            b = b.take(batch.here, self.result_axis)
            count, gap = dependence(a, b) if a.shape == b.shape else (a.size, np.inf)
            differing, total, size = differing + count, total + a.size, max(size, gap)
        return differing, total, size


def are_independent(concrete: ConcreteCall) -> bool:
    """Whether the reference leaves the samples along the call's axis apart, and in their place."""
    problem = Invariance(concrete)
    whole, axis = concrete.reference(), problem.result_axis
    try:
        if any(result.shape[axis] <= problem.batches[-1].there.max(initial=1) for result in whole):
            return False
        # The first sample alone is not enough: a scan along the batch leaves that one as it is.
        alone = [batch for batch in problem.batches if len(batch.here) == 1]
        for batch in (*alone, problem.batches[-1]):
            for a, b in zip(whole, batch.concrete.reference(), strict=True):
                a, b = a.take(batch.there, axis), b.take(batch.here, axis)
                if a.shape != b.shape or not np.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True):
                    return False
    except (ValueError, IndexError):
        return False
    return True
