"""A call as one line of text, such as `cross_entropy(float32[2,3], int64[2], ignore_index=-1)`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .call import Call
from .inputs import Input, Ref

_LONGEST = 300
_MOST_ITEMS = 8


def call_text(call: Call) -> str:
    """A tensor is its dtype and shape, then its layout if it is a view, and whether it is `frozen`."""
    text = f"{call.op}({'; '.join(program_lines(call))})" if call.steps else _applied(call)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 2] + "…)"


def program_lines(program: Call) -> list[str]:
    """Each of its tensors, such as `x0 = float32[3]` and `x1 = relu(x0)`."""
    made = [*[_text(source, program) for source in program.inputs], *map(_applied, program.steps)]
    return [f"x{index} = {text}" for index, text in enumerate(made)]


def _applied(call: Call) -> str:
    args, kwargs = call.arguments
    parts = [_text(arg, call) for arg in args] + [f"{key}={_text(arg, call)}" for key, arg in kwargs.items()]
    return f"{call.op}({', '.join(parts)})"


def _text(value: Any, call: Call) -> str:
    if isinstance(value, Input):
        shape = ",".join(map(str, _lengths(value, call)))
        layout = value.view if isinstance(value.view, str | None) else "strided"
        frozen = "frozen" if value.frozen and call.check == "gradient" else None
        return " ".join(filter(None, [f"{value.dtype or call.dtype}[{shape}]", layout, frozen]))
    if isinstance(value, Ref):
        return f"x{value.index}"
    if isinstance(value, dict):
        return "{" + _items([f"{key!r}: {_text(item, call)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        items = _items([_text(item, call) for item in value])
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, np.generic):
        return repr(value.item())
    if value is None or value is ... or isinstance(value, int | float | complex | str | slice | range):
        return repr(value)
    # Any other repr may hold an address or a path.
    return str(getattr(value, "__name__", type(value).__name__))


def _lengths(source: Input, call: Call) -> Iterable[Any]:
    try:
        return source.lengths(call.all_sizes)
    except (KeyError, TypeError, ValueError):  # a user's mistake, which the case's own result will name
        return [source.shape]


def _items(items: list[str]) -> str:
    return ", ".join(items if len(items) <= _MOST_ITEMS else [*items[: _MOST_ITEMS - 1], "…"])
