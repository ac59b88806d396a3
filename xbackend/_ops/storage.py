"""Saving and loading nests.

A file is safetensors. Its metadata key "xbackend" holds JSON: {"format": 1, "nest": NODE}, where a NODE is
null, a bool, a number, a string, or an object with one of the keys "dict" (pairs), "list", "tuple", "complex"
(two parts), "tensor" or "complex tensor" (the name of a tensor, whose last axis then holds the two parts).
"""

from __future__ import annotations

import functools
import hashlib
import json
import math
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import safetensors

from .._core import dtypes as _dtypes
from .._core.declare import (
    utility,
)
from .._core.errors import DTypeError, Unsupported
from .._core.nests import Nest, fields_of, opened
from .._core.op import Tensor
from . import shards

if TYPE_CHECKING:
    from .._backend import Backend

_FORMAT = 1
# safetensors' names for our dtypes.
_STORED = {
    "bool": "BOOL",
    **{f"{kind}{bits}": f"{kind[0].upper()}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "complex64": "C64",
}


def _encode(b: Backend, node: Nest, name: str, tensors: dict[str, Tensor]) -> Any:
    def child(key: Any, value: Nest) -> Any:
        return _encode(b, value, f"{name}.{key}" if name else str(key), tensors)

    node = fields_of(node) or opened(node)
    if isinstance(node, dict):
        for key in node:
            if not isinstance(key, (str, int)):
                raise TypeError(f"save: the key {key!r} is neither a string nor an integer")
        return {"dict": [[key, child(key, value)] for key, value in node.items()]}
    if isinstance(node, (list, tuple)):
        return {"list" if isinstance(node, list) else "tuple": [child(*item) for item in enumerate(node)]}
    node = node.item() if isinstance(node, np.generic) else node
    if isinstance(node, complex):
        return {"complex": [node.real, node.imag]}
    if node is None or isinstance(node, (int, float, str)):
        return node
    b._require_tensor(node, f"save: {name or 'the leaf'}")
    if (dtype := b.dtype(node)) not in _dtypes.DTYPES:
        raise DTypeError(f"save: {name or 'the leaf'} is {dtype}, which no backend has; convert it first")
    while name in tensors or name in ("", "__metadata__"):
        name += "_"
    tensors[name] = node
    return {"complex tensor" if dtype in _dtypes.COMPLEXES else "tensor": name}


def _write(b: Backend, layout: str, tensors: dict[str, Tensor], file: BinaryIO) -> None:
    """A tensor at a time: the library's writers need them all on the host at once."""
    parts = {name: _dtypes.NUMPY[_dtypes.REAL_OF[b.dtype(x)]] for name, x in tensors.items()}
    # The widest come first, so that each starts at a multiple of its width.
    names = sorted(tensors, key=lambda name: -parts[name].itemsize)
    header: dict[str, Any] = {"__metadata__": {"xbackend": layout}}
    end = 0
    for name in names:
        shape = b.shape(tensors[name]) + (2,) * (b.dtype(tensors[name]) in _dtypes.COMPLEXES)
        start, end = end, end + math.prod(shape) * parts[name].itemsize
        header[name] = {"dtype": _STORED[parts[name].name], "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header, ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        file.write(b.to_numpy(tensors[name]).reshape(-1).view(np.uint8).data)


def _tensor(b: Backend, array: np.ndarray) -> Tensor:
    b._require_dtype(array.dtype.name)
    tensor = b.from_host(array)
    b.synchronize(tensor)
    return tensor


def _decode(b: Backend, node: Any, read: Callable[[str], np.ndarray]) -> Nest:
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "dict":
        return {key: _decode(b, value, read) for key, value in content}
    if kind == "complex":
        return complex(*content)
    if kind == "tensor":
        return _tensor(b, read(content))
    if kind == "complex tensor":
        parts = read(content)
        return _tensor(b, parts.view(_dtypes.COMPLEX_OF[parts.dtype.name]).squeeze(-1))
    return {"list": list, "tuple": tuple}[kind](_decode(b, value, read) for value in content)


def _is_packed(name: str, names: Collection[str]) -> bool:
    """Whether it has a quantized weight's scales and biases beside it, by name or as the rest of a tuple."""
    stem = name[: name.rfind(".") + 1]
    return any(
        stem + scales in names and stem + biases in names for scales, biases in (("scales", "biases"), "12")
    )


def _plain_tensor(b: Backend, file: Any, names: Collection[str], name: str) -> np.ndarray:
    stored = file.get_slice(name).get_dtype()
    if stored not in _STORED.values():
        raise Unsupported(
            f"load: the file holds {name!r} as {stored}, which no backend has; convert it first"
        )
    array = file.get_tensor(name)
    is_signed = stored == "U32" and "uint32" not in b.dtypes and _is_packed(name, names)
    return array.view(np.int32) if is_signed else array


@contextmanager
def _blaming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        safetensors.SafetensorError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ValueError(f"load: {path} is cut short, damaged or not a safetensors file ({error})") from error


def _read(b: Backend, path: Path, keys: list[Any] | None, elsewhere: Iterable[str] = ()) -> Nest:
    with _blaming_the_file(path):
        # A mapped file would stay in memory beside its tensors.
        opened = safetensors.safe_open(os.fspath(path), framework="np", backend="pread")
    with opened as file:
        with _blaming_the_file(path):
            layout = (file.metadata() or {}).get("xbackend")
            saved = _as_if_saved(file.keys()) if layout is None else json.loads(layout)
            is_newer = saved["format"] > _FORMAT
            nest = None if is_newer else saved["nest"]
            entries = dict(nest["dict"]) if isinstance(nest, dict) and "dict" in nest else None
        if is_newer:
            raise ValueError(f"load: {path} has format {saved['format']}, which needs a newer xbackend")
        if keys is not None:
            if entries is None:
                raise ValueError(f"load: {path} holds no dict to take keys from")
            nest = {"dict": [(key, entries[key]) for key in shards.chosen(keys, entries, path)]}
        with _blaming_the_file(path):
            return _decode(b, nest, functools.partial(_plain_tensor, b, file, {*file.keys(), *elsewhere}))


def _as_if_saved(names: Iterable[str]) -> dict[str, Any]:
    """The layout of another program's file."""
    return {"format": _FORMAT, "nest": {"dict": [(name, {"tensor": name}) for name in names]}}


def _replace(target: Path, write: Callable[[BinaryIO], None]) -> None:
    """Write `target` whole or not at all, keeping its permissions. Clears up after a killed save of it."""
    prefix = f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    earlier = list(target.parent.glob(f"{prefix}.*.partial"))
    partial = target.with_name(f"{prefix}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except FileNotFoundError:
        # A save that ran beside this one has cleared it up, and so counts as the later one.
        if not target.exists():
            raise
    else:
        for leftover in earlier:
            leftover.unlink(missing_ok=True)
    finally:
        partial.unlink(missing_ok=True)


class Storage:
    @utility(example=None)
    def save(self: Backend, path: str | os.PathLike[str], nest: Nest) -> None:
        """Write `nest` as a safetensors file that any backend loads. A failure leaves an older file whole."""
        target, tensors = Path(path).resolve(), dict[str, Tensor]()
        layout = json.dumps({"format": _FORMAT, "nest": _encode(self, nest, "", tensors)})
        if not target.parent.is_dir():
            raise FileNotFoundError(f"save: the folder of {path} doesn't exist")
        _replace(target, functools.partial(_write, self, layout, tensors))

    @utility(example=None)
    def load(self: Backend, path: str | os.PathLike[str], *, keys: Iterable[str | int] | None = None) -> Nest:
        """The nest that `save` wrote, named tuples as tuples and dataclasses as dicts.

        Any other safetensors file gives a dict. A quantized weight's words are int32 where there is no
        uint32. `path` may be a sharded checkpoint's folder or index. With `keys`, only those of the dict are
        read.
        """
        if isinstance(keys, str):
            raise TypeError(f"load: keys must be a list of names, such as [{keys!r}]")
        entry, wanted = shards.entry_of(Path(path)), None if keys is None else list(keys)
        if not entry.is_file():
            raise FileNotFoundError(f"load: there is no file {path}")
        if not entry.name.endswith(".index.json"):
            return _read(self, entry, wanted)
        homes = shards.homes_of(entry)
        parts = [
            _read(self, file, names, homes) for file, names in shards.shards_of(entry, homes, wanted).items()
        ]
        return {name: tensor for part in parts for name, tensor in part.items()}
