"""Folders of saved calls: NAME.call.json, and NAME.call.safetensors beside it if the call holds arrays."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._model.call import Call
from .._model.call_format import PackedCall, pack, unpack
from .._model.concrete import ConcreteCall
from .._model.errors import UsageError
from .._model.inputs import DEFAULT_SIZES
from .._model.views import recipe
from .validity import require_valid_names

_SUFFIX = ".call.json"


def save_call(call: Call, folder: Path) -> Path:
    """The file is named for the call's id, so it replaces only an earlier call with that id."""
    readable = re.sub(r"[^\w=+-]+", "_", call.id)[:100]
    path = folder / f"{readable}_{hashlib.sha256(call.id.encode()).hexdigest()[:8]}{_SUFFIX}"
    # Shrinking may have written out the last shape that named an axis.
    axes = {*DEFAULT_SIZES, *[axis for source in call.inputs for axis in source.shape]}
    packed = pack(replace(call, sizes={axis: n for axis, n in call.sizes.items() if axis in axes}), indent=1)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if packed.arrays:
            _arrays_file(path).write_bytes(packed.arrays)
        else:
            _arrays_file(path).unlink(missing_ok=True)
        path.write_bytes(packed.json + b"\n")
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None
    return path


def load_calls(folder: Path) -> list[Call]:
    """In the order of their files' names. A file that is no valid call is a UsageError that names it."""
    return [_load(path) for path in _call_files(folder)]


def fingerprint(folder: Path) -> str:
    """Tells one set of calls from another without naming a path: result files get published."""
    state = hashlib.sha256()
    for path in _call_files(folder):
        for content in _read(path):
            state.update(content)
    return state.hexdigest()[:12]


def _arrays_file(path: Path) -> Path:
    return path.with_suffix(".safetensors")


def _call_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; --calls takes one that holds *{_SUFFIX} files")
    paths = sorted(path for path in folder.rglob(f"*{_SUFFIX}") if not path.name.startswith("."))
    if not paths:
        raise UsageError(f"{folder} has no saved calls (*{_SUFFIX})")
    return paths


def _read(path: Path) -> PackedCall:
    arrays = _arrays_file(path)
    try:
        return PackedCall(path.read_bytes(), arrays.read_bytes() if arrays.exists() else b"")
    except OSError as error:
        raise UsageError(f"can't read {error.filename}: {error.strerror}") from None


def _load(path: Path) -> Call:
    packed = _read(path)
    try:
        call = unpack(packed)
        require_valid_names(call)
    except (ValueError, TypeError, RecursionError, UsageError) as error:
        raise UsageError(f"{path} is not a usable call: {error}") from None
    # In a worker, this failure would count against the backend.
    try:
        with np.errstate(all="ignore"):
            concrete = ConcreteCall.draw(call)
            for operand in concrete.operands:
                recipe(operand.array, operand.source.view)
            if call.steps:
                concrete.reference()
    except Exception as error:
        raise UsageError(f"{path} is not a usable call: its inputs can't be made: {error}") from None
    return call
