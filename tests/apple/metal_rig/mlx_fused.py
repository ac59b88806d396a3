"""How MLX launches softmax, logsumexp, the norms, rope and attention, after its files of those names."""

import math

import numpy as np

from .gpu import MOST_PRODUCTS, MOST_THREADS, TooLarge, blank, ceil_div, dense, steps, whole_simd_groups
from .mlx_reductions import reduce

_IN_C = {"float32": "float", "float16": "float16_t", "bfloat16": "bfloat16_t"}


def _by_rows(gpu, short, looped, rows, length, arguments, reads=4, longest=4096):
    """A group to a row. A thread takes `reads` elements, and past `longest` it loops."""
    name, group = (short, whole_simd_groups(ceil_div(length, reads)))
    if length > longest:
        name, group = looped, MOST_THREADS
    gpu.run_groups(name, rows, group, axis_size=length, **arguments)


def _over_last_axis(gpu, kernel, x, shape):
    name, out, length = f"{kernel}_{x.dtype.name}", blank(shape, x.dtype), x.shape[-1]
    _by_rows(gpu, f"block_{name}", f"looped_{name}", x.size // length, length, {"in": dense(x), "out": out})
    return out


def softmax(gpu, x, precise):
    return _over_last_axis(gpu, "softmax" + "_precise" * (precise and x.dtype != np.float32), x, x.shape)


def logsumexp(gpu, x):
    return _over_last_axis(gpu, "logsumexp", x, (*x.shape[:-1], 1))


def _norm(gpu, kernel, x, weight, eps, arguments, groups=None, **reading):
    arguments |= {"x": dense(x), "eps": eps, "w_stride": int(weight is not None), "has_w": weight is not None}
    arguments["w"] = np.ones(1, x.dtype) if weight is None else dense(weight)
    names = f"{kernel}{x.dtype.name}", f"{kernel}_looped{x.dtype.name}"
    _by_rows(gpu, *names, groups or x.size // x.shape[-1], x.shape[-1], arguments, **reading)


def _summed_rows(gpu, x):
    return reduce(gpu, "sum", x.reshape(-1, x.shape[-1]), [0], x.dtype)[0]


def rms_norm(gpu, x, weight, eps):
    _norm(gpu, "rms", x, weight, eps, {"out": (out := blank(x.shape, x.dtype))})
    return [out]


def rms_norm_vjp(gpu, cotangent, x, weight, eps):
    rows = x.size // x.shape[-1]
    each = ceil_div(rows, 512) if x.shape[-1] <= 4096 else 1
    of_x, of_weight = blank(x.shape, x.dtype), blank((ceil_div(rows, each), x.shape[-1]), x.dtype)
    arguments = {"g": dense(cotangent), "gx": of_x, "gw": of_weight, "n_rows": rows, "rows_per_group": each}
    _norm(gpu, "vjp_rms", x, weight, eps, arguments, len(of_weight))
    return [of_x] if weight is None else [of_x, _summed_rows(gpu, of_weight)]


def layer_norm(gpu, x, weight, bias, eps):
    arguments = {"out": blank(x.shape, x.dtype), "b_stride": int(bias is not None)}
    arguments["b"] = np.zeros(1, x.dtype) if bias is None else dense(bias)
    _norm(gpu, "layer_norm", x, weight, eps, arguments, reads=8, longest=6656)
    return [arguments["out"]]


def layer_norm_vjp(gpu, cotangent, x, weight, bias, eps):
    arguments = {"g": dense(cotangent), "gx": blank(x.shape, x.dtype), "gw": blank(x.shape, x.dtype)}
    _norm(gpu, "vjp_layer_norm", x, weight, eps, arguments, reads=8, longest=8192)
    terms = [arguments[name] for name, given in (("gw", weight), ("g", bias)) if given is not None]
    return [arguments["gx"], *[_summed_rows(gpu, x) for x in terms]]


def rope(gpu, x, dims, *, traditional, base, scale, offset, freqs=None, forward=True):
    x, offset, (length, width) = dense(x), dense(np.asarray(offset, np.int32)), x.shape[-2:]
    out, heads, strides = x.copy(), math.prod(x.shape[1:-2]), (length * width, width, 1)
    arguments = {"in": x, "out": out, "offset": offset, "scale": scale}
    arguments |= {"forward": forward, "traditional": traditional}
    if freqs is None:
        kernel, arguments["base"] = x.dtype.name, math.log2(np.float32(base))
    else:
        kernel = f"freqs_{x.dtype.name}"
        arguments |= {"freqs": dense(freqs.astype(np.float32)), "freq_stride": 1}
    if length == offset.size == 1:
        grid = dims // 2, len(x) * heads
        gpu.run_threads(f"rope_single_{kernel}", grid, (32, 32), stride=width, **arguments)
    else:
        arguments |= {"strides": strides, "out_strides": strides, "offset_stride": int(offset.size > 1)}
        grid = dims // 2, length, len(x) * ceil_div(heads, 4)
        gpu.run_threads(f"rope_{kernel}", grid, (32, 32), n_head=heads, **arguments)
    return [out]


def rope_vjp(gpu, cotangent, x, dims, freqs=None, **options):
    of_freqs = [] if freqs is None else [np.zeros_like(freqs)]
    return rope(gpu, cotangent, dims, freqs=freqs, forward=False, **options) + of_freqs


def fuses_attention(q, k, v, *, scale, mask):
    """Other shapes are composed of products and a softmax."""
    (_, heads, queries, width), keys = q.shape, k.shape[2]
    if width != v.shape[-1]:
        return False
    if queries > 8:
        return width in (64, 72, 80, 96, 128) and (queries <= keys or not isinstance(mask, str))
    return width in (64, 96, 128, 256) and queries <= keys and queries * heads // k.shape[1] <= 32


def attention(gpu, q, k, v, *, scale, mask):
    if q.size * k.shape[2] > MOST_PRODUCTS:
        raise TooLarge
    q, k, v, out = dense(q), dense(k), dense(v), blank(q.shape, q.dtype)
    causal, mask = isinstance(mask, str), mask if isinstance(mask, np.ndarray) else None
    if mask is not None:
        mask = mask if mask.dtype == bool else mask.astype(q.dtype)
        mask = dense(np.broadcast_to(mask, (*q.shape[:3], k.shape[2])))
    launch = _many_queries if q.shape[2] > 8 else _few_queries
    launch(gpu, q, k, v, out, scale, mask, do_causal=causal and q.shape[2] > 1, has_mask=mask is not None)
    return [out]


def _few_queries(gpu, q, k, v, out, scale, mask, **arguments):
    (batch, heads, queries, width), (_, shared, keys, _) = q.shape, k.shape
    arguments |= {
        "queries": q,
        "keys": k,
        "values": v,
        "gqa_factor": heads // shared,
        "N": keys,
        "scale": scale,
    }
    arguments |= {"k_head_stride": keys * width, "v_head_stride": keys * width}
    arguments |= {"k_seq_stride": width, "v_seq_stride": width}
    if mask is not None:
        arguments |= {"bmask": mask, "fmask": mask, "bool_mask" if mask.dtype == bool else "float_mask": True}
        arguments |= {"mask_kv_seq_stride": 1, "mask_q_seq_stride": keys, "mask_head_stride": queries * keys}
    kind, groups = f"{_IN_C[q.dtype.name]}_{width}", (batch * heads, queries)
    if shared == heads or keys < 4096:
        gpu.run_groups(f"sdpa_vector_{kind}_{width}", groups, MOST_THREADS, out=out, **arguments)
        return
    blocks = 64 if heads // shared * queries >= 4 else 32
    partial = blank((*q.shape[:3], blocks, width), q.dtype)
    passed = {name: blank(partial.shape[:-1], np.float32) for name in ("sums", "maxs")} | {"blocks": blocks}
    name, group = f"sdpa_vector_2pass_1_{kind}_{width}", (32, heads // shared, queries)
    gpu.run_groups(name, (shared, batch, blocks), group, out=partial, **passed, **arguments)
    gpu.run_groups(f"sdpa_vector_2pass_2_{kind}", groups, MOST_THREADS, partials=partial, out=out, **passed)


def _many_queries(gpu, q, k, v, out, scale, mask, **arguments):
    (batch, heads, queries, width), (_, shared, keys, _) = q.shape, k.shape
    tile = 32 if width < 128 else 16
    params = {"B": batch, "H": heads, "D": width, "gqa_factor": heads // shared, "scale": scale}
    for big, small, length, block in (("Q", "q", queries, 32), ("K", "k", keys, tile)):
        params |= {f"N{big}": ceil_div(length, block), f"N{big}_aligned": length // block}
        params |= {f"{small}L": length, f"{small}L_rem": length % block}
        arguments[f"align_{big}"] = length % block == 0
    tensors = {"Q": q, "K": k, "V": v, "O": out}
    params |= {f"{name}_strides": steps(x)[:3] for name, x in tensors.items()} | {"qL_off": keys - queries}
    if mask is not None:
        arguments |= {"mask": mask, "mask_params": {"M_strides": steps(mask)[:3]}}
    kind = "bool_" if mask is not None and mask.dtype == bool else q.dtype.name
    name = gpu.find(
        rf"steel_attention_{q.dtype.name}_bq32_bk{tile}_bd{width}(_bv{width})?_wm4_wn1_mask{kind}"
    )
    gpu.run_groups(name, (params["NQ"], heads, batch), (32, 4), params=params, **tensors, **arguments)
