"""A matrix product whose sums are exact, so that no kernel's order of adding can show.

Each row of the left operand and each column of the right is divided by a power of two that brings it
within (−2, 2), and rounded to a multiple of 2⁻²⁸. The left is cut into two slices of 15 bits. Over 1024
terms, a slice times the right operand sums exactly in 53 bits. Those sums are rounded to float32, and added
in a fixed order. A device without float64 gets the same exact sums from slices of 8 bits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, nan
from typing import TYPE_CHECKING

from .._op import Tensor
from .real import BIAS, LEAST_NORMAL, MANTISSA, Real, times_power_of_two

if TYPE_CHECKING:
    from .._backend import Backend

CHUNK = 1024
_HIGH, _LOW = 2.0**-13, 2.0**-28
_EXPONENT_BITS = 0x7F800000
# With every scale in this range, the result can be scaled back by rows and then by columns.
_MODERATE = 2.0**60


def sliced_product(b: Backend, left: Tensor, right: Tensor) -> Tensor:
    """left @ right in float32, for matrices or equally long stacks. `b` is the ordinary backend."""
    rows, columns = Real(b, left), Real(b, right)
    row_units, column_units = _units(rows, -1), _units(columns, -2)
    if _are_moderate(row_units, column_units):
        total = _unit_product(rows / _spread(row_units, rows), columns / _spread(column_units, columns))
        return (total * _spread(row_units, total) * _spread(column_units, total)).tensor

    # A row or column with NaN or inf gives nothing but NaN and inf, and the signs alone decide which.
    outcome = rows.call("matmul", _signs(rows), _signs(columns))
    total = _unit_product(rows / row_units, columns / column_units)
    total = times_power_of_two(total, _exponents(row_units) + _exponents(column_units))
    return (abs(outcome) < inf).choose(total, outcome).tensor


def sliced_mixture(b: Backend, weights: Tensor, values: Tensor) -> Tensor:
    """weights @ values, for finite values, in which a row of values with a weight of 0 has no say.

    A column's scale would depend on every row. So each row is scaled, and its weights take up the factor.
    """
    rows = Real(b, values)
    sizes = Real(b, b.max(b.abs(values), axis=-1, keepdims=True))
    units = _unit_of(sizes)
    factors = b.matrix_transpose((sizes > 0).choose(units, 0.0).tensor)
    scaled = Real(b, b.multiply(weights, factors))
    row_units = _units(scaled, -1)
    total = _unit_product(scaled / row_units, rows / units) * row_units
    return (row_units < inf).choose(total, nan).tensor


def _units(x: Real, axis: int) -> Real:
    """The greatest power of two not above each line's largest size; inf where the line isn't finite."""
    return _unit_of(Real(x.b, x.b.max(abs(x).tensor, axis=axis, keepdims=True)))


def _unit_of(sizes: Real) -> Real:
    units = (sizes.bits_as("int32") & _EXPONENT_BITS).bits_as("float32")
    return sizes.equals(0).choose(1.0, units.within(LEAST_NORMAL, inf))


def _exponents(units: Real) -> Real:
    return units.bits_as("int32").to("float32") * (1 / MANTISSA) - BIAS


def _are_moderate(*units: Real) -> bool:
    b = units[0].b
    joined = Real(b, b.concat([each.tensor for each in units], axis=None))
    answer = b._peek(b.all(((joined < _MODERATE) & (joined > 1 / _MODERATE)).tensor))
    return answer is not None and bool(answer)


def _spread(units: Real, like: Real) -> Real:
    # Paddle broadcasts ten times faster on its own than inside a product.
    return units.call("broadcast_to", units, units.b.shape(like.tensor))


def _signs(x: Real) -> Real:
    return (abs(x) < inf).choose(x.call("sign", x), x)


def _unit_product(left: Real, right: Real) -> Real:
    b = left.b
    exact_sums = _sums_in_float64 if _has_float64(b) else _sums_in_int64
    total: Real | float = 0.0
    for start in range(0, right.tensor.shape[-2], CHUNK):
        rows = left.call("_slice", left, -1, start, start + CHUNK)
        high, low = exact_sums(
            _sliced(rows, (_HIGH, _LOW)), right.call("_slice", right, -2, start, start + CHUNK)
        )
        total = (high + low) + total
    assert isinstance(total, Real)
    return total


def _has_float64(b: Backend) -> bool:
    return "float64" in b.dtypes


def _sliced(x: Real, quanta: Sequence[float]) -> Iterator[Real]:
    """Parts that add up to `x` rounded to the last quantum, each a multiple of its own."""
    for quantum in quanta[:-1]:
        yield (part := x.rounded(quantum))
        x = x - part
    yield x.rounded(quanta[-1])


def _sums_in_float64(slices: Iterator[Real], right: Real) -> list[Real]:
    columns = right.to("float64").rounded(_LOW * 2.0**29)  # float64 has 29 bits more
    return [part.call("matmul", part.to("float64"), columns).to("float32") for part in slices]


def _sums_in_int64(slices: Iterator[Real], right: Real) -> list[Real]:
    """Integers up to 2⁷ multiply and, 1024 at a time, add exactly in float32, and even in TF32."""
    columns = _bytes(right, _LOW, 4)
    sums = []
    for part, quantum in zip(slices, (_HIGH, _LOW), strict=True):
        total: Real | float = 0
        for row_byte, row_weight in _bytes(part, quantum, 2):
            for column_byte, column_weight in columns:
                total = (
                    part.call("matmul", row_byte, column_byte).to("int64") * (row_weight * column_weight)
                    + total
                )
        assert isinstance(total, Real)
        sums.append(total.to("float32") * (quantum * _LOW))
    return sums


def _bytes(x: Real, quantum: float, count: int) -> list[tuple[Real, int]]:
    """`x` in units of `quantum`, as signed digits of base 256, each with its weight."""
    weights = [256**place for place in reversed(range(count))]
    parts = _sliced(x, [quantum * weight for weight in weights])
    return [(part * (1 / (quantum * weight)), weight) for part, weight in zip(parts, weights, strict=True)]
