"""Views made inside the framework, as inputs and as cotangents."""

from collections.abc import Iterator

from .._model.call import Call
from .._model.inputs import Input
from .._model.views import VIEWS, known_views
from .base import BaseSample
from .shapes import off_tile

_COMPLEX_ONLY = known_views("conjugated", "adjoint")
_QUICK = known_views("transposed", "view-of-view", "conjugated")


def _dtypes(base: BaseSample, view: str) -> tuple[str, ...]:
    return ("complex64",) if view in _COMPLEX_ONLY else (base.usual,)


def viewable(base: BaseSample, view: str | None) -> list[Input]:
    """Repeating the first row would make a single matrix singular."""
    return [
        source for source in base.inputs if view != "broadcast" or not base.op.nonempty or "b" in source.shape
    ]


def views(base: BaseSample) -> Iterator[Call]:
    for view in VIEWS if base.primary else known_views("rotated", "strided", "reversed", "broadcast"):
        dtypes = _dtypes(base, view)
        quick = dtypes if view in _QUICK else ()
        arguments = base.having(viewable(base, view), view=view)
        yield from base.values(view, dtypes, arguments, quick)
        if not base.primary:
            continue
        if view in known_views("transposed", "view-of-view", "conjugated") or (
            view == "broadcast" and not base.op.kinked
        ):
            yield from base.gradients(view, dtypes, arguments)
        if view in known_views("transposed", "view-of-view", "reversed", "broadcast", "conjugated"):
            quick = () if view == "transposed" else quick
            yield from base.gradients(
                f"cotangent-{view}", dtypes, None, quick, cotangent=Input((), view=view)
            )
        if len(base.inputs) > 1 and view in known_views("rotated", "strided", "broadcast", "adjoint"):
            # Kernels often choose their path by one operand's layout and apply it to all.
            for place, source in (("first", base.inputs[0]), ("last", base.inputs[-1])):
                yield from base.values(f"{place}-{view}", dtypes, base.having([source], view=view))
    if base.primary and base.axes:
        last = base.axes[-1]
        wide = base.having(base.inputs, view="inner")
        yield from base.values("inner-wide", (base.usual, "bfloat16"), wide, sizes={last: 35})
        for view in () if base.op.elementwise else known_views("rotated", "reversed", "broadcast"):
            large = base.having(viewable(base, view), view=view)
            yield from base.values(f"{view}-off-tile", None, large, sizes=off_tile(base))
        thin = base.having(base.inputs, view="transposed")
        yield from base.values(f"transposed-{last}=1", None, thin, sizes={last: 1})
