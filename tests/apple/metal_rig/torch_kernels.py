"""How torch launches its other kernels on MPS, after the files in aten/src/ATen/native/mps/operations.

Where torch picks among kernels for speed, by shape or by chip, these rules take the plain ones.
"""

import math
from functools import partial

import numpy as np
from scipy.linalg.lapack import sorgqr

from .gpu import MOST_PRODUCTS, MOST_THREADS, TooLarge, blank, ceil_div, dense, steps, whole_simd_groups
from .scans import scan
from .torch_elementwise import ELEMENTWISE, type_name

_ERRORS = np.zeros(2**16, np.uint8)


def _kept_shape(x, dims):
    axes = {at % max(x.ndim, 1) for at in np.atleast_1d(() if dims is None else dims)} or range(x.ndim)
    return [1 if at in axes else n for at, n in enumerate(x.shape)]


def _reduce(stem, gpu, out, x, dims=None, keepdim=False, *, dtype=None, p=0):
    """`p` is a norm's order, or a sum's divisor."""
    target = out.view(np.uint8) if out.dtype == bool else out
    kinds = f"{type_name(x)}_{type_name(target)}"
    if x.ndim == 0 or not gpu.has(f"{stem}_{kinds}"):
        return None
    x, kept = dense(x), target.reshape(_kept_shape(x, dims))
    terms = x.size // out.size
    if stem == "sum_reduction" and terms == x.shape[-1] and kept.shape[-1] == 1 < out.size:
        arguments = {"input": x, "output": target, "sizes": (out.size, terms), "divisor": p}
        gpu.run_groups(f"{stem}_inner_{kinds}", ceil_div(out.size, 8), 256, **arguments)
        return out
    params = {
        "p": p,
        "reduction_size": terms,
        "ndim": x.ndim,
        "input_sizes": x.shape,
        "input_strides": steps(x),
    }
    params |= {"output_sizes": kept.shape, "output_strides": steps(kept)}
    gpu.run_groups(
        f"{stem}_{kinds}", out.size, whole_simd_groups(terms), input=x, output=target, params=params
    )
    return out


def _sum(gpu, out, x, dims=None, keepdim=False, *, dtype=None, p=0):
    if out.size == 1 and x.size > 8 * MOST_THREADS and x.dtype == out.dtype:
        most = min(512, ceil_div(x.size, 8 * MOST_THREADS))
        parts = next(count for count in range(most, 0, -1) if x.size % count == 0)
        sums = blank(parts, np.result_type(np.float32, x.dtype))
        x, dims = _reduce("sum_reduction", gpu, sums, x.reshape(parts, -1, 1), [1]), None
    return _reduce("sum_reduction", gpu, out, x, dims, p=p)


def _mean(gpu, out, x, *options, dtype=None):
    return _sum(gpu, out, x, *options, p=x.size // out.size)


def _arg_reduce(stem, gpu, out, x, dim=None, keepdim=False):
    return _reduce(stem, gpu, out, x.reshape(-1) if dim is None else x, dim)


def _norm(gpu, out, x, order=2, dims=None, keepdim=False, *, dtype=None):
    return _reduce("norm", gpu, out, x, dims, p=order)


def _logsumexp(gpu, out, x, dims, keepdim=False):
    """torch composes it of kernels, in the operand's dtype."""
    if x.ndim == 0 or x.dtype != out.dtype or x.dtype == np.complex64:
        return None

    def step(op, shape, *operands):
        return KERNELS[op](gpu, blank(shape, x.dtype), *operands)

    kept = _kept_shape(x, dims)
    largest = step("amax", kept, x, dims)
    largest[np.isinf(largest)] = 0
    total = step("sum", kept, step("exp", x.shape, step("sub", x.shape, x, largest)), dims)
    return step("add", kept, step("log", kept, total), largest).reshape(out.shape)


def _scan(stem, gpu, out, x, dim, *, dtype=None):
    names = [f"{stem}_{where}_{type_name(out)}" for where in ("innermost", "outer")]
    return scan(gpu, *names, x.astype(out.dtype), dim, out.dtype) if x.ndim and gpu.has(names[0]) else None


def _row_group(length):
    return whole_simd_groups(ceil_div(length, 4))


def _layer_norm(gpu, outputs, x, shape, weight, bias, eps):
    if any(given is not None and given.dtype != x.dtype for given in (weight, bias)):
        return None
    length, out = math.prod(shape), outputs[0]
    mean, scale = (blank(each.shape, x.dtype) for each in outputs[1:])
    arguments = {"input": dense(x), "output": out, "meanOut": mean, "rstdTensor": scale, "epsilon": eps}
    for name, given in (("weight", weight), ("bias", bias)):
        arguments |= {name: None if given is None else dense(given), f"use_{name}": given is not None}
    name = gpu.find(rf"layer_norm_{'single_row' if length <= 4096 else 'looped'}_(i32_)?{type_name(x)}")
    gpu.run_groups(name, x.size // length, _row_group(length), axis_size=length, **arguments)
    return out, mean, scale


def rms_norm(gpu, x, weight, eps):
    length, out = x.shape[-1], blank(x.shape, x.dtype)
    arguments = {
        "x": dense(x),
        "w": dense(weight),
        "out": out,
        "eps": eps,
        "axis_size": length,
        "w_stride": 1,
    }
    name = f"rms_norm_{'looped_' * (length > 4096)}{type_name(x)}"
    gpu.run_groups(name, x.size // length, _row_group(length), **arguments)
    return out


def attention(gpu, q, k, v, mask, causal, scale):
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    if q.size * keys > MOST_PRODUCTS:
        raise TooLarge
    q, k, v, out = dense(q), dense(k), dense(v), blank(q.shape, q.dtype)
    mask = None if mask is None else np.broadcast_to(dense(mask), (*q.shape[:3], keys))
    shared = {"gqa_factor": heads // k.shape[1], "scale": scale}
    strides = [steps(x) for x in (q, k, v)]
    mask_strides = [0] * 4 if mask is None else steps(mask)
    if queries <= 8:
        name = f"sdpa_vector_{type_name(q)}_{width}_{v.shape[-1]}_mask"
        name += "none" + "_causal" * causal if mask is None else type_name(mask)
        if queries > keys or not gpu.has(name):
            return None
        of_batch, of_head, of_row, _ = zip(*strides, strict=True)
        arguments = {"queries": q, "keys": k, "values": v, "out": out, "N": keys, "mask": mask, **shared}
        arguments |= {
            "qkv_head_strides": of_head,
            "qkv_seq_strides": of_row,
            "mask_strides": mask_strides[::-1],
        }
        arguments["qkv_batch_strides_heads"] = (*of_batch, heads)
        gpu.run_groups(name, (batch * heads, queries), MOST_THREADS, **arguments)
        return out
    kind = "bool_" if mask is not None and mask.dtype == bool else q.dtype.name
    options = f"hm{int(mask is not None)}_dc{int(causal)}_mask{kind}"
    name = gpu.find(rf"prefill_attention_{q.dtype.name}_bq\d+_bk\d+_bd{width}_wm\d_wn1_{options}")
    if width != v.shape[-1] or not gpu.has(name):
        return None
    rows, simd_groups = (int(name.partition(f"_{size}")[2].partition("_")[0]) for size in ("bq", "wm"))
    params = {"B": batch, "H": heads, "D": width, "qL": queries, "kL": keys, "softcapping": 1, **shared}
    tensors = {"Q": q, "K": k, "V": v, "O": out}
    params |= {f"{name}_strides": steps(x)[:3] for name, x in tensors.items()}
    arguments = {"params": params, "mask_params": {"M_strides": mask_strides}, "mask": mask, **tensors}
    gpu.run_groups(name, (ceil_div(queries, rows), heads, batch), (32, simd_groups), **arguments)
    return out


def _gemv(gpu, out, left, right):
    """A product with one row or one column. Other products are MPSGraph's."""
    right = right.reshape(len(right), -1)
    if 1 not in (len(left), right.shape[1]):
        return None
    matrix, vector = (right.T, left) if len(left) == 1 else (left, right)
    (rows, terms), turned = matrix.shape, not matrix.flags.c_contiguous
    name = gpu.find(rf"gemv_{'t' if turned else 'nt'}_{type_name(out)}_4_1_none(_xs)?")
    if not gpu.has(name):
        return None
    matrix = dense(matrix.T if turned else matrix)
    sizes = {"n": rows, "K": terms, "ld": matrix.shape[1], "ms": 1, "xs": 1, "bias_r": 0, "bias_c": 0}
    arguments = {"A": matrix, "B": matrix, "x": dense(vector), "y": out, "bias": None, "alpha_beta": (1, 0)}
    gpu.run_groups(name, ceil_div(rows, 32 if turned else 4), 4 * 32, gP=sizes, **arguments)
    return out


def _qr(gpu, outputs, x, mode="reduced"):
    (m, n), columns = x.shape[-2:], outputs[0].shape[-1]
    stack, fused = x.reshape(-1, m, n).copy(), gpu.has("linalg_qr_householder_float")
    if fused and min(m, n) > 512:
        return None
    if x.size * max(m, n) > MOST_PRODUCTS // 16:
        raise TooLarge
    q, work = blank((len(stack), m, m), x.dtype), blank((len(stack), m), x.dtype)
    if fused:
        r = blank(stack.shape, x.dtype)
        arguments = {"A": stack, "Q": q, "R": r, "info": _ERRORS, "params": {"m": m, "n": n}, "v_work": work}
        gpu.run_groups("linalg_qr_householder_float", len(stack), MOST_THREADS, **arguments)
    else:
        tau = blank((len(stack), min(m, n)), x.dtype)
        params = {
            "num_batch_dims": 1,
            "A_sizes": stack.shape,
            "A_strides": steps(stack),
            "tau_strides": steps(tau),
        }
        gpu.run_groups("geqrf_float", len(stack), MOST_THREADS, R=stack, tau=tau, params=params, v_work=work)
        # LAPACK multiplies the reflections out.
        q[..., : min(m, n)], r = stack[..., : min(m, n)], np.triu(stack)
        q = np.stack([sorgqr(*pair)[0] for pair in zip(q[..., :columns], tau, strict=True)])
    return q[..., :columns].reshape(outputs[0].shape), r[:, :columns].reshape(outputs[1].shape)


def _scatter_add(gpu, out, x, dim, index, source):
    if x.ndim == 0:
        return None
    out[...], index, source = x, dense(index), dense(source)
    arguments = {
        "output": out,
        "src": source,
        "index": index,
        "index_sizes": index.shape,
        "error_buf": _ERRORS,
    }
    arguments |= {"output_strides": steps(out), "src_strides": steps(source), "index_strides": steps(index)}
    arguments |= {"ndim_dim": (x.ndim, dim % x.ndim, 0), "dim_size": x.shape[dim], "tid_offset": 0}
    gpu.run_each(f"scatter_add_strided_{type_name(x)}_{type_name(index)}", index.size, **arguments)
    return out


def _index_put(gpu, out, x, indices, values, accumulate=False, unsafe=False):
    """Only the form that `take`'s gradient has: a sum, along one axis."""
    *skipped, index = indices
    if not accumulate or any(each is not None for each in skipped) or index.dtype != np.int64:
        return None
    axis, index, size = len(skipped), dense(index), x.itemsize
    values = dense(np.broadcast_to(values, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])))
    out[...], inner = x, math.prod(x.shape[axis + 1 :])
    arguments = {
        "output": out,
        "input": values,
        "indices": np.array([index.ctypes.data]),
        "error_buffer": _ERRORS,
    }
    arguments |= {"sizes": (inner, index.size, math.prod(x.shape[:axis])), "indices_strides": (0, 8, 0)}
    arguments["output_strides"] = size, 0, size * inner * x.shape[axis]
    arguments["input_strides"] = size, size * inner, size * inner * index.size
    arguments |= {"index_sizes": x.shape[axis], "index_strides": size * inner}
    arguments["ndim_nindices_numel"] = 3, 1, values.size, 0
    gpu.run_each(f"index_put_accumulate_{type_name(x)}", values.size, **arguments)
    return out


def _index_add(gpu, out, x, dim, index, source, *, alpha=1):
    """torch widens 16-bit floats before this kernel."""
    total, source = (each.astype(np.result_type(np.float32, x.dtype), order="C") for each in (x, source))
    name = f"index_add_{type_name(total)}_{type_name(index)}"
    if x.ndim == 0 or not gpu.has(name):
        return None
    params = {"ndim": x.ndim, "reduce_dim": dim % x.ndim, "self_strides": steps(total), "self_sizes": x.shape}
    params |= {"source_strides": steps(source), "source_sizes": source.shape, "index_stride": 1}
    arguments = {
        "self": total,
        "index": dense(index),
        "source": source,
        "alpha": np.array(alpha, total.dtype),
    }
    gpu.run_each(name, source.size, params=params, **arguments)
    return total.astype(x.dtype)


def _embedding_backward(gpu, out, cotangent, ids, rows, padding_idx, scale_grad_by_freq):
    total, width = np.zeros(out.shape, np.float32), out.shape[1]
    params = {"outer_ndim": 1, "outer_sizes": ids.size, "indices_strides": 1, "grad_outer_strides": width}
    params |= {"grad_feature_stride": 1, "feature_size": width, "padding_idx": padding_idx}
    arguments = {"grad": dense(cotangent), "indices": dense(ids), "counts": None, "grad_weight": total}
    name = f"embedding_dense_backward_{type_name(cotangent)}_{type_name(ids)}_32"
    if scale_grad_by_freq or not gpu.has(name):
        return None
    gpu.run_each(name, cotangent.size, params=params | {"scale_grad_by_freq": False}, **arguments)
    return total.astype(out.dtype)


KERNELS = ELEMENTWISE | {
    "sum": _sum,
    "mean": _mean,
    "amax": partial(_reduce, "max_reduction"),
    "amin": partial(_reduce, "min_reduction"),
    "all": partial(_reduce, "all_reduction"),
    "any": partial(_reduce, "any_reduction"),
    "count_nonzero": partial(_reduce, "count_nonzero_reduction"),
    "argmax": partial(_arg_reduce, "argmax_reduction"),
    "argmin": partial(_arg_reduce, "argmin_reduction"),
    "linalg_vector_norm": _norm,
    "logsumexp": _logsumexp,
    "cumsum": partial(_scan, "cumsum"),
    "cumprod": partial(_scan, "cumprod"),
    "native_layer_norm": _layer_norm,
    "mm": _gemv,
    "mv": _gemv,
    "linalg_qr": _qr,
    "scatter_add": _scatter_add,
    "index_put": _index_put,
    "index_put_impl": _index_put,
    "index_add": _index_add,
    "embedding_dense_backward": _embedding_backward,
}
