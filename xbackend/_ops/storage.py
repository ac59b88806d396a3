"""Saving and loading nests.

A file is safetensors. Its metadata key "xbackend" holds JSON: {"format": 1, "nest": NODE}, where a NODE is
null, a bool, a number, a string, or an object with one of the keys "dict" (pairs), "list", "tuple", "complex"
(two parts), "tensor" or "complex tensor" (the name of a tensor, whose last axis then holds the two parts).
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from .._core import dtypes as _dtypes
from .._core.declare import (
    utility,
)
from .._core.errors import Unsupported
from .._core.nests import Nest
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

_FORMAT = 1
_STORED_DTYPES = (
    "BOOL",
    "U8",
    "U16",
    "U32",
    "U64",
    "I8",
    "I16",
    "I32",
    "I64",
    "F16",
    "BF16",
    "F32",
    "F64",
    "C64",
)


def _encode(b: Backend, node: Nest, name: str, arrays: dict[str, np.ndarray]) -> Any:
    def child(key: Any, value: Nest) -> Any:
        return _encode(b, value, f"{name}.{key}" if name else str(key), arrays)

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
    array = b.to_numpy(node)
    while name in arrays or name in ("", "__metadata__"):
        name += "_"
    in_parts = array.dtype.kind == "c"
    arrays[name] = np.array(np.stack([array.real, array.imag], axis=-1) if in_parts else array, order="C")
    return {"complex tensor" if in_parts else "tensor": name}


def _tensor(b: Backend, array: np.ndarray) -> Tensor:
    # Under `+raw`, only a named dtype is sure to be kept.
    return b.asarray(array, array.dtype.name if array.dtype.name in _dtypes.DTYPES else None)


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


def _plain_tensor(file: Any, name: str) -> np.ndarray:
    stored = file.get_slice(name).get_dtype()
    if stored not in _STORED_DTYPES:
        raise Unsupported(
            f"load: the file holds {name!r} as {stored}, which no backend has; convert it first"
        )
    return file.get_tensor(name)


def _replace(target: Path, content: bytes) -> None:
    """Write `target` whole or not at all, keeping its permissions. Clears up after a killed save of it."""
    prefix = f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    earlier = list(target.parent.glob(f"{prefix}.*.partial"))
    partial = target.with_name(f"{prefix}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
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
        target, arrays = Path(path).resolve(), dict[str, np.ndarray]()
        layout = json.dumps({"format": _FORMAT, "nest": _encode(self, nest, "", arrays)})
        if not target.parent.is_dir():
            raise FileNotFoundError(f"save: the folder of {path} doesn't exist")
        _replace(target, safetensors.numpy.save(arrays, metadata={"xbackend": layout}))

    @utility(example=None)
    def load(self: Backend, path: str | os.PathLike[str]) -> Nest:
        """The nest that `save` wrote, named tuples as tuples. Any other safetensors file gives a dict."""
        if not Path(path).is_file():
            raise FileNotFoundError(f"load: there is no file {path}")
        try:
            with safetensors.safe_open(os.fspath(path), framework="np") as file:
                layout = (file.metadata() or {}).get("xbackend")
                if layout is None:
                    return {name: _tensor(self, _plain_tensor(file, name)) for name in file.keys()}  # noqa: SIM118
                saved = json.loads(layout)
                if saved["format"] <= _FORMAT:
                    return _decode(self, saved["nest"], file.get_tensor)
        except (
            safetensors.SafetensorError,
            KeyError,
            TypeError,
            ValueError,
            AttributeError,
            RecursionError,
        ) as error:
            raise ValueError(
                f"load: {path} is cut short, damaged or not a safetensors file ({error})"
            ) from error
        raise ValueError(f"load: {path} has format {saved['format']}, which needs a newer xbackend")
