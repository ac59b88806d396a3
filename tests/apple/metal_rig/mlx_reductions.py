"""How MLX launches its reductions on dense arrays, after mlx/backend/metal/reduce.cpp."""

import math

import numpy as np

from .gpu import MOST_THREADS, blank, ceil_div, dense, steps, whole_simd_groups

_READS = 4


def type_name(x):
    return "bool_" if x.dtype == bool else x.dtype.name


def reduce(gpu, op, x, axes, dtype):
    """`op` is sum, prod, min, max, and or or. The reduced axes are kept."""
    order = np.argsort([-stride for stride in x.strides], kind="stable")
    if not x.flags.c_contiguous and x.transpose(order).flags.c_contiguous:
        moved = [at for at, axis in enumerate(order) if axis in axes]
        return reduce(gpu, op, x.transpose(order), moved, dtype).transpose(np.argsort(order))
    x, out = dense(x), blank([1 if at in axes else n for at, n in enumerate(x.shape)], dtype)
    if x.size == out.size:
        return x.astype(dtype)
    if x.dtype == bool:
        op = {"min": "and", "max": "or"}.get(op, op)
        x = x.view(np.int8) if op in ("sum", "prod") else x
    if len(axes) == x.ndim:
        _everything(gpu, op, x, out)
        return out
    runs = _runs(x, axes)
    (_rows if runs[-1][1] == 1 else _columns)(gpu, op, x, out, runs, _runs(x, set(range(x.ndim)) - set(axes)))
    return out


def _runs(x, axes):
    """The length and stride of each run of neighbouring `axes`."""
    runs = []
    for at, (length, stride) in enumerate(zip(x.shape, steps(x), strict=True)):
        if at in axes and length > 1:
            joins = runs and runs[-1][1] == length * stride
            runs.append((length * runs.pop()[0] if joins else length, stride))
    return runs


def _layout(kept, reduced):
    arguments = {}
    for prefix, runs in (("", kept), ("reduce_", reduced)):
        lengths, strides = zip(*runs or [(0, 0)], strict=True)
        arguments |= {f"{prefix}shape": lengths, f"{prefix}strides": strides, f"{prefix}ndim": len(runs)}
    return arguments


def _name(kernel, runs, op, x, tile=""):
    return f"{kernel}_{max(len(runs), 1) if len(runs) <= 2 else 5}{tile}_reduce_{op}{type_name(x)}"


def _everything(gpu, op, x, out):
    parts = 1 if x.size <= _READS * MOST_THREADS else 32 * _READS
    length, target = ceil_div(x.size, parts), out if parts == 1 else blank(parts, out.dtype)
    arguments = {"in": x, "out": target, "in_size": x.size, "row_size": length}
    group = whole_simd_groups(ceil_div(length, _READS))
    gpu.run_groups(f"all_reduce_{op}{type_name(x)}", (1, parts), group, **arguments)
    if parts > 1:
        _everything(gpu, op, target, out)


def _rows(gpu, op, x, out, runs, kept):
    *outer, (length, _) = runs
    rows = math.prod(n for n, _ in outer)
    arguments = {"in": x, "out": out, "row_size": length, "non_row_reductions": rows, **_layout(kept, outer)}
    group = 32 if length <= 512 else 128 if length <= 1024 else whole_simd_groups(ceil_div(length, _READS))
    if length <= 64 and (rows <= 8 or (rows < 32 and length <= 8)):
        gpu.run_each(_name("row_reduce_small", outer, op, x), out.size, **arguments)
    elif length <= 64:
        gpu.run_groups(_name("row_reduce_small", outer, op, x), (1, out.size), 32, **arguments)
    elif not outer and out.size >= 32:
        arguments |= {"reduction_size": length, "out_size": out.size}
        group = min(group, 512) if x.itemsize == 8 else group
        gpu.run_groups(
            f"row_reduce_simple_{op}{type_name(x)}", (1, ceil_div(out.size, 4)), group, **arguments
        )
    else:
        gpu.run_groups(_name("row_reduce_looped", outer, op, x), (1, out.size), group, **arguments)


def _columns(gpu, op, x, out, runs, kept, looped=False):
    (length, width), terms = runs[-1], math.prod(n for n, _ in runs)
    planes = out.size // width
    arguments = {"in": x, "out": out, "reduction_size": length, "reduction_stride": width, "column_offset": 0}
    arguments |= {"non_col_reductions": terms // length, "out_size": out.size}
    arguments |= _layout([run for run in kept if run[1] > width], runs)
    tiles = ceil_div(width, 32)
    if terms < 32:
        across = min(ceil_div(width, _READS), 32)
        groups = ceil_div(width, _READS * across), planes
        gpu.run_groups(_name("col_reduce_small", runs, op, x), groups, (across, min(terms, 8)), **arguments)
        return
    is_narrow = width < 32 and terms >= 1024
    if looped or not (is_narrow or (terms > 256 and out.size < 32 * 1024)):
        gpu.run_groups(_name("col_reduce_looped", runs, op, x, "_32_32"), (tiles, planes), 256, **arguments)
        return
    parts = 128 if is_narrow and terms >= 32768 else 32
    arguments["out"] = partial = blank((parts, out.size), out.dtype)
    if is_narrow:
        gpu.run_groups(
            _name("col_reduce_longcolumn", runs, op, x), (planes, 1, parts), (width, 32), **arguments
        )
    else:
        name = _name("col_reduce_2pass", runs, op, x, "_32_32")
        gpu.run_groups(name, (tiles, planes * parts), 256, **arguments | {"out_size": planes})
    _columns(gpu, op, partial, out, [(parts, out.size)], [], looped=True)


def arg_reduce(gpu, op, x, axis):
    rows = dense(np.moveaxis(x, axis, -1))
    out, length = blank(rows.shape[:-1], np.uint32), rows.shape[-1]
    arguments = {"in": rows, "out": out, "shape": out.size, "in_strides": length, "out_strides": 1, "ndim": 1}
    group = whole_simd_groups(ceil_div(length, _READS))
    gpu.run_groups(f"{op}_{type_name(x)}", (1, out.size), group, axis_stride=1, axis_size=length, **arguments)
    return np.expand_dims(out, axis)
