"""State: what a result must not depend on. Earlier calls, threads, and the rest of the batch."""

from collections.abc import Iterator

from .._model.call import Call
from .base import BaseSample

# Enough work that frameworks split it between threads.
_PARALLEL_ELEMENTS = 40_000
# Long enough for blocked kernels, and no multiple of a vector's width.
_INVARIANCE_LENGTHS = (67, 37, 5, 3, 2)


def call_state(base: BaseSample) -> Iterator[Call]:
    if not base.primary:
        return
    yield from base.values("repeated", None, None, (base.usual,), state="repeated")
    yield from base.values("other-thread", state="other-thread")
    if base.op.elementwise or not base.axes:
        return
    yield from base.gradients("repeated", state="repeated")
    sizes = dict.fromkeys(base.axes[1:], 9) | {base.axes[0]: 1}
    sizes[base.axes[0]] = min(_PARALLEL_ELEMENTS // base.elements(sizes) + 1, max(base.op.longest, 129))
    for threads in (1, 2):
        yield from base.values(f"threads={threads}", state=threads, sizes=sizes)
    yield from base.gradients("threads=2", state=2, sizes=sizes)


def invariance(base: BaseSample) -> Iterator[Call]:
    op = base.op
    if op.scale == "exact":
        return
    for axis in op.independent:
        if axis not in base.axes or not (base.primary or (axis == "b" and base.name == "inner-axis")):
            continue
        others = [other for other in reversed(base.axes) if other != axis]
        lengths = (3, 7) if op.elementwise else (9, 7, 3) if op.longest < 1025 else _INVARIANCE_LENGTHS
        sizes = dict(zip(others, lengths, strict=False)) | {axis: 19}
        dtypes = ("float32", "float16", "bfloat16")
        name = "batch" if axis == "b" else "rows"
        yield from base.values(name, dtypes, None, ("float32",), check="invariance", along=axis, sizes=sizes)
