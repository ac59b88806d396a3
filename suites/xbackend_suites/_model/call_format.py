"""A call as JSON and safetensors: how it reaches a worker, and how it is saved.

docs/running.md has the format. Numbers, text, booleans, null and lists stand for themselves. Any other
value is an object with one key, which says what it is.
"""

import json
import math
import reprlib
from collections.abc import Iterator
from dataclasses import MISSING, fields, replace
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from .call import Call
from .case import Case, custom_cases
from .dtypes import ALL, COMPLEX, Array, numpy_dtype, real_dtype
from .fills import Fill
from .inputs import Input, Ref
from .names import import_object
from .nests import leaves
from .op import Op
from .views import Strides
from .vocabulary import known

FORMAT = 1

_TEXT, _FLAG, _WHOLE, _LIST, _OBJECT = (str,), (bool,), (int,), (list,), (dict,)
_JSON_NAMES = {str: "text", bool: "true or false", int: "an integer", list: "a list", dict: "an object"}
_ANY = (object,)
# The JSON types of each class's fields. Those that have their default are left out of a file.
_FIELDS: dict[type, dict[str, tuple[type, ...]]] = {
    Call: {
        "op": _TEXT, "args": _LIST, "kwargs": _OBJECT, "name": _TEXT, "check": _TEXT, "dtype": _TEXT,
        "scale": _TEXT, "raises": _TEXT, "workload": _TEXT, "requires": _LIST, "sizes": _OBJECT,
        "convention": _TEXT, "signed_zeros": _FLAG, "state": _TEXT + _WHOLE, "derivative": _TEXT,
        "cotangent": _OBJECT, "used": _LIST, "at_kink": _FLAG, "coordinates": _WHOLE, "averaged": _FLAG,
        "along": _TEXT,
        "prefixes": _FLAG, "profile": _TEXT, "declared_as": _TEXT, "custom": _TEXT, "origin": _TEXT,
        "seed": _WHOLE, "steps": _LIST,
    },
    Input: {
        "shape": _TEXT + _LIST, "values": _ANY, "dtype": _TEXT, "view": _TEXT + _OBJECT, "frozen": _FLAG,
        "auxiliary": _FLAG, "structure": _TEXT + _OBJECT,
    },
    Fill: {"name": _TEXT, "args": _LIST},
    Ref: {"index": _WHOLE, "auxiliary": _FLAG},
    Strides: {"strides": _LIST, "offset": _WHOLE},
}  # fmt: skip
_DEFAULTS: dict[type, dict[str, Any]] = {
    kind: {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(kind)}
    for kind in _FIELDS
}
_TAGS: dict[type, str] = {Input: "input", Fill: "fill", Strides: "strides", Call: "step", Ref: "ref"}
_CLASSES = {tag: kind for kind, tag in _TAGS.items()}
_VALUE_TAGS = (*_CLASSES, "tuple", "dict", "float", "complex", "array", "scalar", "custom")
_DTYPE_NAMES = {numpy_dtype(name): name for name in ALL}


class PackedCall(NamedTuple):
    """`arrays` is the content of a safetensors file, and empty for a call that has only recipes."""

    json: bytes
    arrays: bytes = b""


def pack(call: Call, indent: int | None = None) -> PackedCall:
    """Raises TypeError for what isn't plain data, unless it is part of the user's `call.custom`."""
    if isinstance(call, Case) and not call.custom and (call.reference or call.call or call.declaration):
        raise TypeError(f"{call.id} holds functions, so it can travel only as module:attribute")
    writer = _Writer(call)
    document = {"type": "call", "format": FORMAT, **writer.record(Call, call)}
    arrays = safetensors.numpy.save(writer.arrays) if writer.arrays else b""
    return PackedCall(json.dumps(document, indent=indent, allow_nan=False).encode(), arrays)


def unpack(packed: PackedCall) -> Call:
    """Raises ValueError for what is no call. One with `custom` imports the module that it names."""
    try:
        document = json.loads(packed.json)
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    if not isinstance(document, dict) or document.pop("type", None) != "call":
        raise ValueError('expected an object whose "type" is "call"')
    if (version := document.pop("format", None)) != FORMAT:
        advice = ": upgrade xbackend to read it" if type(version) is int and version > FORMAT else ""
        raise ValueError(f'"format" is {version!r}, not {FORMAT}{advice}')
    try:
        arrays = safetensors.numpy.load(packed.arrays) if packed.arrays else {}
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"its safetensors file is damaged: {error}") from None

    source = None
    if "custom" in document:
        naming = {
            key: document[key]
            for key in document.keys() & {"op", "check", "dtype", "name", "custom", "origin"}
        }
        source = _custom_source(Call(**_Reader({}, None).record(Call, naming)))
    found = _Reader(arrays, source).record(Call, document)
    return replace(source, **_DEFAULTS[Call] | found) if isinstance(source, Case) else Call(**found)


def _custom_source(call: Call) -> Case | Op | None:
    """The user's object that has the call's functions."""
    if call.custom is None:
        return None
    if isinstance(found := import_object(call.custom), Op):
        return found
    cases, wanted = custom_cases(call.custom), call.origin or call.id
    known(f"case of {call.custom}", [wanted], cases)
    return cases[wanted]


def _parts(source: Case | Op | None) -> list[Any]:
    """Everything among a user's arguments, in a fixed order. A file gives the place of what isn't data."""

    def walk(nest: Any) -> Iterator[Any]:
        for leaf in leaves(nest):
            yield leaf
            if isinstance(leaf, Input | Fill):
                yield from walk(leaf.args if isinstance(leaf, Fill) else [leaf.values, leaf.structure])

    if isinstance(source, Op):
        return list(walk([(one.args, one.kwargs, one.settings) for one in source.samples.values()]))
    return list(walk((source.args, source.kwargs, source.cotangent))) if source else []


class _Writer:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.arrays: dict[str, Array] = {}

    def record(self, kind: type, instance: Any) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, default in _DEFAULTS[kind].items():
            value, types = getattr(instance, name), _FIELDS[kind][name]
            if value is default or (value is None and types is not _ANY):
                continue
            if list in types and not isinstance(value, str):
                if len(value) or default != ():
                    record[name] = [self.value(_plain_number(x) if name != "args" else x) for x in value]
            elif isinstance(default, dict):
                if value:
                    record[name] = {key: self.value(item) for key, item in value.items()}
            elif types in (_FLAG, _TEXT):  # a user's case may have a number for a name
                record[name] = types[0](value)
            else:
                record[name] = self.value(value if types is _ANY else _plain_number(value))
        return record

    def value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is complex:
            return {"complex": [self.value(value.real), self.value(value.imag)]}
        if kind in _TAGS:
            return {_TAGS[kind]: self.record(kind, value)}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.value(item) for item in value]}
        if isinstance(value, dict) and all(type(key) is str for key in value):
            return {"dict": {key: self.value(item) for key, item in value.items()}}
        if isinstance(value, dict):
            return {"dict": [[self.value(key), self.value(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray | np.generic) and value.dtype in _DTYPE_NAMES:
            return {"array" if isinstance(value, np.ndarray) else "scalar": self._array(np.asarray(value))}
        for place, part in enumerate(_parts(_custom_source(self._call))):
            if part is value:
                return {"custom": place}
        raise TypeError(f"{self._call.id} holds a {kind.__name__}, which is not plain data")

    def _array(self, array: Array) -> dict[str, str]:
        key, dtype = str(len(self.arrays)), _DTYPE_NAMES[array.dtype]
        stored_dtype, parts_axis = _storage(dtype)
        flat = np.ascontiguousarray(array).reshape(-1).view(stored_dtype)
        self.arrays[key] = flat.reshape(array.shape + parts_axis)
        return {"key": key, "dtype": dtype}


def _plain_number(value: Any) -> Any:
    """Lengths and counts may come from NumPy."""
    return value.item() if isinstance(value, np.generic) else value


def _storage(dtype: str) -> tuple[str, tuple[int, ...]]:
    """The dtype in the file, and any added axis: safetensors for NumPy lacks complex numbers and bfloat16."""
    return "uint16" if dtype == "bfloat16" else real_dtype(dtype), (2,) if dtype in COMPLEX else ()


class _Reader:
    def __init__(self, arrays: dict[str, Array], source: Case | Op | None) -> None:
        self._arrays, self._source = arrays, source

    def record(self, kind: type, record: dict[str, Any]) -> dict[str, Any]:
        """The keywords for `kind`."""
        known("field", record, _FIELDS[kind])
        found: dict[str, Any] = {}
        for name, default in _DEFAULTS[kind].items():
            if name not in record:
                if default is MISSING:
                    raise ValueError(f'"{name}" is missing')
                continue
            value, types = record[name], _FIELDS[kind][name]
            if types is not _ANY and type(value) not in types and not (value is default is None):
                expected = " or ".join(_JSON_NAMES[one] for one in types)
                raise ValueError(f'"{name}" must be {expected}, not {reprlib.repr(value)}')
            if isinstance(value, list) and list in types:
                found[name] = tuple(map(self.value, value))
            elif isinstance(default, dict):
                found[name] = {key: self.value(item) for key, item in value.items()}
            else:
                found[name] = self.value(value)
        return found

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        if len(value) != 1:
            raise ValueError(f"a value's object must have one key, its kind, not {reprlib.repr(value)}")
        ((tag, content),) = value.items()
        known("kind of value", [tag], _VALUE_TAGS)
        match tag, content:
            case _, dict() if tag in _CLASSES:
                return _CLASSES[tag](**self.record(_CLASSES[tag], content))
            case "tuple", list():
                return tuple(self.value(content))
            case "dict", dict():
                return {key: self.value(item) for key, item in content.items()}
            case "dict", list():
                return dict(self.value(content))
            case "float", "inf" | "-inf" | "nan":
                return float(content)
            case "complex", [real, imaginary]:
                return complex(self.value(real), self.value(imaginary))
            case "array" | "scalar", {"key": str(key), "dtype": str(dtype)}:
                array = self._array(key, dtype)
                return array if tag == "array" else array[()]
            case "custom", int() if 0 <= content < len(parts := _parts(self._source)):
                return parts[content]
        raise ValueError(f'{reprlib.repr(content)} is no valid "{tag}"')

    def _array(self, key: str, dtype: str) -> Array:
        known("dtype", [dtype], ALL)
        if key not in self._arrays:
            raise ValueError(f"the array {key!r} is not in its safetensors file, or that file is missing")
        stored, (stored_dtype, parts_axis) = self._arrays[key], _storage(dtype)
        shape = stored.shape[: stored.ndim - len(parts_axis)]
        if stored.dtype != stored_dtype or stored.shape != shape + parts_axis:
            raise ValueError(
                f"the array {key!r} is {stored.dtype}{list(stored.shape)}, which holds no {dtype}"
            )
        return stored.reshape(-1).view(numpy_dtype(dtype)).reshape(shape)
