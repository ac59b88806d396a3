"""Values: NaN, ±inf, ±0, very large and very small magnitudes, ties, and hard matrices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._model import fills
from .._model.call import Call
from .._model.dtypes import COMPLEX, FLOATS, Array
from .._model.fills import Draw, Fill, as_fill, fill_maker
from .._model.inputs import Input
from .base import Arguments, BaseSample

_NAN, _INF = np.nan, np.inf
_GRIDS = {
    "nan": (_NAN, 0, 1, -1, 2.5, _INF),
    "inf": (_INF, -_INF, 0, 1, -1, 0.5, -0.5, 2, -3),
    "round-numbers": (0, 1, -1, 0.5, -0.5, 2, -2, 1.5, 2.5, -2.5, 3, -3),
}
_SIGNED_ZEROS = (0.0, -0.0, 1, -1, 0.25, -0.25, _INF, -_INF)
_ON_THE_AXES = (0, 1, -1, 2, -2, 0.5, -0.5, 1j, 0 - 1j, 2j, 0 - 2j, 0.5j)

# Squares of these overflow and underflow float16, whose sums must be kept in float32, and no other dtype.
_LARGE = {"float16": 2.0**8, "bfloat16": 2.0**40, "float32": 2.0**40, "float64": 2.0**200}
_SMALL = {"float16": 2.0**-10, "bfloat16": 2.0**-40, "float32": 2.0**-40, "float64": 2.0**-200}
# Means that leave the spread a few bits above rounding, and lose it in a one-pass variance.
_OFFSET = {"float16": 50.0, "bfloat16": 12.0, "float32": 3000.0, "float64": 1e8}

_BOTH = ("float32", "bfloat16")


def _grid(base: BaseSample, points: Sequence[complex]) -> Arguments:
    """Every combination of `points`, forwards and backwards, to meet both a vector loop and its tail."""
    columns = [axis.ravel() for axis in np.meshgrid(*[np.array(points)] * len(base.operands))]
    by_source = {
        id(x): np.concatenate([c, c[::-1], c[:1]]) for x, c in zip(base.operands, columns, strict=True)
    }
    shape = (2 * len(columns[0]) + 1,)
    return base.with_change(
        lambda x: replace(x, shape=shape, values=by_source.get(id(x), x.values)), base.inputs
    )


def _with_fill(base: BaseSample, fill: Fill) -> Arguments:
    return base.having(values=fill)


def _is_matrix(source: Input) -> bool:
    return source.values in (fills.well_conditioned, fills.definite, fills.indefinite)


def special_values(base: BaseSample) -> Iterator[Call]:
    first = base.operands[0]
    if base.op.elementwise:
        for name, points in _GRIDS.items() if base.primary else ():
            arguments = _grid(base, points)
            yield from base.values(name, FLOATS, arguments, _BOTH)
            if name == "round-numbers" and base.op.slopes:
                yield from base.gradients(name, ("float32", "float16"), arguments, _BOTH)
                yield from base.gradients(f"{name}-jvp", arguments=arguments, derivative="jvp")
        if base.primary:
            yield from base.values("on-the-axes", COMPLEX[:1], _grid(base, _ON_THE_AXES))
        return
    if _is_matrix(first):
        return
    for name, entries in (
        ("nan", [_NAN] * 3),
        ("inf", [_INF, _INF, _INF, -_INF]),
        ("minus-inf", [-_INF] * 3),
    ):
        arguments = base.having([first], values=fills.with_entries(first.values, entries))
        if base.op.scale != "exact" or base.op.kinked or not base.op.differentiable or name == "nan":
            yield from base.values(name, FLOATS if base.primary else None, arguments, ("float32",))
        if base.axes and base.op.independent:
            yield from base.values(f"{name}-wide", ("float32",), arguments, sizes={base.axes[-1]: 67})
    if base.op.independent and len(base.inputs) == 1:
        for name, value in (("all-minus-inf", -_INF), ("all-inf", _INF), ("all-nan", _NAN)):
            yield from base.values(name, ("float32",), _with_fill(base, fills.constant(value)))
    if base.op.scale != "exact" and not base.op.kinked:
        arguments = base.having([first], values=fills.with_entries(first.values, [0] * 4))
        yield from base.values("zeros", None, arguments)
        yield from base.gradients("zeros", ("float32",), arguments, ("float32",))
        yield from base.gradients("zeros-jvp", arguments=arguments, derivative="jvp")
        if base.primary and "n" in base.axes:
            for derivative in ("vjp-of-vjp", "jvp-of-jvp"):
                yield from base.gradients(f"zeros-{derivative}", arguments=arguments, derivative=derivative)
            # In a scan, all that follows a zero factor depends on it.
            sparse = base.having([first], values=fills.sprinkled(first.values, 0.02, [0]))
            yield from base.gradients(
                "few-zeros", ("float32", "bfloat16", "complex64"), sparse, sizes={"n": 60}
            )


def signed_zeros(base: BaseSample) -> Iterator[Call]:
    if base.op.elementwise and base.primary:
        yield from base.values(
            "signed-zeros", _BOTH, _grid(base, _SIGNED_ZEROS), _BOTH[:1], signed_zeros=True
        )


@as_fill
def _tens_and_hundreds(draw: Draw) -> Array:
    """Where exponentials saturate, underflow and overflow."""
    sizes = np.concatenate([np.geomspace(4, 800, draw.size - 6), [10.9, 11.3, 88.4, 89.2, 709.5, 710.2]])
    return draw.rng.permutation(sizes).reshape(draw.shape) * fills.signs(draw)


@as_fill
def _around_one(draw: Draw) -> Array:
    gaps = 2.0 ** -draw.rng.uniform(2, 22, draw.shape)
    return (1 + gaps * fills.signs(draw)) * draw.rng.choice([-1, 1], draw.shape)


def _elementwise_magnitudes(base: BaseSample) -> Iterator[Call]:
    ranges = {
        "huge": fills.magnitudes(0.15, 1),
        "tiny": fills.magnitudes(-0.85, -0.03),
        "large": _tens_and_hundreds,
        "near-one": _around_one,
    }
    if len(base.operands) > 1:
        ranges["far-apart"] = fills.magnitudes(-0.85, 0.95)
    for name, fill in ranges.items():
        arguments, sizes = _with_fill(base, fill), {"n": 11}
        dtypes = FLOATS if base.op.scale != "exact" or name == "huge" else ("float32",)
        yield from base.values(name, dtypes, arguments, ("float32",), sizes=sizes)
        if base.op.scale != "exact" and base.op.slopes:
            yield from base.gradients(name, ("float32", "float16"), arguments, ("float32",), sizes=sizes)
            if name in ("huge", "large", "tiny"):
                yield from base.gradients(f"{name}-jvp", arguments=arguments, sizes=sizes, derivative="jvp")
    for name, fill in (("huge", fills.magnitudes(0.03, 0.8)), ("tiny", fills.magnitudes(-0.8, -0.03))):
        yield from base.values(name, COMPLEX[:1], _with_fill(base, fill))


@as_fill
def _large_mean(draw: Draw) -> Array:
    return fills.normal(draw) + _OFFSET[draw.dtype]


def magnitudes(base: BaseSample) -> Iterator[Call]:
    if base.op.elementwise:
        if base.primary:
            yield from _elementwise_magnitudes(base)
        return
    if base.op.scale == "exact":
        return
    first = base.operands[0]
    fill = fills.distinct if first.values is fills.normal else first.values
    dtypes = FLOATS if base.primary else ("float16", "float32")
    for name, factors in (("large", _LARGE), ("small", _SMALL)):
        arguments = base.having([first], values=fills.by_dtype(fill, factors))
        yield from base.values(name, dtypes, arguments, ("float32", "float16"))
        yield from base.gradients(name, arguments=arguments)
    if first.values is fills.normal:
        shifted = base.having([first], values=_large_mean)
        yield from base.values("large-mean", dtypes, shifted, ("float32",))
        yield from base.gradients("large-mean", arguments=shifted)
        gaps = base.having([first], values=fills.scaled(fills.normal, 60))
        yield from base.values("wide-gaps", dtypes, gaps, ("float32",))
        yield from base.gradients("wide-gaps", arguments=gaps)


@as_fill
def _distinct_negative(draw: Draw) -> Array:
    return -1 - abs(fills.distinct(draw))


def ties(base: BaseSample) -> Iterator[Call]:
    """Many equal elements, of both signs; past the length at which sorts stop inserting."""
    first = base.operands[0]
    if not base.op.elementwise and base.axes and first.values is fills.distinct:
        arguments = _with_fill(base, fills.among(-2, -1, 0, 0, 1, 3))
        yield from base.values("ties", (base.usual, "bfloat16", "int8"), arguments, (base.usual,))
        for length in (40, 2100):
            yield from base.values(f"ties-{length}", None, arguments, sizes={base.axes[-1]: length})
        negative = _with_fill(base, _distinct_negative)
        yield from base.values("all-negative", (base.usual, "float16", "int32"), negative, (base.usual,))


@fill_maker
def _badly_scaled(draw: Draw, fill: Fill, hermitian: bool) -> Array:
    rows = 2.0 ** draw.rng.permutation(np.linspace(-5, 5, draw.shape[-2]).round())[:, None]
    return fill(draw) * rows * (rows.T if hermitian else 1)


@fill_maker
def _one_of_each_size(draw: Draw, fill: Fill) -> Array:
    return fill(draw) * np.array([2.0**-14, 2.0**14]).reshape(2, 1, 1)


def matrices(base: BaseSample) -> Iterator[Call]:
    """Matrices that are hard but have an answer, and those that must be refused."""
    first = base.operands[0]
    if not _is_matrix(first):
        return
    hermitian = first.values is not fills.well_conditioned
    kinds = {
        "ill-conditioned": fills.spectrum(fills.geometric(1, 1e-3), hermitian=hermitian),
        "clustered": fills.spectrum(fills.staircase(1, 1e-6), hermitian=hermitian),
        "badly-scaled": _badly_scaled(first.values, hermitian),
        "uneven-batch": _one_of_each_size(first.values),
        "identity": fills.identity,
    }
    for name, fill in kinds.items():
        arguments = base.having([first], values=fill)
        yield from base.values(name, ("float32", "float64", "complex64"), arguments, ("float32",))
