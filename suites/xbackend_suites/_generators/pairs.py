"""Conditions that meet. Dtype, layout, size and options choose a kernel together, and so its faults."""

import itertools
from collections.abc import Iterator

from .._model.call import Call
from .._model.dtypes import known_dtypes
from .._model.inputs import Input
from .._model.op import Sample
from .._model.views import known_views
from .base import BaseSample
from .layouts import viewable

# A model's widths and head sizes, and hundreds of terms that fill no vector.
_WIDTHS = (64, 128, 192, 250)
_SINGLE_ROW = 256
_VIEWS = (None, *known_views("transposed", "strided", "broadcast"))
_FLOATS = known_dtypes("float32", "bfloat16", "float16", "float64")
_OTHERS = known_dtypes("complex64", "int32", "bool")
# With the view at `dtype ^ width`, any two of the three meet once in the 16 rows of the floats.
# These four rows have each of them once.
_FEW_ROWS = ((0, 1), (1, 3), (2, 0), (3, 2))
_MOST_ELEMENTS = 34_000
_DERIVATIVES = (("vjp-of-vjp", "float32"), ("jvp-of-jvp", "complex64"), ("jvp", "bfloat16"))


def options_of(sample: Sample) -> tuple[object, ...] | None:
    """What sets a sample's arguments apart, but for their values. None for a sample with a case to make."""
    if sample.overrides or sample.is_alone or sample.settings.keys() & {"raises", "at_kink", "convention"}:
        return None
    given = [at for at, arg in enumerate(sample.args) if arg is not None]
    kinds = {
        name: arg.dtype if isinstance(arg, Input) else arg if type(arg) in (str, bool) else 0
        for name, arg in sample.kwargs.items()
    }
    return *given, *sorted(kinds.items())


def _sizes(base: BaseSample, width: int) -> dict[str, int]:
    """The last axis gets the width, and so do those that ops sum over, if that is affordable."""
    last = [axis for axis in map(str, base.operands[0].shape) if axis in base.axes][-1:] or base.axes[-1:]
    summed = [axis for axis in base.axes if axis in "nkds"]
    length = (
        width if width <= base.op.longest else min(64 if width % 64 == 0 else width // 5, base.op.longest)
    )
    most = base.most_distinct if base.op.kinked else _MOST_ELEMENTS
    shorts: tuple[tuple[int, int], ...] = ((2, 3), (2, 2), (2, 1), (1, 1))
    if width == _SINGLE_ROW:
        shorts, summed = shorts[-1:], [axis for axis in summed if axis not in base.operands[0].shape]
    for wide, (batch, rows) in itertools.product((last + summed, last), shorts):
        sizes = {axis: batch if axis == "b" else rows for axis in base.axes if axis in "bmnht"}
        sizes |= dict.fromkeys(wide, length)
        if base.elements(sizes) <= most:
            break
    return sizes


def _keeps_batch(base: BaseSample) -> bool:
    axis = base.arguments[1].get("axis", -1 if base.op.elementwise else None)
    return "b" in base.operands[0].shape and isinstance(axis, int) and axis < 0


def _rows(base: BaseSample) -> Iterator[tuple[str, str | None, int]]:
    """The dtype, view and width of each call."""
    dtypes = _FLOATS + _OTHERS if set(base.dtypes) & set(_FLOATS) else base.dtypes[:4]
    thorough = base.primary or base.sample.is_crossed
    for kind, size in itertools.product(range(len(dtypes)), range(4)) if thorough else _FEW_ROWS:
        if kind < len(dtypes):
            yield dtypes[kind], _VIEWS[kind % 4 ^ size], _WIDTHS[size]
    for kind, dtype in enumerate(dtypes if thorough else dtypes[:1]):
        # No other view makes a difference to one row.
        yield dtype, "strided" if kind % 4 == 3 else None, _SINGLE_ROW


def pairs(base: BaseSample) -> Iterator[Call]:
    resizable = base.axes and base.sample.is_resizable
    for dtype, view, width in _rows(base):
        if resizable or (view and width != _SINGLE_ROW):
            size = "paired" if not resizable else "single-row" if width == _SINGLE_ROW else f"width-{width}"
            name, sizes = f"{view or 'contiguous'}-{size}", _sizes(base, width) if resizable else {}
            arguments = base.having(viewable(base, view), view=view)
            yield from base.values(name, [dtype], arguments, sizes=sizes)
            # Equal rows would tie where an op compares them.
            if not (view == "broadcast" and base.op.kinked and not _keeps_batch(base)):
                yield from base.gradients(name, [dtype], arguments, sizes=sizes)
    for derivative, dtype in () if base.primary else _DERIVATIVES:
        yield from base.gradients(f"paired-{derivative}", [dtype], derivative=derivative)
