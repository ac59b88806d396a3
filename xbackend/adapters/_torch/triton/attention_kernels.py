"""Attention in which a program owns a tile of queries, and walks the keys in fixed blocks, in order.

A block that a query can't see changes nothing for it. So its bits depend on its own keys alone, and decoding
equals prefill. The blocks start at the first key that the mask leaves it, so left padding moves no bit.

Scores are in units of log 2. All heads have one width, a power of two, and dense rows.
"""

# Triton reads annotations as types of the kernel's arguments, so only constants carry one.
# mypy: allow-untyped-defs

import triton
import triton.language as tl

from .row_kernels import fold

LOG2_E = tl.constexpr(1.4426950408889634)
INF = tl.constexpr(float("inf"))
# A float mask below this is taken for padding in placing the blocks. Its keys are computed all the same.
PADDING = tl.constexpr(-1000.0)
_LENGTHS = ["groups", "share", "queries", "keys", "reach"]
_MASK_STRIDES = ["mask_batch", "mask_head", "mask_row", "mask_key"]


@triton.jit
def _dot(a, b, total=None):
    return tl.dot(a, b, total, input_precision="ieee")


@triton.jit
def _masked(scores, mask, seen):
    """`mask` is an address for each score, or None. `seen` is what the lengths and causality allow."""
    if mask is not None:
        if mask.dtype.element_ty == tl.uint8:
            seen &= tl.load(mask, seen, 0) != 0
        else:
            added = tl.load(mask, seen, -INF).to(tl.float32)
            seen &= added != -INF
            scores += tl.maximum(added * LOG2_E, -3.4e38, tl.PropagateNan.ALL)
    return tl.where(seen, scores, -INF), seen


@triton.jit
def _block(x, row_stride, places, length, WIDTH: tl.constexpr, CHECKED: tl.constexpr = True):
    addresses = x + places.to(tl.int64)[:, None] * row_stride + tl.arange(0, WIDTH)[None, :]
    if CHECKED:
        block = tl.load(addresses, ((places >= 0) & (places < length))[:, None], 0.0)
    else:
        block = tl.load(addresses)
    return block


@triton.jit
def _scores(q, k, k_row, mask, mask_key, places, keys, last, scale, CHECKED: tl.constexpr):
    scores = _dot(q, _block(k, k_row, places, keys, q.shape[1], CHECKED).T) * scale
    seen = (places[None, :] >= 0) & (places[None, :] <= last[:, None])
    if mask is not None:
        scores, seen = _masked(scores, mask[:, None] + places.to(tl.int64)[None, :] * mask_key, seen)
    elif CHECKED:
        scores = tl.where(seen, scores, -INF)
    return scores, seen


@triton.jit
def _walk(
    peak, total, out, q, k, k_row, v, v_row, mask, mask_key, begin, end, keys, last, scale,
    KEYS: tl.constexpr, CHECKED: tl.constexpr, FINITE: tl.constexpr,
):  # fmt: skip
    """The online softmax from `begin` to `end`. With FINITE, a value that isn't counts as 0."""
    # The weights are summed by a product too, since the order of `tl.sum` follows the tile.
    ones = tl.full((KEYS, 16), 1.0, tl.float32).to(q.dtype)
    for at in range(begin, end, KEYS):
        places = at + tl.arange(0, KEYS)
        scores, _ = _scores(q, k, k_row, mask, mask_key, places, keys, last, scale, CHECKED)
        higher = tl.maximum(peak, tl.max(scores, 1))
        base = tl.where(higher == -INF, 0.0, higher)
        weights, decay = tl.exp2(scores - base[:, None]).to(q.dtype), tl.exp2(peak - base)[:, None]
        values = _block(v, v_row, places, keys, out.shape[1], CHECKED)
        if FINITE:
            values = tl.where(tl.abs(values.to(tl.float32)) < INF, values, 0.0).to(q.dtype)
        peak, total, out = higher, _dot(weights, ones, total * decay), _dot(weights, values, out * decay)
    return peak, total, out


@triton.jit
def _with_infinities(out, q, k, k_row, v, v_row, mask, mask_key, end, keys, last, scale, peak):
    """Adds the values that aren't finite, to the rows that give them weight."""
    for at in tl.range(0, end, 16, num_stages=1):
        places = at + tl.arange(0, 16)
        scores, _ = _scores(q, k, k_row, mask, mask_key, places, keys, last, scale, True)
        reads = (tl.exp2(scores - peak[:, None]) > 0).to(tl.float16)
        values = _block(v, v_row, places, keys, out.shape[1]).to(tl.float32)
        out += tl.where(tl.dot(reads, tl.where(values < INF, 0.0, 1.0).to(tl.float16)) > 0, INF, 0.0)
        out -= tl.where(tl.dot(reads, tl.where(values > -INF, 0.0, 1.0).to(tl.float16)) > 0, INF, 0.0)
    return out


@triton.jit
def _extent(mask, mask_key, last, keys):
    """For each row, the first key that it sees, the first that isn't padding, and the last that it sees."""
    first = tl.full(last.shape, keys, tl.int32)
    anchor, final = first, tl.full(last.shape, -1, tl.int32)
    for at in range(0, tl.max(last) + 1, 64):
        places = (at + tl.arange(0, 64))[None, :]
        addresses = mask[:, None] + places.to(tl.int64) * mask_key
        added, seen = _masked(tl.zeros(addresses.shape, tl.float32), addresses, places <= last[:, None])
        first = tl.minimum(first, tl.min(tl.where(seen, places, keys), 1))
        anchor = tl.minimum(anchor, tl.min(tl.where(added > PADDING, places, keys), 1))
        final = tl.maximum(final, tl.max(tl.where(seen, places, -1), 1))
    return first, tl.where(anchor < keys, anchor, first), final


@triton.jit
def _query_tile(groups, share, queries, keys, reach, ROWS: tl.constexpr):
    """The query heads that share a key head are more rows of one tile. The longest walks start first."""
    tiles = (queries * share - 1) // ROWS + 1
    pairs = tl.num_programs(0) // tiles
    tile, pair = tiles - 1 - tl.program_id(0) // pairs, (tl.program_id(0) % pairs).to(tl.int64)
    rows = tile * ROWS + tl.arange(0, ROWS)
    position, head = rows // share, pair % groups * share + rows % share
    last = tl.where(position < queries, tl.minimum(position + reach, keys - 1), -1)
    flat = (pair * share + rows % share) * queries + position
    return pair // groups, pair % groups, head, position.to(tl.int64), position < queries, last, flat


@triton.jit
def _rows_at(addresses, live, WIDTH: tl.constexpr):
    return tl.load(addresses[:, None] + tl.arange(0, WIDTH)[None, :], live[:, None], 0.0)


@triton.jit(do_not_specialize=_LENGTHS + _MASK_STRIDES)
def forward(
    q, k, v, mask, result, statistics, scale, groups, share, queries, keys, reach,
    q_batch, q_head, q_row, k_batch, k_head, k_row, v_batch, v_head, v_row,
    mask_batch, mask_head, mask_row, mask_key,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """Query i sees no key past i + `reach`. `statistics` gets each row's largest score and 1 over its sum."""
    batch, group, head, position, live, last, flat = _query_tile(groups, share, queries, keys, reach, ROWS)
    query = _rows_at(q + batch * q_batch + head * q_head + position * q_row, live, WIDTH)
    k, v = k + batch * k_batch + group * k_head, v + batch * v_batch + group * v_head
    scale *= LOG2_E
    first = tl.zeros((ROWS,), tl.int32)
    anchor = first
    if mask is not None:
        mask += batch * mask_batch + head * mask_head + position * mask_row
        first, anchor, last = _extent(mask, mask_key, last, keys)
    sees = last >= 0
    # A row that sees nothing joins the first walk.
    phases = tl.where(sees, anchor % KEYS, tl.min(tl.where(sees, anchor % KEYS, KEYS - 1)))
    phases = tl.where(live, phases, KEYS)
    result += ((batch * queries + position) * groups * share + head) * WIDTH

    # Rows whose blocks start at different places take a walk each.
    phase = tl.min(phases)
    while phase < KEYS:
        own = phases == phase
        begin = 0
        if mask is not None:
            begin = (tl.min(tl.where(own, first, keys)) - phase + KEYS) // KEYS * KEYS + phase - KEYS
        end = tl.max(tl.where(own, last, -1)) + 1
        peak = tl.full((ROWS,), -INF, tl.float32)
        total, out = tl.zeros((ROWS, 16), tl.float32), tl.zeros((ROWS, WIDTH), tl.float32)
        edge = begin
        if mask is None:
            edge = tl.maximum(tl.min(tl.where(live, last, keys)) + 1, 0) // KEYS * KEYS
            peak, total, out = _walk(
                peak, total, out, query, k, k_row, v, v_row, mask, mask_key, begin, edge, keys, last, scale,
                KEYS, False, False,
            )  # fmt: skip
        peak, total, out = _walk(
            peak, total, out, query, k, k_row, v, v_row, mask, mask_key, edge, end, keys, last, scale,
            KEYS, True, False,
        )  # fmt: skip
        # 0 × inf is NaN, which would let a value spoil the rows that can't see it.
        if tl.max(tl.where(own[:, None] & (out != out), 1, 0)) > 0:
            peak, total, out = _walk(
                tl.full((ROWS,), -INF, tl.float32), tl.zeros_like(total), tl.zeros_like(out),
                query, k, k_row, v, v_row, mask, mask_key, begin, end, keys, last, scale, KEYS, True, True,
            )  # fmt: skip
            out = _with_infinities(
                out, query, k, k_row, v, v_row, mask, mask_key, end, keys, last, scale, peak
            )
        share_of_one = tl.where(sees, tl.div_rn(tl.full((ROWS,), 1.0, tl.float32), tl.max(total, 1)), 0.0)
        out = tl.where(sees[:, None], out * share_of_one[:, None] + 0.0, 0.0)
        tl.store(result[:, None] + tl.arange(0, WIDTH)[None, :], out, own[:, None])
        if statistics is not None:
            tl.store(statistics + 3 * flat, tl.where(sees, peak, 0.0), own)
            tl.store(statistics + 3 * flat + 1, share_of_one, own)
        phase = tl.min(tl.where(phases > phase, phases, KEYS))


@triton.jit(do_not_specialize=_LENGTHS + _MASK_STRIDES)
def query_gradient(
    q, k, v, mask, result, cotangent, statistics, of_q, scale, groups, share, queries, keys, reach,
    q_batch, q_head, q_row, k_batch, k_head, k_row, v_batch, v_head, v_row,
    mask_batch, mask_head, mask_row, mask_key, g_batch, g_head, g_row,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """It leaves each row's cotangent · result in `statistics`, for `key_gradients`."""
    batch, group, head, position, live, last, flat = _query_tile(groups, share, queries, keys, reach, ROWS)
    query = _rows_at(q + batch * q_batch + head * q_head + position * q_row, live, WIDTH)
    g = _rows_at(cotangent + batch * g_batch + head * g_head + position * g_row, live, WIDTH)
    k, v = k + batch * k_batch + group * k_head, v + batch * v_batch + group * v_head
    if mask is not None:
        mask += batch * mask_batch + head * mask_head + position * mask_row
    place = (batch * queries + position) * groups * share + head
    out = _rows_at(result + place * WIDTH, live, WIDTH)
    along = fold(g.to(tl.float32) * out.to(tl.float32))
    statistics += 3 * flat[:, None]
    tl.store(statistics + 2, along, live[:, None])
    peak, share_of_one = tl.load(statistics, live[:, None], 0.0), tl.load(statistics + 1, live[:, None], 0.0)

    total = tl.zeros((ROWS, WIDTH), tl.float32)
    for at in range(0, tl.max(last) + 1, KEYS):
        places = at + tl.arange(0, KEYS)
        block = _block(k, k_row, places, keys, WIDTH)
        scores, seen = _dot(query, block.T) * (scale * LOG2_E), places[None, :] <= last[:, None]
        if mask is None:
            scores, seen = _masked(scores, None, seen)
        else:
            scores, seen = _masked(scores, mask[:, None] + places.to(tl.int64)[None, :] * mask_key, seen)
        of_weights = _dot(g, _block(v, v_row, places, keys, WIDTH).T)
        of_scores = tl.where(seen, tl.exp2(scores - peak) * share_of_one * (of_weights - along), 0.0)
        total = _dot(of_scores.to(block.dtype), block, total)
    tl.store(of_q + place[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :], total * scale + 0.0, live[:, None])


@triton.jit(do_not_specialize=_LENGTHS + _MASK_STRIDES)
def key_gradients(
    q, k, v, mask, cotangent, statistics, of_k, of_v, scale, groups, share, queries, keys, reach,
    q_batch, q_head, q_row, k_batch, k_head, k_row, v_batch, v_head, v_row,
    mask_batch, mask_head, mask_row, mask_key, g_batch, g_head, g_row,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """A program owns a tile of keys, and walks the queries of each head that shares them, in order."""
    pairs = tl.num_programs(0) // ((keys - 1) // KEYS + 1)
    start, pair = tl.program_id(0) // pairs * KEYS, (tl.program_id(0) % pairs).to(tl.int64)
    batch, group, places = pair // groups, pair % groups, start + tl.arange(0, KEYS)
    key = _block(k + batch * k_batch + group * k_head, k_row, places, keys, WIDTH)
    value = _block(v + batch * v_batch + group * v_head, v_row, places, keys, WIDTH)
    key_total, value_total = tl.zeros((KEYS, WIDTH), tl.float32), tl.zeros((KEYS, WIDTH), tl.float32)
    for member in range(share):
        head, own = group * share + member, statistics + 3 * (pair * share + member) * queries
        for at in range(tl.maximum(start - reach, 0) // ROWS * ROWS, queries, ROWS):
            position = at + tl.arange(0, ROWS)
            query = _block(q + batch * q_batch + head * q_head, q_row, position, queries, WIDTH)
            g = _block(cotangent + batch * g_batch + head * g_head, g_row, position, queries, WIDTH)
            rows, live = own + 3 * position[None, :], position[None, :] < queries
            seen = live & (places[:, None] < keys) & (places[:, None] <= position[None, :] + reach)
            scores = _dot(key, query.T) * (scale * LOG2_E)
            if mask is None:
                scores, seen = _masked(scores, None, seen)
            else:
                lines = mask + batch * mask_batch + head * mask_head + position.to(tl.int64) * mask_row
                scores, seen = _masked(scores, lines[None, :] + places.to(tl.int64)[:, None] * mask_key, seen)
            weights = tl.exp2(scores - tl.load(rows, live, 0.0)) * tl.load(rows + 1, live, 0.0)
            value_total = _dot(weights.to(g.dtype), g, value_total)
            of_scores = tl.where(seen, weights * (_dot(value, g.T) - tl.load(rows + 2, live, 0.0)), 0.0)
            key_total = _dot(of_scores.to(query.dtype), query, key_total)
    place, present = ((batch * keys + places) * groups + group)[:, None], places[:, None] < keys
    tl.store(of_k + place * WIDTH + tl.arange(0, WIDTH)[None, :], key_total * scale + 0.0, present)
    tl.store(of_v + place * WIDTH + tl.arange(0, WIDTH)[None, :], value_total + 0.0, present)
