"""Launching a scan. torch took its plain scan kernels from MLX, so one rule serves both."""

import math

from .gpu import MOST_THREADS, blank, ceil_div, dense, whole_simd_groups


def scan(gpu, along_rows, along_columns, x, axis, dtype):
    """`along_rows` names the kernel for adjacent elements, and `along_columns` that for a stride."""
    x, out = dense(x), blank(x.shape, dtype)
    length, stride = x.shape[axis], math.prod(x.shape[axis:][1:])
    reads, lines = 4 if x.itemsize <= 4 else 2, x.size // (length * stride)
    arguments = {"in": x, "out": out, "axis_size": length}
    if stride == 1:
        at_once = length // 2 if MOST_THREADS < length / reads <= 2 * MOST_THREADS else length
        gpu.run_groups(along_rows, (1, lines), whole_simd_groups(ceil_div(at_once, reads)), **arguments)
    else:
        blocks = ceil_div(stride, 32)
        arguments |= {"stride": stride, "stride_blocks": blocks, "data_size": x.size}
        gpu.run_groups(along_columns, (1, lines * blocks), MOST_THREADS // reads, **arguments)
    return out
