"""A fault's call as lines to print: what is called, on which values, and what is asked of it."""

import numpy as np

from ..._model.call import Call
from ..._model.call_text import call_text, program_lines
from ..._model.concrete import ConcreteCall
from ..._model.dtypes import Array, widen
from ..._model.fills import Fill, normal
from ..literals import list_source

_MOST_SHOWN = 16


def lines_of(call: Call) -> list[str]:
    with np.errstate(all="ignore"):
        values = [_values(x.array, x.source.values) for x in ConcreteCall.draw(call).operands]
    lines = program_lines(call) if call.steps else [call_text(call)]
    if any(values):
        lines.append("inputs: " + "; ".join(text or "…" for text in values))
    if call.check == "gradient":
        lines.append(_derivative(call))
    if call.state is not None:
        lines.append(f"threads: {call.state}" if isinstance(call.state, int) else f"called: {call.state}")
    return lines


def _values(array: Array, recipe: object) -> str | None:
    if array.size > _MOST_SHOWN:
        return _fill(recipe) if isinstance(recipe, Fill) else None
    return list_source(widen(array) if array.dtype.name == "bfloat16" else array).replace("np.", "")


def _derivative(call: Call) -> str:
    text = f"derivative: {call.derivative}"
    if call.used is not None:
        text += f" of results {list(call.used)}"
    if isinstance(seeds := call.cotangent.values, Fill) and seeds != normal:
        text += f", with the {'co' * call.derivative.startswith('v')}tangent {_fill(seeds)}"
    return text


def _fill(fill: Fill) -> str:
    args = [_fill(arg) if isinstance(arg, Fill) else str(arg) for arg in fill.args]
    return f"{fill.name}({', '.join(args)})" if args else fill.name
