"""A kernel's parameters, as its metadata gives them, and their values as bytes."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

_NUMBERS = {"float": np.float32, "half": np.float16, "bfloat": ml_dtypes.bfloat16, "bool": np.bool_}
_NUMBERS |= {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}


class Parameter(NamedTuple):
    name: str
    # "buffer", or a built-in such as "thread_position_in_grid".
    kind: str
    # The name of a number's type, or for a struct each field's offset and layout, by name.
    layout: str | dict
    size: int
    # Whether a function constant decides if the kernel takes it.
    optional: bool


def parameters(ir):
    nodes = dict(re.findall(r"^!(\d+) = (?:distinct )?!\{(.*)\}$", ir, re.M))
    kernel = nodes[re.search(r"^!air\.kernel = !\{!(\d+)", ir, re.M)[1]]
    found = []
    for number in re.findall(r"\d+", nodes[re.findall(r", !(\d+)", kernel)[1]]):
        node = nodes[number]
        struct = re.search(r'struct_type_info", !(\d+)', node)
        size = re.search(r'arg_type_size", i32 (\d+)', node)
        found.append(
            Parameter(
                name=re.search(r'arg_name", !"([^"]*)', node)[1],
                kind=re.search(r'"air\.(?!function_constant)(?:indirect_)?(\w+)', node)[1],
                layout=_fields(nodes, struct[1]) if struct else re.search(r'type_name", !"([^"]*)', node)[1],
                size=int(size[1]) if size else 0,
                optional="air.function_constant" in node,
            )
        )
    return found


def _fields(nodes, number):
    pattern = r'(?:struct_type_info", !(\d+), )?i32 (\d+), i32 \d+, i32 \d+, !"([^"]*)", !"([^"]*)"'
    fields = {
        name: (int(offset), _fields(nodes, inner) if inner else kind)
        for inner, offset, kind, name in re.findall(pattern, nodes[number])
    }
    # A metal::array is given as a plain list.
    return fields["__elems"][1] if list(fields) == ["__elems"] else fields


def packed(layout, value):
    """A number, a list of them, or a dict for a struct, which must have a value for every field."""
    if isinstance(layout, str):
        return np.array(value, _NUMBERS[layout.rstrip("234")]).tobytes()
    data = b""
    for name, (offset, inner) in layout.items():
        data = data.ljust(offset, b"\0") + packed(inner, value[name])
    return data
