"""Dtype names, their kinds and how they promote."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .errors import DTypeError

BOOL = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
WIDE_UNSIGNED = ("uint16", "uint32", "uint64")
UNSIGNED = ("uint8", *WIDE_UNSIGNED)
INTEGERS = UNSIGNED + SIGNED
HALVES = ("float16", "bfloat16")
SINGLE = ("float32",)
WIDE = ("float32", "float64")
FLOATS = HALVES + WIDE
COMPLEXES = ("complex64", "complex128")
INEXACTS = FLOATS + COMPLEXES
DTYPES = BOOL + INTEGERS + INEXACTS

NUMPY = {name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in DTYPES}
BITS = {name: 8 * dtype.itemsize for name, dtype in NUMPY.items()}
INTEGER_RANGE = {name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGERS}
CATEGORY = {name: rank for rank, names in enumerate((BOOL, INTEGERS, FLOATS, COMPLEXES)) for name in names}
REAL_OF = {name: name for name in DTYPES} | {"complex64": "float32", "complex128": "float64"}
COMPLEX_OF = {name: "complex128" if REAL_OF[name] == "float64" else "complex64" for name in DTYPES}


class Domain(NamedTuple):
    """The dtypes in which an op computes, and those that it first converts to `target`."""

    dtypes: tuple[str, ...]
    converts: tuple[str, ...] = ()
    target: str = "float32"


ANY = Domain(DTYPES)
NUMERIC = Domain(INTEGERS + INEXACTS)
ORDERED = Domain(BOOL + INTEGERS + FLOATS)
REAL = Domain(INTEGERS + FLOATS)
INTEGRAL = Domain(BOOL + INTEGERS)
INTEGER = Domain(INTEGERS)
INEXACT = Domain(INEXACTS, BOOL + INTEGERS)
FLOATING = Domain(FLOATS, BOOL + INTEGERS)
LOGICAL = Domain(BOOL, INTEGERS + INEXACTS, "bool")


def known(dtype: Any) -> str:
    """`dtype`, once it is seen to be a dtype's name."""
    if not isinstance(dtype, str) or dtype not in CATEGORY:
        raise DTypeError(f"unknown dtype {dtype!r}; a dtype is one of the strings {', '.join(DTYPES)}")
    return dtype


def scalar_dtype(value: Any) -> str | None:
    """The default dtype of a Python number, and None for anything else."""
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "int64"
    if isinstance(value, float):
        return "float32"
    return "complex64" if isinstance(value, complex) else None


def promote(a: str, b: str) -> str:
    """The narrowest dtype that serves two tensors of equal standing."""
    if a == b:
        return a
    low, high = (a, b) if (CATEGORY[a], BITS[a]) <= (CATEGORY[b], BITS[b]) else (b, a)
    if low == "float64":
        return "complex128"
    if low in HALVES and high in HALVES:
        return "float32"
    unsigned, signed = (a, b) if a in UNSIGNED else (b, a)
    if unsigned not in UNSIGNED or signed not in SIGNED:
        return high
    if unsigned == "uint64":
        raise DTypeError(f"no dtype holds both uint64 and {signed}; convert one with b.astype")
    return f"int{max(2 * BITS[unsigned], BITS[signed])}"


DIMENSIONED, ZERO_DIM, SCALAR = range(3)


def result_dtype(operands: Iterable[tuple[str, int]]) -> str:
    """Promote (dtype, standing) pairs as torch does: lower standing counts only with a higher category."""
    tiers: list[str | None] = [None, None, None]
    for dtype, standing in operands:
        held = tiers[standing]
        tiers[standing] = dtype if held is None else promote(held, dtype)
    result = None
    for higher in reversed(tiers):
        if higher is None:
            continue
        if result is None or CATEGORY[result] <= CATEGORY[higher]:
            result = higher
        elif higher in FLOATS:
            result = COMPLEX_OF[higher]
    if result is None:
        raise ValueError("needs at least one operand")
    return result
