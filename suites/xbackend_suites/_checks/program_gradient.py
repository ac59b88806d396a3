"""A program's first derivative: the chain rule over its steps' references, with the allowed error carried.

An op that picks among its operands, such as `maximum` or `where`, gives one that it didn't pick a gradient
of 0, even where an infinite one arrives. Any other product of 0 and inf is left open.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._model.concrete import ConcreteCall
from .._model.dtypes import COMPLEX, FLOATS, Array, eps, limits, widen
from .._model.inputs import Operand
from .._model.nests import leaves
from . import bounds, scales, slopes
from .compare import Comparison, Expected
from .correctness import expect
from .differences import STEP, spread
from .gradient import Gradient
from .program_values import Known, movement, promoted, trace


class Flow(NamedTuple):
    """A gradient or a tangent. Where its slack is infinite, its value means nothing."""

    value: Array
    slack: Array


class Link(NamedTuple):
    """The derivative of a step's result by one operand, as a matrix with a row for each result element."""

    source: int
    target: int
    slope: Array
    slack: Array
    # Where anything at all is passed on. Elsewhere not even an infinity is.
    reach: Array
    # The dtype in which it is computed.
    dtype: str


class ProgramGradient(Gradient):
    def _expect(self) -> list[Expected]:
        call, self.tensors = self.concrete.call, trace(self.concrete, expect)
        if self.nested or any(x.dtype in COMPLEX for x in self.tensors):
            raise ValueError(f"{call.id}: only first derivatives of real programs can be judged")
        links, outputs = self._links(), [call.outputs[index] for index in self.used]
        starts, ends = (outputs, self.active) if self.reverse else (self.active, outputs)
        flows = dict(zip(starts, map(_seed, self.cotangents or self.tangents), strict=True))
        for link in reversed(links) if self.reverse else links:
            link = _reversed(link) if self.reverse else link
            if link.source in flows:
                flow = _through(link, flows[link.source])
                flows[link.target] = _sum(flow, flows.get(link.target), self.tensors[link.target].dtype)
        # Forward mode is made of two reverse passes, in which 0 × inf may meet anywhere.
        steep = not self.reverse and not all(np.isfinite(link.slack).all() for link in links)
        expected = []
        for slot, index in enumerate(ends):
            shape = self.tensors[index].value.shape
            value, slack = flows.get(index) or (np.zeros(shape), np.zeros(shape))
            unit = np.inf if steep else slack.reshape(shape) / self.bound
            label = f"gradient {index}" if self.reverse else f"tangent {self.used[slot]}"
            expected.append(Expected(label, value.reshape(shape), unit, self.dtypes[slot]))
        return expected

    def _vanished(self, got: Sequence[Array]) -> list[Comparison]:
        """A step that saturates or jumps within its slack rightly makes all of a gradient 0."""
        return []

    def _links(self) -> list[Link]:
        program, varying, links = self.concrete, set(self.active), []
        pairs = zip(program.call.steps, program.steps, strict=True)
        for target, (step, concrete) in enumerate(pairs, len(program.operands)):
            result = self.tensors[target]
            places = [at for at, ref in enumerate(step.refs) if ref.index in varying]
            if not places or result.dtype not in FLOATS:
                continue
            varying.add(target)
            operands = promoted(concrete, [self.tensors[ref.index] for ref in step.refs])
            for at in places:
                source = step.refs[at].index
                dtype = max(result.dtype, self.tensors[source].dtype, key=eps)
                derive = _from_slopes if concrete.call.spec.slopes else _from_differences
                slope, slack, reach = derive(concrete, operands, at, dtype, self.rng)
                slack = np.where(np.isfinite(slope) & np.isfinite(slack), slack, np.inf)
                links.append(Link(source, target, scales.finite(slope), slack, reach, dtype))
        return links


def _seed(seed: Operand) -> Flow:
    value = widen(seed.array).ravel()
    return Flow(scales.finite(value), np.where(np.isfinite(value), 0, np.inf))


def _reversed(link: Link) -> Link:
    return Link(link.target, link.source, link.slope.T, link.slack.T, link.reach.T, link.dtype)


def _through(link: Link, flow: Flow) -> Flow:
    size, known = abs(flow.value), scales.finite(flow.slack)
    slack = scales.finite(link.slack) @ (size + known) + abs(link.slope) @ known
    terms = abs(link.slope) @ size
    slack += bounds.GRADIENT * (eps(link.dtype) * terms + link.reach.any(1) * _smallest(link.dtype))
    unknown = (link.reach & (np.isinf(link.slack) | np.isinf(flow.slack))).any(1)
    return Flow(
        link.slope @ flow.value, np.where(unknown | _too_large(terms + slack, link.dtype), np.inf, slack)
    )


def _sum(flow: Flow, other: Flow | None, dtype: str) -> Flow:
    if other is None:
        return flow
    size = abs(flow.value) + abs(other.value)
    slack = flow.slack + other.slack + eps(dtype) * size
    return Flow(flow.value + other.value, np.where(_too_large(size + slack, dtype), np.inf, slack))


def _smallest(dtype: str) -> float:
    return float(limits(dtype).smallest_normal)


def _too_large(size: Array, dtype: str) -> Array:
    return ~(size < float(limits(dtype).max) / 8)


def _from_slopes(
    step: ConcreteCall, operands: Sequence[Known], at: int, dtype: str, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    result, x = widen(step.rounded_result), operands[at].value
    slope, scale = slopes.slopes(step, result, dtype)[at]
    moved = movement(step, operands, lambda arrays: slopes.partial_derivatives(step, arrays)[at], slope, rng)
    floor = _smallest(dtype) * scales.underflow_gain(step)
    slack = moved + bounds.GRADIENT * (eps(dtype) * scale + floor)
    dropped = (slope == 0) & (moved == 0) & (step.call.spec.scale == "exact")
    columns = np.broadcast_to(np.arange(x.size).reshape(x.shape), result.shape)
    reach = (columns.reshape(-1, 1) == np.arange(x.size)) & ~dropped.reshape(-1, 1)
    return np.where(reach, slope.reshape(-1, 1), 0), np.where(reach, slack.reshape(-1, 1), 0), reach


def _from_differences(
    step: ConcreteCall, operands: Sequence[Known], at: int, dtype: str, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    spec, arrays = step.call.spec, [x.value for x in operands]
    if spec.scale == "exact" and not spec.kinked:  # it only moves elements, whatever they are
        zeros = [np.zeros(x.shape) if x.dtype.kind == "f" else x for x in arrays]
        slope = _jacobian(step, zeros, at, 1.0)
        unsure = any(x.slack.any() for x in operands if x.dtype not in FLOATS)
        return slope, np.full(slope.shape, np.inf if unsure else 0.0), (slope != 0) | unsure

    reach = np.ones((step.rounded_result.size, arrays[at].size), bool)
    if not all(np.isfinite(x.value).all() and np.isfinite(x.slack).all() for x in operands):
        return reach * np.nan, reach * np.inf, reach
    width = STEP * spread(arrays[at])
    if spec.kinked:
        width = max(width, 2 * operands[at].slack.max(initial=0))
    ahead, behind = _jacobian(step, arrays, at, width), _jacobian(step, arrays, at, -width)
    slope, bend = (ahead + behind) / 2, abs(ahead - behind).max(initial=0)
    if spec.scale == "exact" and bend < 1e-3:  # no tie is near
        return slope.round(), reach * 0.0, slope.round() != 0

    rounding = eps("float64") * abs(step.reference()[0]).max(initial=0) / width
    moved = np.inf if spec.kinked and bend else bend + 8 * rounding
    ways = [rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape) for x in arrays]
    # The op's own roundings are like a move of its operands.
    radii = [x.slack + eps(dtype) * abs(x.value) if x.dtype in FLOATS else 0 for x in operands]
    for sign in (1, -1):
        moves = zip(arrays, ways, radii, strict=True)
        point = [x + sign * way * radius if x.dtype.kind == "f" else x for x, way, radius in moves]
        moved = np.maximum(moved, 2 * abs(_jacobian(step, point, at, width) - ahead).max(initial=0))
    cancelled = leaves(step.apply(spec.slope_cancellation)) if spec.slope_cancellation else []
    size = abs(slope).max(initial=0) + (np.max(cancelled[at], initial=0) if at < len(cancelled) else 0)
    return slope, reach * (moved + bounds.GRADIENT * (eps(dtype) * size + _smallest(dtype))), reach


def _jacobian(step: ConcreteCall, arrays: Sequence[Array], at: int, width: float) -> Array:
    """By differences to one side."""
    x = np.array(arrays[at], order="C")
    args, kwargs = step.arguments([*arrays[:at], x, *arrays[at + 1 :]])
    reference, elements = step.call.spec.reference, x.reshape(-1)
    centre = np.array(reference(*args, **kwargs)).ravel()
    columns = np.empty((x.size, centre.size))
    for index, value in enumerate(elements.tolist()):
        elements[index] = value + width
        columns[index] = np.ravel(reference(*args, **kwargs))
        elements[index] = value
    return (columns - centre).T / width
