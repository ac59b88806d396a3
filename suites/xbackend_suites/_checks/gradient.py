"""The gradient check: reverse and forward mode, to first and second order, against the reference's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import xbackend as xb

from .._model.concrete import ConcreteCall, seeded_rng
from .._model.dtypes import INEXACT, Array, eps, limits, widen
from .._model.inputs import Input, Operand
from .._model.nests import leaves
from . import bounds, scales, slopes, state
from .compare import Comparison, Expected, Outcome, compare, shape_failure, verdict, wrong_dtype
from .correctness import in_precision_of, may_promote_otherwise, with_dtype_verdict
from .differences import NESTED_STEP, STEP, Differences, Estimate, along, flat, norm, rms, spread
from .subgradients import nearest_subgradient, one_sided_derivatives

# Each input has up to this many elements differenced singly, and fewer where the reference is dear.
_COORDINATES = 32
_ELEMENT_BUDGET = 60_000
_MOST_OVERFLOWS = 4096
# A derivative of this share of another direction's is smaller than the rounding of its terms allows for.
_CANCELLED = 1 / 256


class Gradient:
    """`cotangents` go with the results; `tangents` and `second_tangents` with the `active` operands.

    vjp-of-vjp pulls `tangents` back through the gradient, which gives the Hessian of cotangents · results
    times `tangents`. jvp-of-jvp pushes `second_tangents` through the derivative along `tangents`.
    `step_share` shortens the steps of the differences.
    """

    bound = bounds.GRADIENT

    def __init__(self, concrete: ConcreteCall, step_share: float = 1) -> None:
        self.concrete, call, self.step_share = concrete, concrete.call, step_share
        self.reverse = not call.derivative.startswith("jvp")
        self.nested = "-of-" in call.derivative
        self.active = [
            index
            for index, operand in enumerate(concrete.operands)
            if operand.dtype in INEXACT and not operand.source.frozen
        ]
        if not self.active:
            raise ValueError(f"{call.id} has no floating input to differentiate")
        primals = [concrete.operands[index] for index in self.active]
        self.point = [concrete.wide[index] for index in self.active]
        results = self._observable(np, concrete.reference())
        self.used = call.used or [i for i, result in enumerate(results) if result.dtype.kind in "fc"]
        dtypes = concrete.result_dtypes(results)
        self.results = [results[index] for index in self.used]
        result_dtypes = [dtypes[index] for index in self.used]
        self.dtypes = [primal.dtype for primal in primals] if self.reverse else result_dtypes
        self.coarsest = max([primal.dtype for primal in primals] + result_dtypes, key=eps)

        self.rng = seeded_rng(call, concrete.seed, "derivative")
        pairs = zip(self.results, result_dtypes, strict=True)
        self.cotangents = [self._draw(result.shape, dtype) for result, dtype in pairs] if self.reverse else []
        self.tangents = [self._tangent(x) for x in primals] if self.nested or not self.reverse else []
        self.second_tangents = [self._tangent(x) for x in primals] if self.nested and not self.reverse else []
        # For inputs too large to difference element by element: a direction, and the gradient along it.
        self.projections: dict[int, tuple[Array, Expected]] = {}
        self.corners: Array | None = None
        self.expected = self._expect()

    def _draw(self, shape: tuple[int, ...], dtype: str) -> Operand:
        return replace(self.concrete.call.cotangent, shape=shape).draw(self.rng, dtype, {})

    def _tangent(self, primal: Operand) -> Operand:
        tangent = self._draw(primal.array.shape, primal.dtype)
        return replace(tangent, array=primal.source.project(widen(tangent.array)).astype(tangent.array.dtype))

    def _observable(self, xp: Any, results: list[Any]) -> list[Any]:
        observable = self.concrete.call.spec.observable
        return leaves(observable(xp, results)) if observable else results

    def _among(self, operands: Sequence[Any], primals: Sequence[Any]) -> list[Any]:
        replaced = dict(zip(self.active, primals, strict=True))
        return [replaced.get(index, operand) for index, operand in enumerate(operands)]

    def function(self, point: Sequence[Array]) -> list[Array]:
        return list(self.differentiated(np, self.concrete.reference(self._among(self.concrete.wide, point))))

    def differentiated(self, xp: Any, results: list[Any]) -> tuple[Any, ...]:
        """What the cotangents go with, from the op's results in NumPy or on a backend."""
        results = self._observable(xp, results)
        return tuple(results[index] for index in self.used)

    # What is expected

    def _expect(self) -> list[Expected]:
        call, spec = self.concrete.call, self.concrete.call.spec
        if call.at_kink:
            return self._at_kink()
        if spec.slopes is not None and not self.nested:
            return self._from_slopes()
        differences = self._differences()
        if self.reverse:
            return [self._gradient(differences, slot) for slot in range(len(self.active))]
        seeds = self.second_tangents or self.tangents
        estimates = differences.tangents(_wide(seeds))
        if flat(self.results).size == 1:
            # A single number has no neighbour to show how large its terms were, so it needs a fair draw.
            other_seeds, others = self._largest_of_more_draws(differences)
            if _size(estimates) < _CANCELLED * _size(others):
                seeds[:], estimates = other_seeds, others
        return [self._normwise(slot, estimate) for slot, estimate in enumerate(estimates)]

    def _largest_of_more_draws(self, differences: Differences) -> tuple[list[Operand], list[Estimate]]:
        primals = [self.concrete.operands[index] for index in self.active]
        draws = ([self._tangent(x) for x in primals] for _ in range(3))
        return max(((draw, differences.tangents(_wide(draw))) for draw in draws), key=lambda at: _size(at[1]))

    def _expected(self, slot: int, value: Array, scale: Any, noise: float = 0) -> Expected:
        terms = scales.terms(self.concrete, self.results)
        if self.reverse:
            terms += sum(result.size for result in self.results) / max(value.size, 1)
        floor = float(limits(self.coarsest).smallest_normal) * scales.underflow_gain(self.concrete)
        unit = bounds.precision(self.coarsest, terms) * scale + noise + floor
        label = f"gradient {self.active[slot]}" if self.reverse else f"tangent {self.used[slot]}"
        return Expected(
            label, np.asarray(value), np.where(np.isfinite(value), unit, np.inf), self.dtypes[slot]
        )

    def _from_slopes(self) -> list[Expected]:
        partials = slopes.slopes(self.concrete, self.results[0], self.coarsest)
        partials = [partials[index] for index in self.active]
        if self.reverse:
            (cotangent,) = _wide(self.cotangents)
            pairs = enumerate(zip(partials, self.point, strict=True))
            return [
                self._expected(slot, *slopes.pull_back(slope, cotangent, x)) for slot, (slope, x) in pairs
            ]
        terms = list(zip(partials, _wide(self.tangents), strict=True))
        value = self._like_result(sum(slope.value * tangent for slope, tangent in terms))
        return [self._expected(0, value, sum(slope.scale * abs(tangent) for slope, tangent in terms))]

    def _like_result(self, tangent: Any) -> Array:
        return np.asarray(tangent if self.results[0].dtype.kind == "c" else np.real(tangent))

    def _differences(self) -> Differences:
        precision = eps(self.coarsest)
        first = Differences(self.function, self.point, precision, self.rng, STEP * self.step_share)
        if not self.nested:
            return first
        tangents = _wide(self.tangents)
        if self.concrete.call.spec.slopes is not None:

            def from_slopes(point: Sequence[Array]) -> list[Array]:
                partials = slopes.partial_derivatives(self.concrete, self._among(self.concrete.wide, point))
                terms = [partials[i] * v for i, v in zip(self.active, tangents, strict=True)]
                return [self._like_result(sum(terms))]

            return Differences(from_slopes, self.point, precision, self.rng, first.step)
        step = first.step_along(tangents) * (NESTED_STEP / STEP)
        second = Differences(
            lambda point: along(self.function, point, tangents, step),
            self.point,
            precision,
            self.rng,
            NESTED_STEP * self.step_share,
        )
        second.errors = [error / step for error in first.errors]
        return second

    def _cancelling_terms(self, slot: int) -> float:
        """The size of terms that may cancel inside a derivative."""
        rule = self.concrete.call.spec.slope_cancellation
        sizes = dict(enumerate(leaves(self.concrete.apply(rule)) if rule else ()))
        inputs = [self.active[slot]] if self.reverse and not self.nested else self.active
        size = max(float(scales.finite(np.asarray(sizes.get(i, 0))).max(initial=0)) for i in inputs)
        if not self.nested:
            return size
        # A second derivative may vanish while its terms have the size of the result over two lengths.
        length = min(rms(x) or 1.0 for x in self.point)
        return (size + rms(flat(self.results)) / length) / length

    def _normwise(self, slot: int, estimate: Estimate) -> Expected:
        scale = estimate.scale + rms(estimate.scale) + self._cancelling_terms(slot)
        return self._expected(slot, estimate.value, scale, estimate.noise)

    def _gradient(self, differences: Differences, slot: int) -> Expected:
        x, cotangent, call = self.point[slot], flat(_wide(self.cotangents)), self.concrete.call
        if call.spec.pullback is not None and not self.nested:
            return self._from_pullback(slot)
        cost = sum(array.size for array in self.concrete.wide) + cotangent.size
        count = call.coordinates or min(max(_ELEMENT_BUDGET // max(cost, 1), 4), _COORDINATES)
        if x.size <= count:
            value, scale, noise = differences.gradient(slot, cotangent, range(x.size))
            return self._normwise(slot, Estimate(value.reshape(x.shape), scale.reshape(x.shape), noise))
        # Kernels go wrong at the ends first.
        chosen = [0, x.size - 1, *(1 + self.rng.choice(x.size - 2, count - 2, replace=False))]
        sampled = differences.gradient(slot, cotangent, chosen)
        direction = widen(Input(x.shape).draw(self.rng, x.dtype.name, {}).array)
        projected = differences.projection(slot, cotangent, direction)
        if projected.value and not sampled.scale.any():
            # The sample missed a sparse gradient, and so tells nothing of its elements' size.
            more = self.rng.choice(x.size, min(x.size, _COORDINATES), replace=False)
            chosen = sorted({*chosen, *more})
            sampled = differences.gradient(slot, cotangent, chosen)
        typical = max(rms(sampled.scale), float(projected.scale) / norm(direction)) + self._cancelling_terms(
            slot
        )
        value, scale = np.full(x.shape, np.nan, x.dtype), np.zeros(x.shape)
        value.flat[chosen], scale.flat[chosen] = sampled.value, sampled.scale
        expected = self._expected(slot, value, scale + typical, sampled.noise)
        each = np.min(self._expected(slot, np.zeros(x.shape), 2 * typical, sampled.noise).unit)
        unit = each * norm(direction) + projected.noise if np.isfinite(projected.value) else np.inf
        label = f"{expected.label} along a random direction"
        self.projections[slot] = direction, Expected(label, projected.value, unit, "float64")
        return expected

    def _from_pullback(self, slot: int) -> Expected:
        pullback, (cotangent,) = self.concrete.call.spec.pullback, _wide(self.cotangents)
        assert pullback is not None
        args, kwargs = self.concrete.arguments(self.concrete.wide)
        value = pullback(cotangent, *args, **kwargs)[self.active[slot]]
        value = value if self.point[slot].dtype.kind == "c" else value.real
        return self._normwise(slot, Estimate(value, abs(value), 0.0))

    def _at_kink(self) -> list[Expected]:
        seeds = _wide(self.cotangents if self.reverse else self.tangents)
        self.corners = one_sided_derivatives(self.function, self.point, seeds, self.reverse, self.rng)
        size = float(abs(self.corners).max())
        # The one-sided derivatives are taken a little way off, where a curved piece has already turned.
        noise = 1e-5 * size * max(1 / spread(x) for x in self.point)
        shapes = self.point if self.reverse else self.results
        return [self._expected(slot, np.zeros_like(x), size, noise) for slot, x in enumerate(shapes)]

    # What the backend gives

    def differentiate(self, backend: xb.Backend, tensors: Sequence[Any]) -> Sequence[Any]:
        cotangents, tangents, second_tangents = (
            tuple(seed.to(backend) for seed in seeds)
            for seeds in (self.cotangents, self.tangents, self.second_tangents)
        )

        def function(*primals: Any) -> Any:
            return self.differentiated(
                backend, leaves(self.concrete.run(backend, self._among(tensors, primals)))
            )

        def first(*primals: Any) -> Any:
            if self.reverse:
                return tuple(backend.vjp(function, primals, cotangents)[1])
            return tuple(backend.jvp(function, primals, tangents)[1])

        primals = tuple(tensors[index] for index in self.active)
        if self.concrete.call.derivative == "backward":
            scaled = backend.backward(
                lambda p: backend.multiply(function(*p)[0], cotangents[0]), list(primals)
            )
            return scaled[1]
        if not self.nested:
            return first(*primals)
        if self.reverse:
            return backend.vjp(first, primals, tangents)[1]
        return backend.jvp(first, primals, second_tangents)[1]

    def judge(self, backend: xb.Backend) -> Outcome:
        got, _ = state.run(self.concrete, backend, lambda tensors: self.differentiate(backend, tensors))
        return self.judge_arrays(got, raw=backend.mode == "raw")

    def judge_arrays(self, got: Sequence[Array], *, raw: bool) -> Outcome:
        if failure := shape_failure(self.expected, got):
            return failure
        outcome = self._judge_elements(got, raw)
        sources = [self.concrete.operands[index].source for index in self.active]
        if raw and outcome.status == "fail" and self.reverse and any(x.structure for x in sources):
            # For an op of Hermitian matrices, only the Hermitian part of a gradient means anything.
            projected = [x.project(widen(g)).astype(g.dtype) for x, g in zip(sources, got, strict=True)]
            if self._judge_elements(projected, raw).status != "fail":
                message = f"right for every valid change of the input: {outcome.message}"
                return outcome._replace(status="differs", message=message)
        return outcome

    def _compare_size(self, slot: int, got: Array) -> Comparison:
        """16-bit elements may each be a tenth off. A common factor shows in the slope along the gradient."""
        want = self.expected[slot]
        # Only a closed form leaves an element open for being at a tie.
        got = scales.finite(got if self.concrete.call.spec.slopes is None else got * np.isfinite(want.unit))
        label = f"the size of {want.label} over the right one"
        if not (size := norm(got)):
            return compare(replace(want, unit=np.inf), got)
        slope = self._differences().projection(slot, flat(_wide(self.cotangents)), got).value
        unit = eps(self.coarsest) * (bounds.SHARED + norm(abs(got / size) ** 2))
        return compare(Expected(label, np.asarray(1.0), unit, "float64"), np.asarray(size**2 / slope))

    def _vanished(self, got: Sequence[Array]) -> list[Comparison]:
        """Rounding may take a small element to 0. Where all are 0, the bound is far tighter."""
        if self.corners is not None or any(array.any() for array in got):
            return []
        share = bounds.vanished(self.concrete.call.spec.elementwise, self.coarsest) / self.bound
        floor = bounds.underflow(self.coarsest) * scales.underflow_gain(self.concrete)
        pairs = zip(self.expected, got, strict=True)
        return [compare(replace(want, unit=want.unit * share + floor), array) for want, array in pairs]

    def _past_overflow(self, slot: int, got: Array) -> Array:
        """With the true element wherever inf is its right rounding, so that the others can be summed."""
        places = np.flatnonzero(np.isinf(got))
        if not 0 < places.size <= _MOST_OVERFLOWS:
            return got
        true = self._differences().gradient(slot, flat(_wide(self.cotangents)), list(places)).value
        judged = compare(self._expected(slot, true, abs(true)), got.flat[places])
        mended = got.copy()
        mended.flat[places] = np.where(abs(judged.distance) <= self.bound, true, got.flat[places])
        return mended

    def _judge_elements(self, got: Sequence[Array], raw: bool) -> Outcome:
        concrete, expected = self.concrete, self.expected
        complaint = wrong_dtype(expected, got)
        excused = raw and complaint is not None and may_promote_otherwise(concrete, expected)
        if excused:
            expected = list(map(in_precision_of, expected, got))
        if self.corners is not None:
            nearest = nearest_subgradient(self.corners, list(map(widen, got)), self.expected)
            expected = [replace(want, value=value) for want, value in zip(expected, nearest, strict=True)]
        comparisons: list[Comparison] = list(map(compare, expected, got))
        for slot, (direction, want) in self.projections.items():
            along_it = np.vdot(direction, self._past_overflow(slot, widen(got[slot]))).real
            comparisons.append(compare(want, np.asarray(along_it)))
        comparisons += self._vanished(got)
        if concrete.call.averaged:
            comparisons += [self._compare_size(slot, widen(array)) for slot, array in enumerate(got)]
        outcome = verdict(
            comparisons, self.bound, got, concrete.wide if concrete.call.spec.elementwise else ()
        )
        return with_dtype_verdict(outcome, complaint, excused)


def _wide(operands: Sequence[Operand]) -> list[Array]:
    return [widen(operand.array) for operand in operands]


def _size(estimates: Sequence[Estimate]) -> float:
    return max(max(norm(each.value), each.noise) for each in estimates)
