"""Arguments: the declared samples, with every option off its default, and calls that must be refused."""

from collections.abc import Iterator

from .._model.call import Call
from .base import BaseSample

_ONE_OF_EACH_KIND = ("float32", "bfloat16", "int32", "complex64")
_ALSO_QUICK = ("float16", "float64", "uint32")


def as_declared(base: BaseSample, every_dtype: bool) -> Iterator[Call]:
    chosen = base.sample.dtypes
    if "raises" in base.sample.settings:
        yield from base.values("", chosen, quick=base.dtypes)
        return
    dtypes = chosen or (base.dtypes if every_dtype else (base.usual, *_ONE_OF_EACH_KIND))
    quick = (base.usual, *(_ONE_OF_EACH_KIND + _ALSO_QUICK if base.primary else dtypes[:1] if chosen else ()))
    yield from base.values("", dtypes, quick=quick)
    dtypes = chosen or (base.dtypes if every_dtype else ("float32", "complex64"))
    yield from base.gradients("", dtypes, quick=quick)
    if not every_dtype:
        yield from base.gradients("jvp", derivative="jvp")
        if not (base.sample.settings or base.sample.overrides) and base.operands:
            yield from base.values(
                "view-of-view", dtypes[:1] if chosen else None, base.having(base.inputs, view="view-of-view")
            )


def bad_arguments(base: BaseSample) -> Iterator[Call]:
    if not base.primary:
        return
    args, kwargs = base.arguments
    if isinstance(kwargs.get("axis"), int):
        yield from base.values("bad-axis", None, (args, {**kwargs, "axis": 7}), raises="ValueError")
    if base.op.elementwise and len(base.operands) > 1:
        mismatched = base.having(base.operands[-1:], shape="bm4")
        yield from base.values("bad-shapes", None, mismatched, raises="ValueError")
