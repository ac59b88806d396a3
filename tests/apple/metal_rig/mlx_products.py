"""How MLX launches a matrix product on an M1, after mlx/backend/metal/matmul.cpp."""

import math

import numpy as np

from .gpu import MOST_PRODUCTS, TooLarge, blank, ceil_div, dense, steps
from .mlx_reductions import reduce

_LONGEST_TILE = 64


def matmul(gpu, a, b, c=None, alpha=1.0, beta=0.0):
    """alpha·a·b + beta·c, for operands whose batches are already broadcast."""
    shape = (*a.shape[:-1], b.shape[-1])
    if math.prod(shape) * a.shape[-1] > MOST_PRODUCTS:
        raise TooLarge
    if not any(b.strides[:-2]) and a.flags.c_contiguous:
        a, b = a.reshape(-1, a.shape[-1]), b[(0,) * (b.ndim - 2)]
    (a, a_turned), (b, b_turned) = _stack(a), _stack(b)
    (batch, m, k), n = a.shape, b.shape[-1]
    out = blank((batch, m, n), a.dtype)
    epilogue = {"alpha": alpha, "beta": beta, "C": None if c is None else dense(c).reshape(out.shape)}
    if out.size == 1 and c is None and a.dtype != np.complex64:
        out[...] = _dot(gpu, a, b)
    elif n == 1:
        _gemv(gpu, a, a_turned, b, out, epilogue)
    elif m == 1:
        _gemv(gpu, b.swapaxes(1, 2), not b_turned, a, out, epilogue)
    else:
        few_tiles = batch == 1 and ceil_div(m, 16) * ceil_div(n, 16) <= 1024
        launch = _split_gemm if few_tiles and k >= max(m, n, 128) else _gemm
        sizes = {"M": m, "N": n, "K": k, "lda": m if a_turned else k, "ldb": k if b_turned else n}
        a, b = _with_slack(a, a_turned), _with_slack(b, b_turned)
        launch(gpu, "nt"[a_turned] + "nt"[b_turned], a, b, out, sizes | {"swizzle_log": 0}, epilogue)
    return out.reshape(shape)


def _stack(x):
    """Dense matrices along one axis, and whether they lie column by column."""
    turned = steps(x)[-2] == 1 != steps(x)[-1] and 1 not in x.shape[-2:]
    lying = x.swapaxes(-1, -2) if turned else x
    lying = dense(lying).reshape(-1, *lying.shape[-2:])
    return lying.swapaxes(1, 2) if turned else lying, turned


def _with_slack(x, turned):
    """A thread past the last row still reads its first element, and drops it. Only a CPU minds."""
    lying = x.swapaxes(1, 2) if turned else x
    memory = np.zeros(x.size + _LONGEST_TILE * (lying.shape[2] + 1), x.dtype)
    memory[: x.size] = lying.reshape(-1)
    return memory


def _dot(gpu, a, b):
    parts = blank(ceil_div(a.size, 32 * 512), np.float32)
    name = f"dot_product_{a.dtype.name}_it32_tg512_sg16"
    gpu.run_groups(name, parts.size, 512, a=a, b=b, output=parts, n=a.size)
    return reduce(gpu, "sum", parts, [0], np.float32)


def _gemv(gpu, matrix, turned, vector, out, epilogue):
    batch, rows, k = matrix.shape
    each = 4 if rows >= 4 else 1
    if turned:
        sm, sn = (4, 8) if k >= 8192 and rows >= 2048 else (8, 4)
        bm, bn, tm, tn = 1, 16 if rows >= 2048 else 4 if rows >= 512 else 2, 4, each
    else:
        sm, sn = (8, 4) if k <= 64 else (1, 32)
        bm, bn = (1, 1) if k <= 64 else (1, 8) if k >= 16 * rows else (8 if rows >= 4096 else 4, 1)
        tm, tn = each, 4
    tiling = f"bm{bm}_bn{bn}_sm{sm}_sn{sn}_tm{tm}_tn{tn}"
    gpu.run_groups(
        f"gemv{'_t' * turned}_{out.dtype.name}_{tiling}_nc0_axpby{int(epilogue['C'] is not None)}",
        (ceil_div(rows, bn * sn * tn if turned else bm * sm * tm), 1, batch),
        (32, bn, bm),
        **{"mat": matrix, "in_vec": vector, "bias": epilogue["C"], "out_vec": out, **epilogue},
        **{"in_vec_size": k, "out_vec_size": rows, "batch_ndim": 1, "batch_shape": batch, "bias_stride": 1},
        **{"vector_batch_stride": k, "matrix_batch_stride": rows * k, "bias_batch_stride": rows},
        # MLX has spelt it both ways.
        **dict.fromkeys(("marix_ld", "matrix_ld"), rows if turned else k),
    )


def _gemm(gpu, turns, a, b, out, sizes, epilogue):
    (batch, m, n), k, kind = out.shape, sizes["K"], out.dtype.name
    if kind == "complex64":
        bm, bn, bk, wm, wn = 64, 32, 8, 4, 1
    elif turns == "nt":
        bm, bn, bk, wm, wn = 64, 32, 32, 2, 2
    else:
        bm, bn, bk, wm, wn = 64, 64, 16, 2 if kind == "float32" else 1, 2
    params = sizes | {"ldd": n, "tiles_n": ceil_div(n, bn), "tiles_m": ceil_div(m, bm), "batch_ndim": 1}
    params |= {"batch_stride_a": m * k, "batch_stride_b": k * n, "batch_stride_d": m * n}
    adds = epilogue["C"] is not None
    gpu.run_groups(
        f"steel_gemm_fused_{turns}_{kind}_{kind}_bm{bm}_bn{bn}_bk{bk}_wm{wm}_wn{wn}",
        (params["tiles_n"], params["tiles_m"], batch),
        (32, wn, wm),
        **{"A": a, "B": b, "C": epilogue["C"], "D": out, "use_out_source": adds},
        **{"align_M": m % bm == 0, "align_N": n % bn == 0, "align_K": k % bk == 0},
        params=params | {"gemm_k_iterations_aligned": k // bk},
        addmm_params=epilogue | {"ldc": n, "fdc": 1, "batch_stride_c": m * n},
        do_axpby=adds and (epilogue["alpha"], epilogue["beta"]) != (1, 1),
    )


def _split_gemm(gpu, turns, a, b, out, sizes, epilogue):
    (_, m, n), k, kind = out.shape, sizes["K"], out.dtype.name
    bm, bn = (16 if side < 40 else 32 for side in (m, n))
    wanted = k // 16 // (ceil_div(m, 32) * ceil_div(n, 32))
    parts = min(max(2, 1 << max(wanted - 1, 0).bit_length()), 32)
    partial, rounds = blank((parts, m, n), np.result_type(np.float32, out.dtype)), k // 16 // parts
    params = sizes | {"ldc": n, "tiles_n": ceil_div(n, bn), "tiles_m": ceil_div(m, bm)}
    params |= {"split_k_partitions": parts, "split_k_partition_stride": m * n}
    params |= {"split_k_partition_size": rounds * 16, "gemm_k_iterations_aligned": rounds}
    fit = f"MN_{'nt'[m % bm == n % bn == 0]}aligned_K_{'nt'[k % 16 == 0]}aligned"
    name = f"steel_gemm_splitk_{turns}_{kind}_{partial.dtype.name}_bm{bm}_bn{bn}_bk16_wm2_wn2_{fit}"
    groups = params["tiles_n"], params["tiles_m"], parts
    gpu.run_groups(name, groups, (32, 2, 2), A=a, B=b, C=partial, params=params)
    name = f"steel_gemm_splitk_accum_{kind}_{partial.dtype.name}" + "_axbpy" * (epilogue["C"] is not None)
    arguments = {"C_split": partial, "D": out, "k_partitions": parts, "partition_stride": m * n}
    gpu.run_threads(name, (n, m), (32, 32), ldd=n, ldc=n, fdc=1, **arguments, **epilogue)
