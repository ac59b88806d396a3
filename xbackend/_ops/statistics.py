"""Reductions and scans. 16-bit floats accumulate in float32, and integers in int64."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from .._algorithms.linalg.matrices import squared_size
from .._core import dtypes as _dtypes
from .._core.arguments import as_tuple, integer, many_axes, one_axis, require, with_length
from .._core.declare import (
    ALGEBRAIC,
    ANALYTIC,
    EXACT,
    PRIMITIVE,
    SUMMING,
    reduction,
)
from .._core.dtypes import FLOATING, INEXACT, LOGICAL, ORDERED
from .._core.example import MATRIX, Example
from .._core.op import Axes, Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _reduction(b: Backend, run: Kernel, x: Tensor, axis: Axes, *rest: Any) -> Tensor:
    """Gives the kernel a sorted tuple of at least one axis. The last of `rest` is keepdims."""
    axes = tuple(sorted(many_axes(axis, x.ndim)))
    if not axes:
        return run(b.expand_dims(x, x.ndim), (x.ndim,), *rest[:-1], False)
    return run(x, axes, *rest[:-1], bool(rest[-1]))


def _spread(b: Backend, run: Kernel, x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    if count_of(x, many_axes(axis, x.ndim)) > correction:
        return _reduction(b, run, x, axis, correction, keepdims)
    return b.multiply(b.real(b.sum(x, axis=axis, keepdims=keepdims)), math.nan)


def _extreme(b: Backend, run: Kernel, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    require(all(x.shape[at] for at in many_axes(axis, x.ndim)), "an empty axis has no extreme")
    return _reduction(b, run, x, axis, keepdims)


def _in_accumulator_dtype(b: Backend, x: Tensor, dtype: str | None, reduce: Kernel) -> Tensor:
    x = x if dtype is None else b._cast(x, dtype)
    out = reduce(x if b.dtype(x) in (*_dtypes.INEXACTS, "uint64") else b._cast(x, "int64"))
    return out if dtype is None else b._cast(out, dtype)


def _total(b: Backend, run: Kernel, x: Tensor, axis: Axes, dtype: str | None, keepdims: bool) -> Tensor:
    return _in_accumulator_dtype(b, x, dtype, lambda wide: _reduction(b, run, wide, axis, None, keepdims))


def _scan(initial: int) -> Callable[..., Tensor]:
    def contract(
        b: Backend, run: Kernel, x: Tensor, axis: int | None, dtype: str | None, include_initial: bool
    ) -> Tensor:
        require(axis is not None or x.ndim == 1, "axis is needed unless x has one dimension")
        at = one_axis(axis or 0, x.ndim)
        out = _in_accumulator_dtype(
            b, x, dtype, lambda wide: wide if 0 in x.shape else run(wide, at, None, False)
        )
        return b._pad(out, at, 1, 0, initial) if include_initial else out

    return contract


def _diff(b: Backend, run: Kernel, x: Tensor, axis: int, n: int, prepend: Tensor, append: Tensor) -> Tensor:
    axis = one_axis(axis, x.ndim)
    require(integer(n, "n") >= 0, "n must not be negative")
    if prepend is not None or append is not None:
        x = b.concat([part for part in (prepend, x, append) if part is not None], axis=axis)
    return run(x, axis, n, None, None) if n else x


def count_of(x: Tensor, axes: Any) -> int:
    return math.prod([x.shape[axis] for axis in axes])


def reduced_shape(x: Tensor, axes: Any, keepdims: bool) -> tuple[int, ...]:
    return tuple(
        1 if at in axes else length for at, length in enumerate(x.shape) if keepdims or at not in axes
    )


def _running(b: Backend, combine: Kernel, x: Tensor, axis: Any) -> Tensor:
    """A scan in log₂(n) whole-tensor steps, each of which doubles the span that an element covers."""
    length, span = x.shape[axis], 1
    while span < length:
        joined = combine(b._slice(x, axis, span, None), b._slice(x, axis, 0, length - span))
        x, span = b.concat([b._slice(x, axis, 0, span), joined], axis=axis), 2 * span
    return x


def _running_by_pairs(b: Backend, combine: Kernel, x: Tensor, axis: int) -> Tensor:
    """A scan of two combinations for each element, where one is dear. It takes twice as many steps."""
    length = x.shape[axis]
    if length <= 2:
        return _running(b, combine, x, axis)
    pairs = combine(b._slice(x, axis, 0, length - 1, 2), b._slice(x, axis, 1, None, 2))
    at_odds = _running_by_pairs(b, combine, pairs, axis)
    at_evens = combine(b._slice(x, axis, 2, None, 2), b._slice(at_odds, axis, 0, (length - 1) // 2))
    at_evens = b.concat([b._slice(x, axis, 0, 1), at_evens], axis=axis)
    woven = b.stack([at_evens, b._pad(at_odds, axis, 0, length % 2)], axis=axis + 1)
    return b._slice(b.reshape(woven, with_length(x.shape, axis, length + length % 2)), axis, 0, length)


def _products_of_neighbours(b: Backend, x: Tensor, axis: int) -> Tensor:
    """Of an axis of even length. Slices with a step would make the gradient five times as dear on Paddle."""
    shape = with_length(x.shape, axis, x.shape[axis] // 2)
    pairs = b.reshape(x, (math.prod(shape[: axis + 1]), 2, math.prod(shape[axis + 1 :])))
    return b.reshape(b.multiply(*b.unstack(pairs, axis=1)), shape)


def _over_the_axes(b: Backend, reduced: Tensor, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return b.broadcast_to(b.reshape(reduced, reduced_shape(x, axes, True)), tuple(x.shape))


def _extreme_gradient(
    b: Backend, g: Tensor, y: Tensor, x: Tensor, axis: tuple[int, ...], keepdims: bool
) -> Tensor:
    chosen = b.logical_or(b.equal(x, _over_the_axes(b, y, x, axis)), b.isnan(x))
    return b.where(
        chosen, _over_the_axes(b, b.divide(g, b.sum(chosen, axis=axis, keepdims=keepdims)), x, axis), 0
    )


def _logsumexp_gradient(
    b: Backend, g: Tensor, y: Tensor, x: Tensor, axis: tuple[int, ...], keepdims: bool
) -> Tensor | None:
    if 0 in x.shape:
        return None
    # exp(x − y) would lose the digits that rounding took from a large y.
    weights = b.exp(b.subtract(x, b.max(b.stop_gradient(x), axis=axis, keepdims=True)))
    return b.multiply(
        _over_the_axes(b, g, x, axis), b.divide(weights, b.sum(weights, axis=axis, keepdims=True))
    )


def _logcumsumexp(b: Backend, run: Kernel, x: Tensor, axis: int) -> Tensor:
    axis = one_axis(axis, x.ndim)
    return x if 0 in x.shape else run(x, axis)


# From a quantile's place among the sorted elements to the place that is read.
_INTERPOLATIONS: dict[str, Callable[[float], float]] = {
    "linear": float,
    "lower": math.floor,
    "higher": math.ceil,
    "nearest": round,
    "midpoint": lambda place: (math.floor(place) + math.ceil(place)) / 2,
}


def _quantile(
    b: Backend, run: Kernel, x: Tensor, q: Any, axis: int | None, keepdims: bool, interpolation: str
) -> Tensor:
    require(interpolation in _INTERPOLATIONS, f"interpolation must be one of {', '.join(_INTERPOLATIONS)}")
    given = b.to_numpy(q).tolist() if b.is_tensor(q) else q.tolist() if hasattr(q, "tolist") else q
    shares = as_tuple(given)
    is_valid = bool(shares) and all(isinstance(share, (int, float)) and 0 <= share <= 1 for share in shares)
    require(is_valid, f"q must be a number from 0 to 1, or a list of them, not {given}")
    axis = None if axis is None else one_axis(axis, x.ndim)
    require(count_of(x, many_axes(axis, x.ndim)) > 0, "an empty axis has no quantile")
    return run(x, shares if isinstance(given, (tuple, list)) else given, axis, keepdims, interpolation)


def _between(b: Backend, low: Tensor, high: Tensor, share: float) -> Tensor:
    """From the gap, which leaves equal ends as they are; by weights where the gap overflows."""
    gap = b.subtract(high, low)
    weighted = b.add(b.multiply(low, 1 - share), b.multiply(high, share))
    near, step = (low, share) if share < 0.5 else (high, share - 1)
    return b.where(b.isfinite(gap), b.add(near, b.multiply(gap, step)), weighted)


class Statistics:
    @reduction(
        SUMMING,
        body=PRIMITIVE,
        contract=_total,
        gradient=lambda b, g, y, x, axis, dtype, keepdims: _over_the_axes(b, g, x, axis),
    )
    def sum(
        self: Backend, x: Tensor, *, axis: Axes = None, dtype: str | None = None, keepdims: bool = False
    ) -> Tensor:
        """The sum over `axis`, or over everything. Integers and bools give int64; uint64 stays."""

    @reduction(ALGEBRAIC, contract=_total)
    def prod(
        self: Backend, x: Tensor, *, axis: Axes = None, dtype: str | None = None, keepdims: bool = False
    ) -> Tensor:
        """The product over `axis`, or over everything. Integers and bools give int64; uint64 stays."""
        shape = reduced_shape(x, axis, keepdims)
        for at in as_tuple(axis):
            x = self._pad(x, at, 0, int(x.shape[at] == 0), 1)
            while (length := x.shape[at]) > 1:
                pairs = _products_of_neighbours(self, self._slice(x, at, 0, -1) if length % 2 else x, at)
                x = self.concat([pairs, self._slice(x, at, -1, None)], axis=at) if length % 2 else pairs
        return self.reshape(x, shape)

    @reduction(ALGEBRAIC, INEXACT, contract=_reduction)
    def mean(self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The mean over `axis`, or over everything; NaN for no elements."""
        return self.divide(self.sum(x, axis=axis, keepdims=keepdims), count_of(x, axis))

    @reduction(ALGEBRAIC, INEXACT, contract=_spread)
    def var(
        self: Backend, x: Tensor, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
    ) -> Tensor:
        """The variance, over n − `correction`; NaN where that isn't positive. It is real for complex x."""
        squares = squared_size(self, self.subtract(x, self.mean(x, axis=axis, keepdims=True)))
        return self.divide(self.sum(squares, axis=axis, keepdims=keepdims), count_of(x, axis) - correction)

    @reduction(ANALYTIC, INEXACT, contract=_spread)
    def std(
        self: Backend, x: Tensor, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
    ) -> Tensor:
        """The square root of `var`, which must not overflow. Where that is 0, so is the gradient."""
        variance = self.var(x, axis=axis, correction=correction, keepdims=keepdims)
        flat = self.equal(variance, 0)
        return self.where(flat, 0, self.sqrt(self.where(flat, 1, variance)))

    @reduction(EXACT, ORDERED, body=PRIMITIVE, contract=_extreme, gradient=_extreme_gradient)
    def max(self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest element over `axis`, or over everything; NaN if there is one."""

    @reduction(EXACT, ORDERED, contract=_extreme, gradient=_extreme_gradient)
    def min(self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The smallest element over `axis`, or over everything; NaN if there is one."""
        reverse = self.negative if self.dtype(x) in _dtypes.FLOATS else self.bitwise_invert
        return reverse(self.max(reverse(x), axis=axis, keepdims=keepdims))

    @reduction(EXACT, LOGICAL, contract=_reduction, differentiable=False)
    def all(self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Whether every element over `axis` is nonzero."""
        return self.logical_not(self.any(self.logical_not(x), axis=axis, keepdims=keepdims))

    @reduction(EXACT, LOGICAL, contract=_reduction, differentiable=False)
    def any(self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Whether some element over `axis` is nonzero."""
        return self.greater(self.sum(x, axis=axis, keepdims=keepdims), 0)

    @reduction(
        EXACT, LOGICAL, contract=lambda b, *args: b._cast(_reduction(b, *args), "int64"), differentiable=False
    )
    def count_nonzero(self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """How many elements over `axis` are nonzero."""
        return self.sum(x, axis=axis, keepdims=keepdims)

    @reduction(ANALYTIC, FLOATING, contract=_reduction, gradient=_logsumexp_gradient)
    def logsumexp(self: Backend, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """log(sum(exp(x))) over `axis`, with no overflow on the way."""
        if 0 in x.shape:
            return self.log(self.sum(x, axis=axis, keepdims=keepdims))
        peak = self.max(self.stop_gradient(x), axis=axis, keepdims=True)
        peak = self.where(self.isfinite(peak), peak, 0)
        out = self.add(self.log(self.sum(self.exp(self.subtract(x, peak)), axis=axis, keepdims=True)), peak)
        return self.reshape(out, reduced_shape(x, axis, keepdims))

    @reduction(
        ALGEBRAIC,
        contract=_scan(0),
        gradient=lambda b, g, y, x, axis, *_: b.flip(
            b.cumulative_sum(b.flip(g, axis=axis), axis=axis), axis=axis
        ),
        example=Example(MATRIX, axis=1, include_initial=True),
    )
    def cumulative_sum(
        self: Backend,
        x: Tensor,
        *,
        axis: int | None = None,
        dtype: str | None = None,
        include_initial: bool = False,
    ) -> Tensor:
        """The running sums along `axis`, after a 0 with `include_initial`."""
        return _running(self, self.add, x, axis)

    @reduction(ALGEBRAIC, contract=_scan(1), example=Example(MATRIX, axis=1))
    def cumulative_prod(
        self: Backend,
        x: Tensor,
        *,
        axis: int | None = None,
        dtype: str | None = None,
        include_initial: bool = False,
    ) -> Tensor:
        """The running products along `axis`, after a 1 with `include_initial`."""
        return _running(self, self.multiply, x, axis)

    @reduction(ALGEBRAIC, operands=("x", "prepend", "append"), contract=_diff)
    def diff(
        self: Backend,
        x: Tensor,
        *,
        axis: int = -1,
        n: int = 1,
        prepend: Tensor | None = None,
        append: Tensor | None = None,
    ) -> Tensor:
        """The `n`-th differences of neighbours along `axis`."""
        difference = self.not_equal if self.dtype(x) == "bool" else self.subtract
        for _ in range(n):
            x = difference(self._slice(x, axis, 1, None), self._slice(x, axis, 0, -1))
        return x

    @reduction(ANALYTIC, FLOATING, contract=_logcumsumexp)
    def logcumsumexp(self: Backend, x: Tensor, axis: int = -1) -> Tensor:
        """The running `logsumexp` along `axis`."""
        return _running_by_pairs(self, self.logaddexp, x, axis)

    @reduction(ALGEBRAIC, FLOATING, contract=_quantile, example=Example(MATRIX, 0.4, 1))
    def quantile(
        self: Backend,
        x: Tensor,
        q: Any,
        axis: int | None = None,
        keepdims: bool = False,
        interpolation: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
    ) -> Tensor:
        """The value below which the share `q` of the elements lie, along `axis` or of all; NaN if one is.

        A list or a vector of shares gives a new first axis. They get no gradient.
        """
        shape = reduced_shape(x, many_axes(axis, x.ndim), keepdims)
        x, axis = (self.reshape(x, (-1,)), 0) if axis is None else (x, axis)
        ordered = self.sort(x, axis=axis)

        def element(at: int) -> Tensor:
            return self.reshape(self._slice(ordered, axis, at, at + 1), shape)

        def at_share(share: float) -> Tensor:
            at, past = divmod(_INTERPOLATIONS[interpolation](share * (x.shape[axis] - 1)), 1)
            return _between(self, element(int(at)), element(int(at) + 1), past) if past else element(int(at))

        found = self.stack(list(map(at_share, q))) if isinstance(q, tuple) else at_share(q)
        return self.where(self.isnan(element(x.shape[axis] - 1)), math.nan, found)
