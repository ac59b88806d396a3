"""A matrix product whose sums are exact, so that no kernel's order of adding can show.

Each row of the left operand and each column of the right is divided by a power of two that brings it
within (−2, 2), and rounded to a multiple of 2⁻²⁸. The left is cut into two slices of 15 bits. Over 1024
terms, a slice times the right operand sums exactly in 53 bits. Those sums are rounded to float32, and added
in a fixed order. A device without float64 gets the same exact sums from slices of 8 bits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from math import inf, nan
from typing import TYPE_CHECKING, NamedTuple

from .._core.op import Kernel, Tensor
from .float32.real import BIAS, LEAST_NORMAL, MANTISSA, Real, times_power_of_two

if TYPE_CHECKING:
    from .._backend import Backend

CHUNK = 1024
HIGH, LOW = 2.0**-13, 2.0**-28
EXPONENT_BITS = 0x7F800000
# With every scale in this range, the result can be scaled back by rows and then by columns.
MODERATE = 2.0**60


class Lines(NamedTuple):
    """An operand's rows (`axis` −1) or columns (−2), with the largest size and the sum of sizes of each."""

    values: Real
    axis: int
    peaks: Real
    totals: Real

    @classmethod
    def of(cls, b: Backend, x: Tensor, axis: int) -> Lines:
        sizes, is_across_rows = b.abs(x), axis == -2 and not b._is_transposed(x)

        def reduced(join: Kernel, finish: Kernel) -> Real:
            rest = sizes
            # Paddle reduces across rows ten times slower than it joins their halves.
            while is_across_rows and rest.ndim == 2 and rest.shape[0] % 2 == 0 and rest.shape[0] > 64:
                half = rest.shape[0] // 2
                rest = join(b._slice(rest, 0, 0, half), b._slice(rest, 0, half, None))
            return Real(b, finish(rest, axis=axis, keepdims=True))

        return cls(Real(b, x), axis, reduced(b.maximum, b.max), reduced(b.add, b.sum))


def sliced_product(b: Backend, left: Tensor, right: Tensor) -> Tensor:
    """left @ right in float32, for matrices or equally long stacks. `b` is the ordinary backend."""
    rows, columns = Lines.of(b, left, -1), Lines.of(b, right, -2)
    row_units, column_units = _units(rows.peaks), _units(columns.peaks)
    is_ordinary = not b._holds_what_it_reads() and _are_ordinary(rows, columns)
    total = _unit_product(rows.values, row_units, columns.values, column_units, is_ordinary)
    if is_ordinary:
        return (total * _spread(row_units, total) * _spread(column_units, total)).tensor

    total = times_power_of_two(total, _exponents(row_units) + _exponents(column_units))
    total = _with_lone_terms(_with_lone_terms(total, rows, columns), columns, rows)
    # A row or column with NaN or inf gives nothing but NaN and inf, and the signs alone decide which.
    outcome = total.call("matmul", _signs(rows.values), _signs(columns.values))
    return (abs(outcome) < inf).choose(total, outcome).tensor


def weighted_values(b: Backend, weights: Tensor, values: Tensor) -> Tensor:
    """weights @ values, for finite values, in which a row of values with a weight of 0 has no say.

    A column's scale would depend on every row. So each row is scaled, and its weights take up the factor.
    """
    peaks = Lines.of(b, values, -1).peaks
    units = _units(peaks)
    rows = Lines.of(b, b.multiply(weights, b.matrix_transpose((peaks > 0).choose(units, 0.0).tensor)), -1)
    row_units = _units(rows.peaks)
    total = _unit_product(rows.values, row_units, Real(b, values), units, False) * row_units
    return (row_units < inf).choose(total, nan).tensor


def _units(peaks: Real) -> Real:
    """The greatest power of two not above each peak; inf where that isn't finite."""
    units = (peaks.bits_as("int32") & EXPONENT_BITS).bits_as("float32")
    return peaks.equals(0).choose(1.0, units.within(LEAST_NORMAL, inf))


def _exponents(units: Real) -> Real:
    return units.bits_as("int32").to("float32") * (1 / MANTISSA) - BIAS


def _are_ordinary(rows: Lines, columns: Lines) -> bool:
    """Whether the steps for extreme scales, lone terms, NaN and inf are known to change nothing."""
    b = rows.values.b
    peaks, totals = (
        Real(b, b.concat([x.tensor for x in pair], axis=None))
        for pair in ((rows.peaks, columns.peaks), (rows.totals, columns.totals))
    )
    ordinary = (peaks < MODERATE) & (peaks > 1 / MODERATE) & (totals > peaks)
    return bool(b._peek(b.all((ordinary | totals.equals(0)).tensor)))


def _with_lone_terms(total: Real, lines: Lines, others: Lines) -> Real:
    """A line with one nonzero element selects: its results are single products, and A @ I is A."""
    b, axis = total.b, lines.axis
    nonzero = b._cast(b.not_equal(lines.values.tensor, 0), "float32")
    lone = Real(b, b.sum(nonzero, axis=axis, keepdims=True)).equals(1)
    places = b.argmax(nonzero, axis=axis, keepdims=True)
    partners = b._gather(others.values.tensor, b.broadcast_to(places, b.shape(total.tensor)), others.axis)
    products = Real(b, b.multiply(b._gather(lines.values.tensor, places, axis), partners))
    return lone.choose(products + 0.0, total)


def _signs(x: Real) -> Real:
    return (abs(x) < inf).choose(x.call("sign", x), x)


def _spread(units: Real, like: Real) -> Real:
    # Paddle broadcasts ten times faster on its own than inside a product.
    return units.call("broadcast_to", units, units.b.shape(like.tensor))


def _unit_product(left: Real, left_units: Real, right: Real, right_units: Real, is_moderate: bool) -> Real:
    """(left / left_units) @ (right / right_units), for quotients within (−2, 2).

    The right operand, which is a layer's weight, is counted in whole quanta. If its units are moderate, so
    that a quantum is a normal number, that saves a pass.
    """
    exact_sums = _sums_in_float64 if has_float64(left.b) else _sums_in_int64
    right_units = right_units * LOW if is_moderate else right_units

    def scaled(x: Real, units: Real, axis: int, start: int) -> Real:
        """A chunk of an operand's terms, over its units."""
        x, units = (
            each if each.tensor.shape[axis] == 1 else each.call("_slice", each, axis, start, start + CHUNK)
            for each in (x, units)
        )
        return x.call("divide", x, _spread(units, x))  # exact, so any kernel will do

    def product(start: int) -> Real:
        slices = list(_split_into_slices(scaled(left, left_units, -1, start), (HIGH, LOW)))
        quanta = scaled(right, right_units, -2, start)
        high, low = exact_sums(slices, quanta.call("round", quanta if is_moderate else quanta * (1 / LOW)))
        return high + low

    # Kernels disagree on the sign of a sum of zeros.
    return reduce(Real.__add__, map(product, range(0, right.tensor.shape[-2], CHUNK))) * LOW + 0.0


def has_float64(b: Backend) -> bool:
    """Whether the device itself computes in float64. MLX's GPU passes that dtype to the host."""
    return b.route("matmul", "float64") not in ("missing", "host")


def _split_into_slices(x: Real, quanta: Sequence[float]) -> Iterator[Real]:
    """Parts that add up to `x` rounded to the last quantum, each a multiple of its own."""
    for quantum in quanta[:-1]:
        part = x.rounded(quantum)
        yield part
        x = x - part
    yield x.rounded(quanta[-1])


def _sums_in_float64(slices: list[Real], right: Real) -> list[Real]:
    """The slices are more rows of one product, which then reads the right operand once."""
    b, parts = right.b, [part.tensor for part in slices]
    rows = parts[0].shape[-2]
    sums = b.matmul(b._cast(b.concat(parts, axis=-2), "float64"), b._cast(right.tensor, "float64"))
    sums = b._cast(sums, "float32")
    return [Real(b, b._slice(sums, -2, start, start + rows)) for start in (0, rows)]


def _sums_in_int64(slices: list[Real], right: Real) -> list[Real]:
    """Integers up to 2⁷ multiply and, 1024 at a time, add exactly in float32, and even in TF32."""
    columns = _digits(right, 1, 4)

    def exact_sum(part: Real, quantum: float) -> Real:
        terms = (
            part.call("matmul", row_digit, column_digit).to("int64") * (row_weight * column_weight)
            for row_digit, row_weight in _digits(part, quantum, 2)
            for column_digit, column_weight in columns
        )
        return reduce(Real.__add__, terms).to("float32") * quantum

    return list(map(exact_sum, slices, (HIGH, LOW)))


def _digits(x: Real, quantum: float, count: int) -> list[tuple[Real, int]]:
    """`x` in units of `quantum`, as signed digits of base 256, each with its weight."""
    weights = [256**place for place in reversed(range(count))]
    parts = _split_into_slices(x, [quantum * weight for weight in weights])
    return [(part * (1 / (quantum * weight)), weight) for part, weight in zip(parts, weights, strict=True)]
