"""A fault's call as lines to print: its tensors, and then what is done with them."""

import numpy as np

from ..._model.call import Call
from ..._model.concrete import ConcreteCall
from ..._model.dtypes import widen
from ..._model.fills import Fill, normal
from ..._model.inputs import Input, Operand, Ref
from ..._model.nests import map_nest
from ..literals import list_source

_MOST_SHOWN = 16


class _Name(str):
    __repr__ = str.__str__


def lines_of(call: Call) -> list[str]:
    with np.errstate(all="ignore"):
        concrete = ConcreteCall.draw(call)
    count = len(concrete.operands)
    names = [_Name(f"x{at}" if at < count else f"y{at - count}") for at in range(count + len(call.steps))]
    lines = [f"{name} = {_tensor(operand)}" for name, operand in zip(names, concrete.operands, strict=False)]
    if call.steps:
        lines += [
            f"{name} = {_call(step, names)}" for name, step in zip(names[count:], call.steps, strict=True)
        ]
        subject = ", ".join(names[index] for index in call.outputs)
    else:
        subject = _call(call, names)
    if call.check == "gradient":
        subject = f"{call.derivative} of {subject}" + f", results {call.used}" * (call.used is not None)
        if (seeds := call.cotangent.values) != normal and isinstance(seeds, Fill):
            subject += f", with {_fill(seeds)} as the {'co' * call.derivative.startswith('v')}tangent"
    elif call.check == "invariance":
        subject = f"{subject}, in other batches"
    if isinstance(call.state, int):
        subject += f", with threads={call.state}"
    elif call.state:
        subject += f", {call.state}"
    return [*lines, subject]


def _fill(fill: Fill) -> str:
    args = [_fill(arg) if isinstance(arg, Fill) else str(arg) for arg in fill.args]
    return f"{fill.name}({', '.join(args)})" if args else fill.name


def _tensor(operand: Operand) -> str:
    array, source = operand.array, operand.source
    text = f"{operand.dtype}[{','.join(map(str, array.shape))}]"
    if 0 < array.size <= _MOST_SHOWN:
        text += " " + list_source(widen(array) if operand.dtype == "bfloat16" else array).replace("np.", "")
    return text + f", {source.view}" * (source.view is not None) + ", frozen" * source.frozen


def _call(call: Call, names: list[_Name]) -> str:
    inputs = iter(names)
    args, kwargs = map_nest(
        lambda x: names[x.index] if isinstance(x, Ref) else next(inputs) if isinstance(x, Input) else x,
        call.arguments,
    )
    return f"{call.op}({', '.join([*map(repr, args), *[f'{key}={x!r}' for key, x in kwargs.items()]])})"
