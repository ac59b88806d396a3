"""Sums, norms and softmax over rows, in an order that depends on nothing but the terms' positions.

Term i goes to lane i mod LANES, each lane adds its terms in order, and then neighbouring lanes are added in
pairs. A short row takes fewer lanes, which only skips pairs that would add zeros.
"""

# Triton reads annotations as types of the kernel's arguments, so only constants carry one.
# mypy: allow-untyped-defs

import triton
import triton.language as tl
from triton.language.extra import libdevice

SOFTMAX, LOG_SOFTMAX, CROSS_ENTROPY = map(tl.constexpr, range(3))


@triton.jit
def fold(lanes):
    """Each row's sum. `tl.sum` adds in an order that follows the warps, but two terms have only one."""
    for _ in tl.static_range(10):
        if lanes.shape[1] > 1:
            lanes = tl.sum(tl.reshape(lanes, (lanes.shape[0], lanes.shape[1] // 2, 2)), 2)
    tl.static_assert(lanes.shape[1] == 1)
    return lanes


@triton.jit
def _tile(count, ROWS: tl.constexpr, LANES: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    return rows, rows < count, tl.arange(0, LANES)[None, :]


@triton.jit
def _read(address, present, other: tl.constexpr = 0.0):
    return tl.load(address, present, other).to(tl.float32)


@triton.jit(do_not_specialize=["count", "segments"])
def segment_sums(
    x, out, count, segments, length, inner, divisor,
    SEGMENT: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """x is (outer, length, inner) and out (outer, segments, inner), of `count` elements."""
    places, live, lanes = _tile(count, ROWS, LANES)
    lines, column = places // inner, places % inner
    first = lines % segments * SEGMENT
    x += (lines // segments * length + first) * inner + column
    total = tl.zeros((ROWS, LANES), tl.float32)
    for at in range(0, tl.minimum(length, SEGMENT), LANES):
        total += _read(x + (at + lanes).to(tl.int64) * inner, live & (first + at + lanes < length))
    tl.store(out + places, tl.div_rn(fold(total), divisor), live)


@triton.jit
def _centre_and_spread(x, live, lanes, width, eps, CENTRED: tl.constexpr):
    mean = tl.zeros(live.shape, tl.float32)
    if CENTRED:
        total = tl.zeros((live.shape[0], lanes.shape[1]), tl.float32)
        for at in range(0, width, lanes.shape[1]):
            total += _read(x + at + lanes, live & (at + lanes < width))
        mean = tl.div_rn(fold(total), tl.cast(width, tl.float32))
    squares = tl.zeros((live.shape[0], lanes.shape[1]), tl.float32)
    for at in range(0, width, lanes.shape[1]):
        present = live & (at + lanes < width)
        centred = tl.where(present, _read(x + at + lanes, present) - mean, 0.0)
        squares += centred * centred
    spread = tl.sqrt_rn(tl.div_rn(fold(squares), tl.cast(width, tl.float32)) + eps)
    return mean, tl.div_rn(tl.full(live.shape, 1.0, tl.float32), spread)


@triton.jit(do_not_specialize=["count"])
def norm(
    x, weight, bias, out, count, width, eps,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    rows, live, lanes = _tile(count, ROWS, LANES)
    x, out = x + rows * width, out + rows * width
    mean, gain = _centre_and_spread(x, live, lanes, width, eps, CENTRED)
    for at in range(0, width, LANES):
        columns = at + lanes
        inside = columns < width
        y = (_read(x + columns, live & inside) - mean) * gain
        if weight is not None:
            y *= _read(weight + columns, inside)
        if bias is not None:
            y += _read(bias + columns, inside)
        tl.store(out + columns, y, live & inside)


@triton.jit
def _norm_terms(x, weight, cotangent, columns, live, width, mean, gain):
    """The normalized input, the cotangent, and that times the weight. All are 0 outside the tensor."""
    present = live & (columns < width)
    unit = tl.where(present, (_read(x + columns, present) - mean) * gain, 0.0)
    g = _read(cotangent + columns, present)
    weighted = g
    if weight is not None:
        weighted = g * _read(weight + columns, columns < width)
    return unit, g, weighted, present


@triton.jit(do_not_specialize=["count"])
def norm_gradient(
    x, weight, cotangent, of_x, weight_terms, count, width, eps,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """The weight's gradient is the sum of the rows of `weight_terms`."""
    rows, live, lanes = _tile(count, ROWS, LANES)
    x, cotangent, of_x = x + rows * width, cotangent + rows * width, of_x + rows * width
    mean, gain = _centre_and_spread(x, live, lanes, width, eps, CENTRED)
    along, total = tl.zeros((ROWS, LANES), tl.float32), tl.zeros((ROWS, LANES), tl.float32)
    for at in range(0, width, LANES):
        unit, g, weighted, present = _norm_terms(x, weight, cotangent, at + lanes, live, width, mean, gain)
        along += weighted * unit
        total += weighted
    slope = tl.div_rn(fold(along), tl.cast(width, tl.float32))
    shift = tl.zeros((ROWS, 1), tl.float32)
    if CENTRED:
        shift = tl.div_rn(fold(total), tl.cast(width, tl.float32))
    for at in range(0, width, LANES):
        unit, g, weighted, present = _norm_terms(x, weight, cotangent, at + lanes, live, width, mean, gain)
        tl.store(of_x + at + lanes, (weighted - shift - unit * slope) * gain, present)
        if weight_terms is not None:
            tl.store(weight_terms + rows * width + at + lanes, g * unit, present)


@triton.jit
def _peak_and_total(x, live, lanes, width):
    """The largest of each row, and the sum of exp(x − that)."""
    largest = tl.full((live.shape[0], lanes.shape[1]), -float("inf"), tl.float32)
    for at in range(0, width, lanes.shape[1]):
        largest = tl.maximum(largest, _read(x + at + lanes, live & (at + lanes < width), -float("inf")))
    peak = tl.max(largest, 1, keep_dims=True)
    total = tl.zeros(largest.shape, tl.float32)
    for at in range(0, width, lanes.shape[1]):
        total += libdevice.exp(_read(x + at + lanes, live & (at + lanes < width), -float("inf")) - peak)
    return peak, fold(total)


@triton.jit(do_not_specialize=["count"])
def softmax(x, targets, out, count, width, KIND: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr):
    rows, live, lanes = _tile(count, ROWS, LANES)
    x += rows * width
    peak, total = _peak_and_total(x, live, lanes, width)
    if KIND == CROSS_ENTROPY:
        picked = _read(x + tl.load(targets + rows, live, 0), live)
        tl.store(out + rows, libdevice.log(total) - (picked - peak), live)
    else:
        share, log_total = tl.div_rn(tl.full(total.shape, 1.0, tl.float32), total), libdevice.log(total)
        for at in range(0, width, LANES):
            present = live & (at + lanes < width)
            shifted = _read(x + at + lanes, present) - peak
            y = libdevice.exp(shifted) * share if KIND == SOFTMAX else shifted - log_total
            tl.store(out + rows * width + at + lanes, y, present)


@triton.jit(do_not_specialize=["count"])
def softmax_gradient(
    x, targets, cotangent, of_x, count, width,
    KIND: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """The weights are computed again from x, since a 16-bit result has lost their digits."""
    rows, live, lanes = _tile(count, ROWS, LANES)
    x, of_x = x + rows * width, of_x + rows * width
    peak, total = _peak_and_total(x, live, lanes, width)
    share = tl.div_rn(tl.full(total.shape, 1.0, tl.float32), total)
    if KIND == CROSS_ENTROPY:
        target, spread = tl.load(targets + rows, live, 0), _read(cotangent + rows, live)
    else:
        cotangent += rows * width
        terms = tl.zeros((ROWS, LANES), tl.float32)
        for at in range(0, width, LANES):
            present = live & (at + lanes < width)
            g = _read(cotangent + at + lanes, present)
            if KIND == SOFTMAX:
                g *= libdevice.exp(_read(x + at + lanes, present, -float("inf")) - peak) * share
            terms += g
        spread = fold(terms)
    for at in range(0, width, LANES):
        present = live & (at + lanes < width)
        weights = libdevice.exp(_read(x + at + lanes, present) - peak) * share
        if KIND == CROSS_ENTROPY:
            gradient = weights * spread - tl.where(at + lanes == target, spread, 0.0)
        elif KIND == SOFTMAX:
            gradient = weights * (_read(cotangent + at + lanes, present) - spread)
        else:
            gradient = _read(cotangent + at + lanes, present) - weights * spread
        tl.store(of_x + at + lanes, gradient, present)
