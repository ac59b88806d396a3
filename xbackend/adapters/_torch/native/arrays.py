"""torch's shape ops, indexing, searching and sorting."""

from __future__ import annotations

import torch

from ...._core.arguments import as_tuple
from ...._core.op import Axes, Shape, Tensor, kernel_table
from ..eager import is_eager


def _roll(x: Tensor, shift: Shape, axis: Axes) -> Tensor:
    if axis is None:
        return torch.roll(x, shift)
    return torch.roll(x, shift if isinstance(shift, tuple) else (shift,) * len(as_tuple(axis)), axis)


def _from_end(indices: Tensor, length: int) -> Tensor:
    """torch's gathers take no negative index."""
    return torch.where(indices < 0, indices + length, indices).long()


def _may_overlap(x: Tensor, y: Tensor) -> bool:
    return not is_eager() or torch._C._overlaps(x, y)


def _slice_update(x: Tensor, update: Tensor, start: int, axis: int, donate: bool) -> Tensor:
    tracked = x.requires_grad or update.requires_grad
    if not donate or tracked or not x.is_contiguous():
        return torch.slice_scatter(x, update, axis, start, start + update.shape[axis])
    x.narrow(axis, start, update.shape[axis]).copy_(update.clone() if _may_overlap(x, update) else update)
    return x


ARRAYS = kernel_table(
    {
        "reshape": lambda x, shape, copy: torch.reshape(x.clone() if copy else x, as_tuple(shape)),
        "permute_dims": torch.permute,
        "matrix_transpose": lambda x: x.transpose(-2, -1),
        "moveaxis": torch.movedim,
        "broadcast_to": torch.broadcast_to,
        "broadcast_arrays": lambda arrays: list(torch.broadcast_tensors(*arrays)),
        "concat": lambda arrays, axis: (
            torch.cat([x.flatten() for x in arrays]) if axis is None else torch.cat(arrays, axis)
        ),
        "stack": torch.stack,
        "unstack": torch.unbind,
        "expand_dims": torch.unsqueeze,
        "squeeze": torch.squeeze,
        "flip": lambda x, axis: torch.flip(x, tuple(range(x.ndim)) if axis is None else as_tuple(axis)),
        "roll": _roll,
        "repeat": torch.repeat_interleave,
        "tile": torch.tile,
        "tril": torch.tril,
        "triu": torch.triu,
        "meshgrid": lambda arrays, indexing: list(torch.meshgrid(*arrays, indexing=indexing)),
        "stop_gradient": torch.detach,
        "_slice": lambda x, axis, start, stop, step: x[(slice(None),) * axis + (slice(start, stop, step),)],
        "where": torch.where,
        "take": lambda x, indices, axis: x[(slice(None),) * range(x.ndim)[axis or 0] + (indices.long(),)],
        "take_along_axis": lambda x, indices, axis: torch.take_along_dim(
            x, _from_end(indices, x.shape[axis]), axis
        ),
        "index_add": lambda x, ids, values, axis: torch.index_add(x, axis, ids, values),
        "slice_update": _slice_update,
        "argmax": lambda x, axis, keepdims: torch.argmax(x, axis, keepdims),
        "argmin": lambda x, axis, keepdims: torch.argmin(x, axis, keepdims),
        "argsort": lambda x, axis, descending, stable: torch.argsort(
            x, dim=axis, descending=descending, stable=stable
        ),
        "sort": lambda x, axis, descending, stable: (
            torch.sort(x, dim=axis, descending=descending, stable=stable).values
        ),
        "top_k": torch.topk,
        "nonzero": lambda x: torch.nonzero(x, as_tuple=True),
        "searchsorted": lambda x1, x2, side, sorter: torch.searchsorted(
            x1.contiguous(), x2.contiguous(), side=side, sorter=sorter
        ),
        "unique_values": torch.unique,
        "unique_counts": lambda x: torch.unique(x, return_counts=True),
        "unique_inverse": lambda x: torch.unique(x, return_inverse=True),
    }
)
