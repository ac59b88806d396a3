"""Shapes at which kernels switch."""

import itertools
from collections.abc import Iterator

from .._model.call import Call
from .base import BaseSample

# Just off the vector widths and tiles of 8, 16, 32 and 64.
_OFF_TILE = (33, 17, 9, 5, 3)
_MOST_ELEMENTS = 140_000


def off_tile(base: BaseSample) -> dict[str, int]:
    return dict(zip(reversed(base.axes), _OFF_TILE, strict=False))


def lengths(base: BaseSample) -> Iterator[Call]:
    """Each axis at 1 and at 0, then all of them just off a tile."""
    op, quick = base.op, (base.usual,)
    for axis in base.axes[-1:] if op.elementwise else base.axes:
        yield from base.values(f"{axis}=1", None, None, quick, sizes={axis: 1})
        if not op.elementwise:
            yield from base.gradients(f"{axis}=1", sizes={axis: 1})
        if axis not in op.nonempty:
            yield from base.values(f"{axis}=0", None, None, quick, sizes={axis: 0})
            if base.primary:
                yield from base.gradients(f"{axis}=0", sizes={axis: 0})
    if not base.axes:
        return
    sizes = off_tile(base)
    dtypes: tuple[str, ...] = (base.usual, "float16", "bfloat16", "float64", "int8", "complex64")
    if op.nonempty and op.longest < 1025:
        dtypes = (base.usual, "float64", "complex64")  # in 16 bits, n eps would be most of the result
    yield from base.values("off-tile", dtypes if base.primary else None, None, quick, sizes=sizes)
    yield from base.gradients("off-tile", sizes=sizes)


def ranks(base: BaseSample) -> Iterator[Call]:
    if "b" in base.axes and base.op.any_rank:
        for name, batch in (("unbatched", ()), ("high-rank", (2, 1, 3, 2))):
            yield from base.values(name, None, None, (base.usual,), sizes={"b": batch})
            if base.primary and not base.op.elementwise:
                yield from base.gradients(name, sizes={"b": batch})
        if base.primary and "m" in base.op.independent:
            yield from base.values("one-sample", sizes={"b": (), "m": ()})
            yield from base.gradients("one-sample", sizes={"b": (), "m": ()})
        rotated = base.having(base.inputs, view="rotated")
        yield from base.values("high-rank-rotated", None, rotated, sizes={"b": (2, 1, 3, 2)})
    if base.op.elementwise and base.primary:
        scalars = base.having(base.inputs, shape=())
        yield from base.values("0-d", None, scalars, (base.usual,))
        yield from base.gradients("0-d", arguments=scalars)


def sizes_with_long_axis(base: BaseSample, axis: str, length: int) -> dict[str, int] | None:
    """Sizes with one long axis and the others short, if that is affordable."""
    if length > (max(base.op.longest, 1025) if axis == "b" else base.op.longest):
        return None
    # Rows of two elements would be degenerate for a norm, so `n` keeps its length while that is cheap.
    short = [other for other in base.axes if other != "n" or length > 2**13]
    for others in (2, 1):
        sizes = dict.fromkeys(short, others) | {axis: length}
        if base.elements(sizes) <= _MOST_ELEMENTS:
            return sizes
    return None


def long_axes(base: BaseSample) -> Iterator[Call]:
    """Past a block of 64 or 1024, and past what 16 bits can index."""
    for axis in base.axes[-1:] if base.op.elementwise else base.axes:
        last = axis == base.axes[-1]
        for length in (65, 1025, 2**15 + 1, 2**16 + 1):
            wanted = length == 1025 or (length == 65 and base.op.longest < 1025)
            if base.op.elementwise:
                wanted = length == 2**16 + 1
            elif length > 2**15:
                wanted = base.primary and (last or length < 2**16)
            if wanted and (sizes := sizes_with_long_axis(base, axis, length)):
                if base.op.elementwise:
                    sizes = dict.fromkeys(sizes, 1) | {axis: length}
                quick = (base.usual,) if last and length <= 1025 else ()
                yield from base.values(f"{axis}={length}", None, None, quick, sizes=sizes)
                if length <= 1025 and base.primary:
                    yield from base.gradients(f"{axis}={length}", sizes=sizes)


def broadcasting(base: BaseSample) -> Iterator[Call]:
    """Operands of different shapes, whose gradients must be summed back."""
    for axis, (place, source) in itertools.product(base.op.broadcasts, enumerate(base.operands)):
        if base.primary and axis in source.shape:
            single = base.having([source], shape=tuple("1" if one == axis else one for one in source.shape))
            yield from base.values(f"broadcast-{axis}-of-{place}", ("float32", "int32"), single)
            yield from base.gradients(f"broadcast-{axis}-of-{place}", ("float32", "bfloat16"), single)
    if not (base.op.elementwise and base.primary and len(base.operands) > 1):
        return
    first, last = base.operands[:1], base.operands[-1:]
    for name, among, shape in (("row", last, "n"), ("column", first, "m1"), ("middle", last, "b1n")):
        arguments = base.having(among, shape=shape)
        yield from base.values(f"broadcast-{name}", None, arguments, (base.usual,))
        yield from base.gradients(f"broadcast-{name}", ("float32", "bfloat16"), arguments, ("float32",))
    for derivative in ("jvp", "vjp-of-vjp", "jvp-of-jvp"):
        column = base.having(first, shape="m1")
        yield from base.gradients(
            f"broadcast-{derivative}", ("float32", "complex64"), column, derivative=derivative
        )
