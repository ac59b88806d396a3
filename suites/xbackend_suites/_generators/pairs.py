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

# A model's widths and head sizes, a single row, and hundreds of terms that fill no vector.
_WIDTHS = (64, 128, 256, 250)
_SINGLE_ROW = 256
_VIEWS = (None, *known_views("transposed", "strided", "broadcast"))
_FLOATS = known_dtypes("float32", "bfloat16", "float16", "float64")
_OTHERS = known_dtypes("complex64", "int32")
# With the view at `dtype ^ width`, any two of the three meet once in the 16 rows of the floats.
# These four rows have each of them once.
_FEW_ROWS = ((0, 0), (1, 2), (2, 3), (3, 1))
_MOST_ELEMENTS = 70_000


def options_of(sample: Sample) -> tuple[object, ...] | None:
    """What sets a sample's arguments apart, but for their values. None for a sample with a case to make."""
    if sample.overrides or sample.settings.keys() & {"raises", "at_kink", "convention"}:
        return None
    given = [at for at, arg in enumerate(sample.args) if arg is not None]
    kinds = {
        name: arg.dtype if isinstance(arg, Input) else arg if type(arg) in (str, bool) else 0
        for name, arg in sample.kwargs.items()
    }
    return *given, *sorted(kinds.items())


def _sizes(base: BaseSample, width: int) -> dict[str, int]:
    """The axes that ops sum or normalize over get the width, and the others stay short."""
    wide = [axis for axis in base.axes if axis in "nkds"] or base.axes[-1:]
    length = width if width <= base.op.longest else width // 4
    most = base.most_distinct if base.op.kinked else _MOST_ELEMENTS
    shorts = ((1, 1),) if width == _SINGLE_ROW else ((2, 3), (2, 2), (2, 1), (1, 1))
    for long_axes, (batch, rows) in itertools.product((wide, wide[:1]), shorts):
        sizes = {axis: batch if axis == "b" else rows for axis in base.axes if axis in "bmht"}
        sizes |= dict.fromkeys(long_axes, length)
        if base.elements(sizes) <= most:
            break
    return sizes


def pairs(base: BaseSample) -> Iterator[Call]:
    dtypes = _FLOATS + _OTHERS if set(base.dtypes) & set(_FLOATS) else base.dtypes[:4]
    resizable = base.axes and base.sample.is_resizable
    thorough = base.primary or base.sample.is_crossed
    for kind, size in (
        itertools.product(range(len(dtypes)), range(4)) if thorough else _FEW_ROWS[: len(dtypes)]
    ):
        view, width = _VIEWS[kind % 4 ^ size], _WIDTHS[size]
        if view == "broadcast" and base.op.kinked:
            view = "reversed"  # equal rows would tie
        if not (view or resizable):
            continue
        size_name = "single-row" if width == _SINGLE_ROW else f"width-{width}"
        name = f"{view or 'contiguous'}-{size_name if resizable else 'paired'}"
        arguments, sizes = (
            base.having(viewable(base, view), view=view),
            _sizes(base, width) if resizable else {},
        )
        yield from base.values(name, [dtypes[kind]], arguments, sizes=sizes)
        yield from base.gradients(name, [dtypes[kind]], arguments, sizes=sizes)
    if not base.primary:
        for derivative, dtype in (
            ("vjp-of-vjp", "float32"),
            ("jvp-of-jvp", "complex64"),
            ("jvp", "bfloat16"),
        ):
            yield from base.gradients(f"paired-{derivative}", [dtype], derivative=derivative)
