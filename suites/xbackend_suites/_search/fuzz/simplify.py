"""Taking from a failed call all that its fault doesn't need: steps, options, layouts, a rare dtype."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks.scales import finite
from ..._model.call import Call
from ..._model.concrete import ConcreteCall
from ..._model.dtypes import INEXACT
from ..._model.fills import constant
from ..._model.inputs import Input, given
from ..shrink import shrink
from .calls import with_inputs
from .programs import renumbered, with_refs

_PLAIN_INPUT: dict[str, Any] = {"view": None, "dtype": None}


def smallest(call: Call, still_fails: Callable[[Call], bool], seconds: float) -> Call:
    deadline = time.monotonic() + seconds
    call = replace(call, origin=call.id)
    call = _simplest(call, still_fails, deadline)
    call = shrink(call, 0, still_fails, deadline - time.monotonic())
    return _simplest(call, still_fails, deadline)


def _simplest(call: Call, still_fails: Callable[[Call], bool], deadline: float) -> Call:
    while True:
        in_time = (candidate for candidate in _simpler(call) if time.monotonic() < deadline)
        if (simpler := next(filter(still_fails, in_time), None)) is None:
            return call
        call = simpler


def _simpler(call: Call) -> Iterator[Call]:
    yield from _with_fewer_steps(call)
    plain: list[dict[str, Any]] = [
        {"check": "correctness", "derivative": "vjp", "along": None, "prefixes": False},
        {"derivative": "vjp"},
        {"state": None},
        {"used": None},
        {"cotangent": replace(call.cotangent, view=None)},
    ]
    for fields in plain:
        if any(getattr(call, name) != value for name, value in fields.items()):
            yield replace(call, **fields)
    inputs = call.inputs
    for field, default in _PLAIN_INPUT.items():
        for at, source in enumerate(inputs):
            if getattr(source, field) and not (source.auxiliary and field == "dtype"):
                yield with_inputs(
                    call, [*inputs[:at], replace(source, **{field: default}), *inputs[at + 1 :]]
                )
    if call.dtype != "float32" and "float32" in call.spec.dtypes and _fits_float32(call):
        yield replace(call, dtype="float32")
    for name in sorted(call.kwargs.keys() - {"dtype"}):
        yield replace(call, kwargs={key: value for key, value in call.kwargs.items() if key != name})


def _with_fewer_steps(program: Call) -> Iterator[Call]:
    if len(program.steps) < 2:
        return
    sources: list[Input | Call | None] = [*program.inputs, *program.steps]
    first = len(program.args)
    with np.errstate(all="ignore"):
        steps = ConcreteCall.draw(program).steps
    for index in reversed(program.outputs):
        shorter = renumbered(program, [*sources[:index], None, *sources[index + 1 :]])
        yield shorter
        if program.check == "gradient":  # all that the step may have done is to be infinitely steep
            yield replace(shorter, derivative="vjp", cotangent=Input((), constant(np.inf)))
    for index, step in enumerate(program.steps, first):
        if index in program.outputs:
            continue
        # Its result as an input, or its operand in its place.
        result = steps[index - first].rounded_result
        dtype = None if result.dtype.name == program.dtype else result.dtype.name
        as_input = given(result, dtype, auxiliary=result.dtype.name not in INEXACT)
        if program.check != "invariance":
            yield renumbered(program, [*sources[:index], as_input, *sources[index + 1 :]])
        for ref in step.refs[:1] if not step.refs[0].auxiliary else ():
            places = {old: old for old in range(len(sources))} | {index: ref.index}
            later = [with_refs(one, places.__getitem__) for one in program.steps[index - first + 1 :]]
            yield renumbered(program, [*sources[:index], None, *later])


def _fits_float32(call: Call) -> bool:
    """Values that were drawn for a wider dtype might show another fault in it, or a false one."""
    with np.errstate(all="ignore"):
        sizes = [finite(abs(x * 1.0)).max(initial=0) for x in ConcreteCall.draw(call).wide]
    wide = call.dtype in ("float64", "complex128")
    return (
        bool(sizes)
        and "dtype" not in call.kwargs
        and not (wide and any(x and not 1e-4 < x < 1e4 for x in sizes))
    )
