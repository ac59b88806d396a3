"""Matrix products in which one program owns an output tile and walks all of K in order.

An element's sum therefore depends on its row of A and its column of B, and on nothing else:
not on the tile's shape, the grid, or the way the operands reach the multiprocessor.
"""

# Triton reads annotations as types of the kernel's arguments, so only constants carry one.
# mypy: allow-untyped-defs

import triton
import triton.language as tl


@triton.jit
def _blocks(length, BLOCK: tl.constexpr):
    return (length - 1) // BLOCK + 1  # tl.cdiv overflows just under 2^31


@triton.jit
def _locate(tile, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """A tile's matrix, row and column among the tiles. Bands of eight tile rows share B in the L2 cache."""
    tiles_m, tiles_n = _blocks(M, BLOCK_M), _blocks(N, BLOCK_N)
    matrix, tile = tile // (tiles_m * tiles_n), tile % (tiles_m * tiles_n)
    band, tile = tile // (8 * tiles_n), tile % (8 * tiles_n)
    height = tl.minimum(tiles_m - 8 * band, 8)
    return matrix, 8 * band + tile % height, tile // height


@triton.jit
def _rounded(total, dtype: tl.constexpr):
    # A sum that underflows to -0 turns into +0 on meeting the zeros that fill K's last block.
    # Adding zero does that always, whatever the block's depth.
    return (total + 0.0).to(dtype)


@triton.jit
def strided_product(
    a, b, out, M, N, K, inner_count,
    a_outer, a_inner, a_row, a_column,
    b_outer, b_inner, b_row, b_column,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    WHOLE_K: tl.constexpr, STORE_TRANSPOSED: tl.constexpr,
):  # fmt: skip
    """Operands of any strides, with an outer and an inner batch axis. Offsets are 64-bit."""
    matrix, tile_m, tile_n = _locate(tl.program_id(0), M, N, BLOCK_M, BLOCK_N)
    outer, inner = (matrix // inner_count).to(tl.int64), (matrix % inner_count).to(tl.int64)
    rows = (tile_m.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (tile_n.to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    depth = tl.arange(0, BLOCK_K)
    a += outer * a_outer + inner * a_inner + rows * a_row + depth.to(tl.int64)[None, :] * a_column
    b += outer * b_outer + inner * b_inner + columns * b_column + depth.to(tl.int64)[:, None] * b_row

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(_blocks(K, BLOCK_K)):
        in_a, in_b = rows < M, columns < N
        if not WHOLE_K:
            in_k = depth < K - step * BLOCK_K
            in_a, in_b = in_a & in_k[None, :], in_b & in_k[:, None]
        total = tl.dot(tl.load(a, in_a, 0.0), tl.load(b, in_b, 0.0), total, input_precision="ieee")
        a += BLOCK_K * tl.cast(a_column, tl.int64)
        b += BLOCK_K * tl.cast(b_row, tl.int64)

    if STORE_TRANSPOSED:
        out += (matrix.to(tl.int64) * N + columns) * M + rows
    else:
        out += (matrix.to(tl.int64) * M + rows) * N + columns
    tl.store(out, _rounded(total, out.dtype.element_ty), (rows < M) & (columns < N))


@triton.jit
def _fetch(source, matrix, row, column, ROWS: tl.constexpr, COLUMNS: tl.constexpr, TRANSPOSED: tl.constexpr):
    if TRANSPOSED:
        block = source.load([matrix, column, row]).reshape(COLUMNS, ROWS).T
    else:
        block = source.load([matrix, row, column]).reshape(ROWS, COLUMNS)
    return block


@triton.jit(do_not_specialize=["M", "N", "K", "tiles"])
def bulk_product(
    a, b, out, M, N, K, tiles,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    A_TRANSPOSED: tl.constexpr, B_TRANSPOSED: tl.constexpr,
):  # fmt: skip
    """Operands as 3-D tensor descriptors, for Hopper's copy engine, which fills the edges with zeros.

    A program takes tile after tile, so that one's store overlaps the next one's loads.
    """
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        matrix, tile_m, tile_n = _locate(tile, M, N, BLOCK_M, BLOCK_N)
        row, column = tile_m * BLOCK_M, tile_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for step in range(_blocks(K, BLOCK_K)):
            left = _fetch(a, matrix, row, step * BLOCK_K, BLOCK_M, BLOCK_K, A_TRANSPOSED)
            right = _fetch(b, matrix, step * BLOCK_K, column, BLOCK_K, BLOCK_N, B_TRANSPOSED)
            total = tl.dot(left, right, total, input_precision="ieee")
        out.store([matrix, row, column], _rounded(total, out.dtype).reshape(1, BLOCK_M, BLOCK_N))
