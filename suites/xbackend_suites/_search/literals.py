"""Source for numbers and NumPy arrays, to the bit and as short as can be."""

import base64
import math
import textwrap
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._model.dtypes import Array, round_to

SMALL = 48
"""Arrays of up to this many elements are written out."""
SEEDS = 4
_MOST_EXCEPTIONS = 4


def number(value: Any) -> str:
    if isinstance(value, complex | np.complexfloating):
        return f"complex({number(value.real)}, {number(value.imag)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    return str(value)  # the fewest digits that give the same number in its dtype


def list_source(array: Any) -> str:
    if np.ndim(array) == 0:
        return number(array[()] if isinstance(array, np.ndarray) else array)
    return f"[{', '.join(map(list_source, array))}]"


def formulas(shape: tuple[int, ...], dtype: str) -> Iterator[tuple[str, Array]]:
    """Values that take one line at any size, and that line."""
    yield f"np.ones({shape})", np.ones(shape)
    yield f"np.zeros({shape})", np.zeros(shape)
    if len(shape) > 1:
        yield f"np.ones({shape}) * np.eye{shape[-2:]}", np.ones(shape) * np.eye(shape[-2], shape[-1])
    for seed in range(SEEDS):
        # RandomState's streams are the same in every NumPy release.
        source, rng = f"np.random.RandomState({seed})", np.random.RandomState(seed)
        if dtype.startswith("complex"):
            yield (
                f"({source}.randn{(*shape, 2)} @ [1, 1j])",
                rng.standard_normal((*shape, 2)) @ np.array([1, 1j]),
            )
        elif "float" in dtype:
            yield f"{source}.standard_normal({shape})", rng.standard_normal(shape)
            yield f"{source}.random_sample({shape})", np.random.RandomState(seed).random_sample(shape)
        else:
            yield f"{source}.randint(0, 2, {shape})", rng.randint(0, 2, shape)


def array_source(array: Array, earlier: dict[str, Array]) -> tuple[str, list[str]]:
    """An expression, and any `[index] = value` to follow it. `earlier` are arrays that have a name.

    NumPy has no bfloat16, so such an array comes as float32 values that round to it.
    """
    dtype = array.dtype.name
    held = array.astype(np.float32) if dtype == "bfloat16" else array
    spelled = "bool" if dtype == "bool" else f"np.{held.dtype.name}"
    if array.size == 0:
        return f"np.zeros({array.shape}, {spelled})", []
    if array.size > 4 and not _mismatches(array, array.flat[0]).any():
        return f"np.full({array.shape}, {number(held.flat[0])}, {spelled})", []
    for name, whole in earlier.items() if array.size > 4 else ():
        if part := _as_part(array, whole):
            return name + part, []
    if array.size <= SMALL:
        return wrap_lines(f"np.array({list_source(held)}, {spelled})"), []
    for source, values in formulas(array.shape, dtype):
        places = np.argwhere(_mismatches(array, from_formula(values, dtype)))
        if len(places) <= _MOST_EXCEPTIONS:
            source = f"({source})" if " * " in source else source
            changes = [f"{place.tolist()} = {number(held[tuple(place)])}" for place in places]
            return f"{source}.astype({spelled})", changes
    text = base64.b64encode(zlib.compress(held.tobytes(), 9)).decode()
    packed = "\n".join(f'    "{text[at : at + 96]}"' for at in range(0, len(text), 96))
    data = f"zlib.decompress(base64.b64decode(\n{packed}\n))"
    return f"np.frombuffer({data}, {spelled}).reshape({array.shape}).copy()", []


def as_written(array: Array) -> Array:
    """The array that a script has, before its framework rounds it to bfloat16."""
    if array.dtype.name != "bfloat16":
        return array
    for _, values in formulas(array.shape, "bfloat16") if array.size > SMALL else ():
        same = ~_mismatches(array, from_formula(values, "bfloat16"))
        if array.size - same.sum() <= _MOST_EXCEPTIONS:
            return np.where(same, values, array.astype(np.float32)).astype(np.float32)
    return array.astype(np.float32)


def from_formula(values: Array, dtype: str) -> Array:
    """As the script rounds them: to bfloat16 by way of float32."""
    return round_to(values.astype(np.float32) if dtype == "bfloat16" else values, dtype)


def _mismatches(array: Array, other: Any) -> Array:
    def as_bits(values: Array) -> Array:
        return np.ascontiguousarray(values).view(f"V{array.itemsize}")

    return as_bits(array) != as_bits(np.broadcast_to(np.asarray(other, array.dtype), array.shape))


def _as_part(array: Array, whole: Array) -> str | None:
    """The indexing that takes `array` from `whole` along one axis, as a smaller batch is taken."""
    if (whole.dtype, whole.ndim) != (array.dtype, array.ndim):
        return None
    for axis in range(array.ndim):
        places = {row.tobytes(): at for at, row in enumerate(np.moveaxis(whole, axis, 0))}
        chosen = [places.get(row.tobytes(), -1) for row in np.moveaxis(array, axis, 0)]
        if -1 not in chosen and whole.take(chosen, axis).shape == array.shape:
            return f"{index_along(axis, chosen)}.copy()"
    return None


def index_along(axis: int, chosen: list[int]) -> str:
    run = chosen == list(range(chosen[0], chosen[-1] + 1))
    step_two = len(chosen) > 2 and chosen == list(range(chosen[0], chosen[-1] + 1, 2))
    index = f"{chosen[0]}:{chosen[-1] + 1}{':2' * step_two}" if run or step_two else str(chosen)
    return f"[{':, ' * axis}{index}]"


def wrap_lines(code: str) -> str:
    return "\n".join(textwrap.wrap(code, 96, subsequent_indent="    ", break_on_hyphens=False))
