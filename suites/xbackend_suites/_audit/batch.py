"""Whether a call's bits depend on the batch, which is its result's first axis."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import xbackend as xb

from .._checks.invariance import dependence
from .recorded import Recorded, tensors_of
from .verdict import Unjudged

# An undeclared op whose rows change by more than this many eps mixes them on purpose, as a sort does.
_ROUNDING = 1024
_MOST_CANDIDATES = 4


def _with_rows(call: xb.ObservedCall, chosen: Any, rows: slice) -> xb.ObservedCall:
    return call.with_inputs([x[rows] if at in chosen else x for at, x in enumerate(call.inputs)])


def _ways_to_cut(call: xb.ObservedCall, count: int) -> Iterator[tuple[int, ...]]:
    candidates = [at for at, x in enumerate(call.inputs) if tuple(x.shape[:1]) == (count,)][:_MOST_CANDIDATES]
    for size in range(len(candidates), 0, -1):
        yield from itertools.combinations(candidates, size)


def _batched_inputs(recorded: Recorded, count: int) -> tuple[int, ...] | None:
    """Those whose first row alone gives the op's first row: a square weight looks like a batch too."""
    call, pairs = recorded.observed, zip(recorded.shapes, recorded.links, strict=False)
    wanted = [(1, *shape[1:]) if link[:1] == (0,) else shape for shape, link in pairs]
    for chosen in _ways_to_cut(call, count):
        with contextlib.suppress(Exception):  # the shapes no longer fit together
            op = _with_rows(call, chosen, slice(1)).as_op()
            if [tuple(x.shape) for x in tensors_of(call.backend, op)] == wanted:
                return chosen
    return None


def batch_dependence(call: xb.ObservedCall, recorded: Recorded | None) -> tuple[str, float] | None:
    """How the bits change, with the largest change in eps. Raises `Unjudged` for a call with no batch."""
    b = call.backend
    whole = b.to_numpy(recorded.results[0] if recorded else call.run()[0])
    count = whole.shape[0] if whole.ndim else 0
    if recorded:
        chosen = _batched_inputs(recorded, count)
    else:
        batched = [
            at for at, x in enumerate(call.inputs) if len(x.shape) == whole.ndim and x.shape[0] == count
        ]
        chosen = None if call.obstacle else tuple(batched)
    if count < 2 or not chosen:
        raise Unjudged("it has no batch")
    half = max(count // 2, 1)
    for description, rows in (
        ("for the first row alone", slice(1)),
        ("for the last row alone", slice(count - 1, count)),
        (f"for the first {half} rows", slice(half)),
    ):
        smaller = _with_rows(call, chosen, rows)
        results = smaller.run()
        op = smaller.as_op() if recorded else None
        part = b.to_numpy(op.results(results)[0] if op else results[0])
        if part.shape != whole[rows].shape:
            raise Unjudged("it has no batch")
        differing, size = dependence(whole[rows], part)
        if differing and not (recorded or size <= _ROUNDING):
            raise Unjudged("it mixes the rows on purpose")
        if differing:
            changes = f"{differing} of {part.size} elements change, by up to {size:.2g} eps"
            return f"{description} of {count}, {changes}", size
    return None
