"""`rope`, `dropout` and Adam's step, each in one pass. They take the steps of the ops' bodies, in float32."""

# Triton reads annotations as types of the kernel's arguments, so only constants carry one.
# mypy: allow-untyped-defs

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit(do_not_specialize=["heads", "length"])
def rope(
    x, out, frequencies, offsets, offset, direction, heads, length, half, x_batch, x_head, x_row,
    INTERLEAVED: tl.constexpr, HEADS: tl.constexpr, PAIRS: tl.constexpr,
):  # fmt: skip
    """A program turns some pairs of one position in every head, so that it takes each sine once."""
    blocks = (half - 1) // PAIRS + 1
    line = (tl.program_id(0) // blocks).to(tl.int64)
    batch, position = line // length, line % length
    pairs = tl.program_id(0) % blocks * PAIRS + tl.arange(0, PAIRS)[None, :]
    if offsets is not None:
        offset = tl.load(offsets + batch)
    angles = (position.to(tl.float32) + offset) * tl.load(frequencies + pairs, pairs < half, 0.0)
    cos, sin = libdevice.cos(angles), libdevice.sin(angles) * direction
    if INTERLEAVED:
        firsts, seconds = 2 * pairs, 2 * pairs + 1
    else:
        firsts, seconds = pairs, pairs + half
    for at in range(0, heads, HEADS):
        head = (at + tl.arange(0, HEADS)).to(tl.int64)[:, None]
        present = (head < heads) & (pairs < half)
        source = x + batch * x_batch + head * x_head + position * x_row
        target = out + ((batch * heads + head) * length + position) * half * 2
        first = tl.load(source + firsts, present, 0.0).to(tl.float32)
        second = tl.load(source + seconds, present, 0.0).to(tl.float32)
        tl.store(target + firsts, first * cos - second * sin, present)
        tl.store(target + seconds, first * sin + second * cos, present)


@triton.jit
def _mixed(bits, key, FACTOR: tl.constexpr):
    bits += key.to(tl.uint32)
    return (bits ^ (bits >> 15)) * FACTOR


@triton.jit(do_not_specialize=["first_key", "second_key", "least"])
def dropout(
    x, out, count, gain, first_key, second_key, least,
    FIRST_FACTOR: tl.constexpr, SECOND_FACTOR: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The keys and `least` come with 2³² added, so that each has one type whatever the seed."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    bits = _mixed(_mixed(places.to(tl.uint32), first_key, FIRST_FACTOR), second_key, SECOND_FACTOR)
    scaled = tl.load(x + places, places < count).to(tl.float32) * gain
    tl.store(out + places, tl.where(bits.to(tl.int64) >= least - 2**32, scaled, 0.0), places < count)


@triton.jit
def adam(
    weights, grads, means, squares, count, decay, first, first_rest, second, second_rest, eps, rate,
    DECOUPLED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """`decay` multiplies the parameter if DECOUPLED, and else is its share in the gradient."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    present = places < count
    param, grad = (
        tl.load(weights + places, present).to(tl.float32),
        tl.load(grads + places, present).to(tl.float32),
    )
    if DECOUPLED:
        param *= decay
    else:
        grad = tl.where(decay == 0, grad, grad + param * decay)
    mean = tl.load(means + places, present) * first + grad * first_rest
    square = tl.load(squares + places, present) * second + grad * grad * second_rest
    moved = param + tl.div_rn(mean, tl.sqrt_rn(square) + eps) * rate
    tl.store(weights + places, tl.where(rate == 0, param, moved), present)
    tl.store(means + places, mean, present)
    tl.store(squares + places, square, present)
