"""Whether a call is where a NaN or an inf begins."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import INEXACT, Array, limits, widen

_MASK = -1e9


def is_finite(backend: xb.Backend, x: Any) -> bool:
    return backend.dtype(x) not in INEXACT or bool(backend.to_numpy(backend.all(backend.isfinite(x))))


def _masks(call: xb.ObservedCall, values: Sequence[Array], dtype: str) -> bool:
    """Whether a −inf is meant: it is a mask's logarithm, or comes from a number that stands for one."""
    if call.name.removesuffix("_") == "log":
        return all(np.isin(x, (0, 1)).all() for x in values)
    low = max(_MASK, float(limits(dtype).min))
    return any(x.dtype.kind == "f" and (x <= low).any() for x in values)


def origin(call: xb.ObservedCall, results: Sequence[Any]) -> str | None:
    """What is wrong, if the call makes a NaN of inputs with none, or an inf of finite ones."""
    b = call.backend
    spoilt = {at: b.to_numpy(x) for at, x in enumerate(results) if not is_finite(b, x)}
    if not spoilt:
        return None
    values = [widen(b.to_numpy(x)) for x in call.inputs]
    values += [np.asarray(number) for number in call.numbers if isinstance(number, float | complex)]
    if any(np.isnan(x).any() for x in values):
        return None
    all_finite = all(np.isfinite(x).all() for x in values)
    for at, result in spoilt.items():
        if np.isnan(result).any():
            return describe("result", result, np.isnan(result), "" if all_finite else "its inputs hold inf")
        # A later result may be a table of logarithms for the gradient, as a CTC loss's is.
        is_mask = not (result == np.inf).any() and (at > 0 or _masks(call, values, result.dtype.name))
        if all_finite and not is_mask:
            return describe("result", result, ~np.isfinite(result), _range_of(values, result.dtype.name))
    return None


def describe(label: str, array: Array, spoilt: Array, remark: str = "") -> str:
    place = np.unravel_index(np.argmax(spoilt), spoilt.shape)
    where = f"[{', '.join(map(str, place))}]" if place else ""
    count = f"{np.count_nonzero(spoilt)} of {spoilt.size} are not finite"
    return "; ".join(filter(None, [f"{label}{where} is {array[place].item()}", count, remark]))


def _range_of(values: Sequence[Array], dtype: str) -> str:
    largest = max((float(abs(x * 1.0).max(initial=0)) for x in values), default=0)
    return f"its inputs reach {largest:.5g}, and {dtype} ends at {float(limits(dtype).max):.5g}"
