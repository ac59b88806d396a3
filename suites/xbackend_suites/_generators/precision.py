"""Precision: long sums, mixed dtypes, 0-d operands, Python scalars and the ends of the integers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap
from typing import Any

from .._model import fills
from .._model.call import Call
from .._model.dtypes import HALVES, INTEGERS, known_dtypes
from .._model.inputs import Input
from .base import BaseSample
from .shapes import sizes_with_long_axis

# A 16-bit running sum of ones stops growing at 256 in bfloat16, and at 2048 in float16.
_LONG = 4100
# More than float16 can count, and enough that a float32 running sum of equal terms is ten bounds off.
_VERY_LONG = 66_000
_VECTORS = 2 * 128 + 14

_PAIRS = (
    ("bfloat16", "float32"),
    ("float32", "float16"),
    ("float16", "bfloat16"),
    ("float32", "float64"),
    ("int32", "float32"),
    ("float16", "int64"),
    ("uint8", "int8"),
    ("int64", "int16"),
    ("bool", "int32"),
    ("float32", "complex64"),
    ("complex64", "float64"),
    ("uint32", "int32"),
    ("uint16", "int8"),
    ("uint64", "uint32"),
    ("uint32", "float32"),
)
_ZERO_DIM_PAIRS = (("bfloat16", "float32"), ("float32", "float64"), ("int8", "int64"), ("int32", "float32"))

# All but float64's are exact in their dtype, so it doesn't matter whether a framework rounds them first.
_SCALARS: tuple[tuple[str, str, Any], ...] = (
    ("float32", "float", 1.75),
    ("float32", "int", 2),
    ("float32", "big-int", 2**40),
    ("bfloat16", "float", 1.75),
    ("float64", "float", 0.1234567890123456),
    ("int8", "int", 3),
    ("int32", "float", 1.75),
    ("uint32", "int", 3),
    ("uint64", "int", 3),
    ("int64", "big-int", 2**40 + 1),
    ("complex64", "complex", 0.5 - 2j),
    ("complex128", "complex", 0.1234567890123456 + 0.7j),
    ("bool", "bool", True),
)


def _plain_operands(base: BaseSample) -> list[Input]:
    return [source for source in base.operands if source.values in (fills.normal, fills.distinct)]


def long_sums(base: BaseSample) -> Iterator[Call]:
    """Terms of one sign, so that nothing cancels and a stalled sum shows."""
    op, cotangent = base.op, Input((), fills.positive)
    if op.elementwise:
        if base.primary and len(base.operands) > 1:
            for place, source in (("first", base.operands[0]), ("last", base.operands[-1])):
                arguments = base.with_change(
                    lambda x, small=source: replace(
                        x, shape="n" if x is small else "bmn", values=fills.positive
                    )  # type: ignore[misc]
                )
                tall = {"b": 1, "m": _LONG, "n": 2}
                name = f"long-broadcast-{place}"
                yield from base.gradients(
                    name, HALVES, arguments, HALVES[1:], sizes=tall, cotangent=cotangent
                )
            # A sum over axes that aren't neighbours, and one over everything, have kernels of their own.
            for label, shape in (("outer-axes", "m1"), ("everything", "")):
                arguments = base.with_change(
                    lambda x, small=shape: replace(
                        x, shape=small if x is base.operands[-1] else "bmn", values=fills.positive
                    )  # type: ignore[misc]
                )
                yield from base.gradients(
                    f"long-broadcast-{label}",
                    HALVES,
                    arguments,
                    sizes={"b": 70, "m": 2, "n": 64},
                    cotangent=cotangent,
                )
        return
    arguments = base.having(_plain_operands(base), values=fills.positive)
    for axis in base.axes:
        if sizes := sizes_with_long_axis(base, axis, _LONG):
            if len(base.inputs) > len(base.operands):
                sizes = {"n": 2, **sizes}  # so that the indices crowd onto few rows
            dtypes = HALVES if base.primary else HALVES[1:]
            if op.scale != "exact":
                yield from base.values(f"long-{axis}", dtypes, arguments, HALVES[1:], sizes=sizes)
            if op.scale != "exact" or len(base.inputs) > 1:
                yield from base.gradients(f"long-{axis}", dtypes, arguments, sizes=sizes, cotangent=cotangent)


def like_terms(base: BaseSample) -> Iterator[Call]:
    """Equal terms, which all round the same way. A few differ, so that neither a spread nor a gap is 0."""
    op, alike = base.op, fills.sprinkled(fills.constant(0.3), 0.0003, [0.9])
    cotangent = Input((), fills.constant(0.7))
    if op.elementwise:
        if base.primary and len(base.operands) > 1 and not op.kinked:
            arguments = base.with_change(
                lambda x: replace(x, shape="n" if x is base.operands[-1] else "mn", values=alike)
            )
            sizes = {"m": _VERY_LONG, "n": 2}
            yield from base.gradients("like-terms", arguments=arguments, sizes=sizes, cotangent=cotangent)
        return
    arguments = base.having(_plain_operands(base), values=alike)
    for axis in base.axes:
        # Rows of one element would be degenerate for a norm.
        sizes = {other: 3 if other == "n" else 1 for other in base.axes} | {axis: _VERY_LONG}
        if op.longest < _VERY_LONG or base.elements(sizes) > 4 * _VERY_LONG:
            continue
        if base.elements(sizes) == _VERY_LONG:
            sizes = {**sizes, "m": 2, axis: _VERY_LONG}  # so that the axis needn't be the contiguous one
        name = f"like-terms-{axis}"
        if axis not in op.independent and op.scale != "exact":
            yield from base.values(name, ("float32", "float16"), arguments, sizes=sizes)
        # A gradient sums over the axes that an operand lacks.
        if base.primary and any(axis not in source.shape for source in base.operands):
            yield from base.gradients(name, arguments=arguments, sizes=sizes, cotangent=cotangent)


def mixed_dtypes(base: BaseSample) -> Iterator[Call]:
    if not (base.op.promotes and base.primary and len(base.operands) > 1):
        return
    rest = base.operands[1:]
    for dtype, other in starmap(known_dtypes, _PAIRS):
        if other in base.dtypes:
            arguments = base.having(rest, dtype=other)
            quick = ("bfloat16", "int32", "uint8")
            yield from base.values(f"with-{other}", [dtype], arguments, quick)
            if dtype in known_dtypes("bfloat16", "float32"):
                yield from base.gradients(f"with-{other}", [dtype], arguments)
    for axis in [axis for axis in base.axes if axis not in base.op.nonempty and "float16" in base.dtypes]:
        # With nothing to compute, a kernel may not look at the dtypes.
        arguments = base.having(rest, dtype="float16")
        yield from base.values(f"with-float16-{axis}=0", ["float32"], arguments, sizes={axis: 0})
    for dtype, other in starmap(known_dtypes, _ZERO_DIM_PAIRS) if base.op.elementwise else ():
        if other in base.dtypes:
            arguments = base.having(rest, dtype=other, shape=(), values=fills.constant(2.75))
            yield from base.values(f"with-0-d-{other}", [dtype], arguments, ("bfloat16",))
            if dtype == "bfloat16":
                yield from base.gradients(f"with-0-d-{other}", [dtype], arguments)


def scalars(base: BaseSample) -> Iterator[Call]:
    if not (base.op.promotes and base.op.elementwise and base.primary and len(base.operands) == 2):
        return
    for dtype, kind, scalar in _SCALARS:
        if kind == "float" and "float32" not in base.dtypes:
            continue
        for side, source in zip(("left", "right"), base.operands, strict=True):
            arguments = base.with_change(lambda _, number=scalar: number, [source])  # type: ignore[misc]
            name = f"{kind}-on-{side}"
            yield from base.values(name, [dtype], arguments, ("float64", "bfloat16", "int8"))
            if kind == "float" and dtype != "bfloat16":
                yield from base.gradients(name, [dtype], arguments)


def integer_range(base: BaseSample) -> Iterator[Call]:
    """Integers that wrap, and that a detour through floats would round."""
    if sources := _plain_operands(base):
        dtypes = INTEGERS if base.primary else ("int8", "int64")
        arguments = base.having(sources, values=fills.full_range)
        yield from base.values("full-range", dtypes, arguments, ("int8", "int64"))


def vector_loops(base: BaseSample) -> Iterator[Call]:
    """A narrow dtype's vector loop takes up to 128 elements at a time, and has a form for a scalar."""
    if not (base.primary and base.axes) or base.op.longest < _VECTORS:
        return
    sizes = dict.fromkeys(base.axes, 1) | {"n" if "n" in base.axes else base.axes[-1]: _VECTORS}
    wraps = "integer-range" not in base.op.without
    for dtypes, arguments in (
        (
            ("int8", "uint8", "int16"),
            base.having(_plain_operands(base) if wraps else [], values=fills.full_range),
        ),
        (("bool", *HALVES), base.arguments),
    ):
        yield from base.values("vector-loop", dtypes, arguments, sizes=sizes)
    for place, source in enumerate(base.operands if base.op.elementwise and len(base.operands) > 1 else ()):
        single = base.having([source], shape="1")
        yield from base.values(f"vector-loop-one-in-{place}", ("int8", *HALVES), single, sizes=sizes)
