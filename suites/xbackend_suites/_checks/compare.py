"""Comparing what a backend gave with what is expected."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import xbackend as xb

from .._model.digest import DIGITS
from .._model.dtypes import INEXACT, Array, eps, limits, widen
from .._model.vocabulary import Status

_DIGEST_PARTS = 3


class Outcome(NamedTuple):
    status: Status
    error: float | None = None
    bound: float | None = None
    message: str = ""
    output: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Expected:
    """One result. An element is right within bound × `unit` of `value`; an infinite unit leaves it open."""

    label: str
    value: Array
    unit: Array | float
    dtype: str
    signed_zeros: bool = False


class Comparison(NamedTuple):
    expected: Expected
    got: Array
    # Signed, in units; infinite where NaN, inf or an exact value is not matched.
    distance: Array


def fetch(backend: xb.Backend, tensors: Sequence[Any]) -> list[Array]:
    return [np.asarray(backend.to_numpy(tensor)) for tensor in tensors]


def _real_distance(got: Array, value: Array, unit: Any, dtype: str) -> Array:
    gap = got - value
    if dtype in INEXACT and not np.isfinite(gap).all():
        # Infinity stands for every number beyond the dtype's largest.
        largest = float(limits(dtype).max)
        beyond = np.sign(got) * np.maximum(largest - np.sign(got) * value, 0)
        gap = np.where(np.isinf(got) & np.isfinite(value), beyond, gap)
    same = (got == value) | (gap == 0) | (np.isnan(got) & np.isnan(value))
    distance = np.where(same, 0.0, gap / unit)
    return np.where(np.isnan(distance), np.inf, distance)


def compare(expected: Expected, got: Array) -> Comparison:
    value, unit, wide = expected.value, expected.unit, widen(got)
    if value.dtype.kind in "biu":
        distance = np.where(wide == value, 0.0, np.inf)
    else:
        distance = _real_distance(wide.real.astype(np.float64), value.real, unit, expected.dtype)
        if "c" in (value.dtype.kind, wide.dtype.kind):
            imaginary = _real_distance(wide.imag.astype(np.float64), value.imag, unit, expected.dtype)
            distance = np.where(abs(imaginary) > abs(distance), imaginary, distance)
        for want, part in ((value.real, wide.real), (value.imag, wide.imag)) if expected.signed_zeros else ():
            flipped = (want == 0) & (part == 0) & (np.signbit(want) != np.signbit(part))
            distance = np.where(flipped, np.inf, distance)
    return Comparison(expected, wide, np.where(np.isinf(unit), 0.0, distance))


def bits(array: Array) -> bytes:
    """Its bytes, with every NaN alike."""
    if array.dtype.kind not in "biu":
        missing = array != array
        if missing.any():
            array = np.where(missing, np.array(np.nan, array.dtype), array)
    return array.tobytes()


def digest(arrays: Sequence[Array], parts: Sequence[float | str]) -> dict[str, Any]:
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.dtype.name}{array.shape}".encode() + bits(array))
    return {"bits": state.hexdigest()[:12], "off": list(parts)}


def _summary(distances: Array) -> list[float | str]:
    summary: list[float | str] = []
    for part in np.array_split(distances, _DIGEST_PARTS):
        worst = float(part[np.argmax(abs(part))]) if part.size else 0.0
        if abs(worst) < 1e300:
            summary.append(float(f"{round(worst, 1):.{DIGITS}g}") or 0)
        else:
            # Two outputs that miss in different places don't agree.
            summary.append("x" + hashlib.sha256((abs(part) < 1e300).tobytes()).hexdigest()[:4])
    return summary


def _describe(comparison: Comparison, bound: float, operands: Sequence[Array]) -> str:
    expected, got, distance = comparison
    place = np.unravel_index(np.argmax(abs(distance)), distance.shape)
    where = f"[{', '.join(map(str, place))}]" if place else ""
    digits = 17 if eps(expected.dtype) < 1e-10 else 8

    def show(number: Any) -> str:
        return f"{number:.{digits}g}" if isinstance(number, float | complex) else str(number)

    text = (
        f"{expected.label}{where} is {show(got[place].item())}, expected {show(expected.value[place].item())}"
    )
    if operands and np.broadcast_shapes(*[operand.shape for operand in operands]) == distance.shape:
        text += " for " + ", ".join(show(np.broadcast_to(x, distance.shape)[place].item()) for x in operands)
    return f"{text}; {np.count_nonzero(abs(distance) > bound)} of {distance.size} wrong"


def verdict(
    comparisons: Sequence[Comparison], bound: float, outputs: Sequence[Array], operands: Sequence[Array] = ()
) -> Outcome:
    """`operands` are an elementwise op's, to be named in the message."""
    errors = [float(abs(comparison.distance).max(initial=0)) for comparison in comparisons]
    error = max(errors, default=0.0)
    distances = np.concatenate([np.zeros(0), *[comparison.distance.ravel() for comparison in comparisons]])
    output = digest(outputs, _summary(distances / bound))
    if error <= bound:
        return Outcome("pass", float(f"{error:.3g}"), bound, "", output)
    message = _describe(comparisons[errors.index(error)], bound, operands)
    return Outcome("fail", float(f"{error:.3g}"), bound, message, output)


def shape_failure(expected: Sequence[Expected], got: Sequence[Array]) -> Outcome | None:
    """The failure, where the number of results or a shape is wrong."""
    problems = [
        f"{want.label} has shape {array.shape}, expected {want.value.shape}"
        for want, array in zip(expected, got, strict=False)
        if array.shape != want.value.shape
    ]
    if len(got) != len(expected):
        problems = [f"{len(got)} results, expected {len(expected)}"]
    return Outcome("fail", message=problems[0], output=digest(got, ["shape"])) if problems else None


def wrong_dtype(expected: Sequence[Expected], got: Sequence[Array]) -> str | None:
    for want, array in zip(expected, got, strict=True):
        if array.dtype.name != want.dtype:
            return f"{want.label} has dtype {array.dtype.name}, expected {want.dtype}"
    return None
