"""What the suite knows of dtypes, worked out apart from the library."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from .vocabulary import known

Array = np.ndarray[Any, Any]

BOOL = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
WIDE_UNSIGNED = ("uint16", "uint32", "uint64")
UNSIGNED = ("uint8", *WIDE_UNSIGNED)
INTEGERS = SIGNED + UNSIGNED
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEX
REALS = INTEGERS + FLOATS
NUMBERS = INTEGERS + INEXACT
ALL = BOOL + NUMBERS

_PARTS = {"complex64": "float32", "complex128": "float64"}
_KINDS = {name: kind for kind, names in enumerate((BOOL, INTEGERS, FLOATS, COMPLEX)) for name in names}
_DEFAULTS = ("bool", "int64", "float32", "complex64")


def known_dtypes(*names: str) -> tuple[str, ...]:
    """For a table of dtypes, in which a misspelt one would only drop cases."""
    return known("dtype", names, ALL)


@cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def real_dtype(dtype: str) -> str:
    return _PARTS.get(dtype, dtype)


@cache
def limits(dtype: str) -> Any:
    """The `finfo` or `iinfo` of a dtype; of its parts for a complex one."""
    if dtype in INTEGERS:
        return np.iinfo(dtype)
    return ml_dtypes.finfo(numpy_dtype(real_dtype(dtype)))


def eps(dtype: str) -> float:
    return float(limits(dtype).eps) if dtype in INEXACT else 0.0


def accumulator_eps(dtype: str) -> float:
    """16-bit floats accumulate in float32."""
    return eps("float32" if dtype in HALVES else dtype)


def round_to(values: Any, dtype: str) -> Array:
    """`values` as stored in `dtype`: integers wrap, floats round to nearest."""
    array = np.asarray(values)
    if array.dtype.kind == "c" and dtype not in COMPLEX and dtype != "bool":
        array = array.real
    with np.errstate(all="ignore"):
        if dtype == "bfloat16" and array.dtype.name != dtype:
            # Older releases of ml_dtypes round twice like this, and every machine must get the same inputs.
            array = array.astype(np.float32)
        return array.astype(numpy_dtype(dtype), order="C")


def widen(array: Array) -> Array:
    """The same numbers in the widest dtype of their kind, in which references compute."""
    kind = array.dtype.kind
    if kind == "b" or array.dtype == np.uint64:
        return array
    return array.astype(np.int64 if kind in "iu" else np.complex128 if kind == "c" else np.float64)


def promote_pair(a: str, b: str) -> str:
    low, high = sorted((a, b), key=_KINDS.__getitem__)
    if a == b:
        return a
    if high in COMPLEX:
        return "complex128" if "float64" in (real_dtype(a), real_dtype(b)) else "complex64"
    if _KINDS[low] != _KINDS[high]:
        return high
    if {a, b} == set(HALVES):
        return "float32"
    if high in INTEGERS:
        if not np.issubdtype(joined := np.promote_types(a, b), np.integer):
            raise ValueError(f"no dtype holds both {a} and {b}")
        return joined.name
    return max(a, b, key=lambda name: numpy_dtype(name).itemsize)


def promote(tensors: Iterable[str], zero_dim: Iterable[str] = (), scalars: Iterable[object] = ()) -> str:
    """torch's rule: 0-d tensors, and after them Python scalars, count only where their kind is higher."""
    weak = [_DEFAULTS[(bool, int, float, complex).index(type(scalar))] for scalar in scalars]
    result = None
    for group in (list(tensors), list(zero_dim), weak):
        if not group:
            continue
        joined = group[0]
        for dtype in group[1:]:
            joined = promote_pair(joined, dtype)
        if result is None:
            result = joined
        elif _KINDS[joined] > _KINDS[result]:
            result = promote_pair(result, "complex64") if result in FLOATS else joined
    return result or "float32"
