"""Turn a pair of operands into a launch, once for each shape and layout.

Triton's own call binds and specializes every argument anew, which takes longer than a small product.
A plan does that once, and afterwards hands three addresses to the compiled kernel.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from . import kernels
from .tiles import PORTABLE, Axis, Product, Tile, half_tile, single_tile

Launch = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]

# Below this many multiplications, copying an operand takes longer than it saves.
_WORTH_REPACKING = 2**24


def describe(a: torch.Tensor, b: torch.Tensor, batch_shape: tuple[int, ...], stack: bool = True) -> Product:
    """The product with as few batch axes as its strides allow."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    *a_batch, a_row, a_column = a.expand(*batch_shape, m, k).stride()
    *b_batch, b_row, b_column = b.expand(*batch_shape, k, n).stride()
    axes: list[Axis] = []
    for axis in map(Axis, batch_shape, a_batch, b_batch):
        if axes and axes[-1][1:] == (axis.length * axis.a, axis.length * axis.b):
            axes[-1] = axis._replace(length=axes[-1].length * axis.length)
        elif axis.length > 1:
            axes.append(axis)
    # Matrices that share B, and whose rows are evenly spaced, are one taller matrix.
    if stack and axes and axes[-1].b == 0 and (m == 1 or axes[-1].a == m * a_row):
        shared = axes.pop()
        m, a_row = m * shared.length, shared.a if m == 1 else a_row
    return Product(m, n, k, (a_row, a_column), (b_row, b_column), tuple(axes))


def _starter(kernel: Any, programs: int, tile: Tile, device: int, *arguments: Any) -> Callable[..., None]:
    """Compile for these arguments; the result launches with others in place of the first three."""
    compiled = kernel.warmup(*arguments, grid=(programs,), num_warps=tile.warps, num_stages=tile.stages)
    run, rest = compiled.run, arguments[3:]
    fixed = (compiled.function, compiled.packed_metadata, None, None, None)
    current_stream = torch._C._cuda_getCurrentRawStream

    def start(a: Any, b: Any, out: Any) -> None:
        run(programs, 1, 1, current_stream(device), *fixed, a, b, out, *rest)

    return start


def strided(
    product: Product,
    tile: Tile,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor,
    transposed: bool = False,
) -> Launch:
    outer, inner = (Axis(1, 0, 0), Axis(1, 0, 0), *product.batch)[-2:]
    start = _starter(
        kernels.strided_product, product.tiles(tile), tile, a.get_device(),
        a, b, out, product.m, product.n, product.k, inner.length,
        outer.a, inner.a, *product.a_strides, outer.b, inner.b, *product.b_strides,
        tile.rows, tile.columns, tile.depth, product.k % tile.depth == 0, transposed,
    )  # fmt: skip
    return lambda a, b, out: start(a.data_ptr(), b.data_ptr(), out.data_ptr())


def _descriptor(
    shape: tuple[int, int, int], strides: tuple[int, int, int], block: tuple[int, int]
) -> Callable[[torch.Tensor], TensorDescriptor]:
    order = (0, 1, 2) if strides[2] == 1 else (0, 2, 1)
    fields = {
        name: [values[axis] for axis in order]
        for name, values in (("shape", shape), ("strides", strides), ("block_shape", (1, *block)))
    }

    def over(tensor: torch.Tensor) -> TensorDescriptor:
        # The constructor's checks cost microseconds, and `_fits_copy_engine` has made them.
        descriptor = object.__new__(TensorDescriptor)
        descriptor.__dict__.update(fields, base=tensor)
        return descriptor

    return over


def bulk(product: Product, tile: Tile, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Launch:
    m, n, k, a_strides, b_strides, batch = product
    count, a_step, b_step = batch[0] if batch else (1, max(m, k) * max(a_strides), max(k, n) * max(b_strides))
    over_a = _descriptor((count, m, k), (a_step, *a_strides), (tile.rows, tile.depth))
    over_b = _descriptor((count, k, n), (b_step, *b_strides), (tile.depth, tile.columns))
    over_out = _descriptor((count, m, n), (m * n, n, 1), (tile.rows, tile.columns))
    tiles = product.tiles(tile)
    programs = min(tiles, torch.cuda.get_device_properties(a.device).multi_processor_count)
    start = _starter(
        kernels.bulk_product, programs, tile, a.get_device(),
        over_a(a), over_b(b), over_out(out), m, n, k, tiles,
        tile.rows, tile.columns, tile.depth, a_strides[1] != 1, b_strides[1] != 1,
    )  # fmt: skip
    return lambda a, b, out: start(over_a(a), over_b(b), over_out(out))


def _fits_copy_engine(product: Product, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> bool:
    """It wants 32-bit lengths, and rows that are dense, start on 16 bytes and don't overlap."""
    m, n, k, a_strides, b_strides, batch = product
    if len(batch) > 1 or out.dtype != a.dtype or max(m, n, k, product.matrices) >= 2**30:
        return False
    pitches = [n, *(stride for axis in batch for stride in (axis.a, axis.b))]
    for shape, strides in (((m, k), a_strides), ((k, n), b_strides)):
        dense = 1 if strides[1] == 1 else 0
        if strides[dense] != 1 or strides[1 - dense] < shape[dense] or max(shape) * max(strides) >= 2**38:
            return False
        pitches.append(strides[1 - dense])
    aligned = all(x.data_ptr() % 16 == 0 for x in (a, b, out))
    return aligned and all(0 < pitch < 2**38 and pitch % 8 == 0 for pitch in pitches)


def _tiled(
    product: Product, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, transposed: bool = False
) -> Launch:
    gpu = torch.cuda.get_device_properties(a.device)
    if gpu.major != 9 or torch.version.hip:
        tile = PORTABLE
    elif a.dtype == torch.float32:
        tile = single_tile(product, gpu.multi_processor_count)
    else:
        tile = half_tile(product, gpu.multi_processor_count, _fits_copy_engine(product, a, b, out))
    return bulk(product, tile, a, b, out) if tile.bulk else strided(product, tile, a, b, out, transposed)


def _repacked(product: Product, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Launch:
    """For a float32 B stored by columns, as a linear layer's is, which is slow to read from shared memory.

    Copy the smaller operand: either B into rows, or A into columns, to compute the transpose Bᵀ·Aᵀ.
    """
    m, n, k, (a_row, a_column), (b_row, b_column), batch = product
    lengths = tuple(axis.length for axis in batch)
    a_lengths, a_steps = [axis.length if axis.a else 1 for axis in batch], [axis.a for axis in batch]
    b_lengths, b_steps = [axis.length if axis.b else 1 for axis in batch], [axis.b for axis in batch]
    if m <= n:
        a_view = (*a_lengths, k, m), (*a_steps, a_column, a_row)
        left, right = b.as_strided((*b_lengths, n, k), (*b_steps, b_column, b_row)), a.as_strided(*a_view)
        right = right.contiguous()
        swapped = _tiled(describe(left, right, lengths, stack=False), left, right, out, transposed=True)
        return lambda a, b, out: swapped(b, a.as_strided(*a_view).contiguous(), out)
    b_view = (*b_lengths, k, n), (*b_steps, b_row, b_column)
    left, right = a.as_strided((*a_lengths, m, k), (*a_steps, a_row, a_column)), b.as_strided(*b_view)
    right = right.contiguous()
    direct = _tiled(describe(left, right, lengths), left, right, out)
    return lambda a, b, out: direct(a, b.as_strided(*b_view).contiguous(), out)


def _looped(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    """More than two batch axes that don't merge: a launch for each index of the leading ones."""
    batch_shape = out.shape[:-2]
    a, b = a.expand(*batch_shape, -1, -1), b.expand(*batch_shape, -1, -1)
    launches: dict[tuple[int, ...], Launch] = {}
    for index in itertools.product(*map(range, batch_shape[:-2])):
        parts = a[index], b[index], out[index]
        alignment = tuple(part.data_ptr() % 16 for part in parts)
        if alignment not in launches:
            launches[alignment] = plan(*parts)
        launches[alignment](*parts)


def plan(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Launch:
    """A launch for any tensors of these shapes, strides, dtypes and alignments. `out` is contiguous."""
    if out.numel() == 0 or a.shape[-1] == 0:
        return lambda a, b, out: out.zero_()
    product = describe(a, b, tuple(out.shape[:-2]))
    if len(product.batch) > 2:
        return _looped
    by_columns = product.b_strides[0] == 1 and product.n > 1
    if a.dtype == torch.float32 and by_columns and out.numel() * product.k >= _WORTH_REPACKING:
        return _repacked(product, a, b, out)
    return _tiled(product, a, b, out)
