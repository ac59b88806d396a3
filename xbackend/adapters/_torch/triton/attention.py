"""Launching the attention kernels. Results lie in memory as (B, T, H, D), as the next layer wants them."""

from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import attention_kernels as kernels
from .compiled import start

WIDEST_HEAD = 256


class Tile(NamedTuple):
    """A tile's `keys` decide the forward pass's bits, so they follow from the dtype and the widths alone."""

    rows: int
    keys: int
    warps: int
    stages: int


@cache
def _is_hopper(device: int) -> bool:
    return torch.cuda.get_device_properties(device).major == 9 and not torch.version.hip


def is_tuned_for(q: Tensor, v: Tensor) -> bool:
    """Whether these 16-bit heads get the fastest tiles, with no padding."""
    return v.shape[3] == q.shape[3] in (64, 128) and q.is_cuda and _is_hopper(q.get_device())


def _forward_tile(q: Tensor, rows: int) -> Tile:
    if q.dtype is torch.float32:
        return Tile(16, 32, 4, 2)
    if q.shape[3] > 128 or not _is_hopper(q.get_device()):
        return Tile(64, 64, 4, 1)
    # Under 64 rows Hopper takes the older instruction, whose order of terms follows the mask's dtype.
    return Tile(64, 64, 4, 3) if rows <= 64 else Tile(128, 64, 8, 3)


def _gradient_tiles(q: Tensor) -> tuple[Tile, Tile]:
    """For the queries, and for the keys and values."""
    if q.dtype is torch.float32 or q.shape[3] > 128:
        return Tile(16, 32, 4, 1), Tile(32, 16, 4, 1)
    return Tile(128, 64, 8, 2), Tile(64, 128, 8, 2)


def _common_width(q: Tensor, v: Tensor) -> int:
    """A power of two. Compiled for wide keys and narrow values, the forward kernel loses some values."""
    return max(1 << (max(q.shape[3], v.shape[3]) - 1).bit_length(), 16)


def _loadable(wider: int, x: Tensor) -> Tensor:
    """As wide as that, by zeros that change nothing, and with aligned, dense rows."""
    x, width = x.resolve_neg() if x.is_neg() else x, x.shape[3]
    if wider > width:
        return torch.nn.functional.pad(x, (0, wider - width)).contiguous()
    *steps, step = x.stride()
    if step != 1 or (steps[0] | steps[1] | steps[2] | x.data_ptr()) % 16:
        return x.clone(memory_format=torch.contiguous_format)
    return x


def _rows_first(like: Tensor, width: int) -> Tensor:
    batch, heads, length, _ = like.shape
    return like.new_empty_strided(
        (batch, heads, length, width), (length * heads * width, width, heads * width, 1)
    )


def _narrowed(x: Tensor, width: int) -> Tensor:
    return x if x.shape[3] == width else x[..., :width].contiguous()


class Attention:
    """One call. `forward` keeps two numbers for each query, from which `backward` has the weights again."""

    def __init__(self, mask: Tensor | None, causal: bool, scale: float, tracked: bool) -> None:
        if mask is not None:
            mask = mask.view(torch.uint8) if mask.dtype is torch.bool else mask.resolve_neg()
        self._mask, self._causal, self._scale, self._tracked = mask, causal, scale, tracked
        self._statistics: Tensor | None = None

    def _numbers(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Any, ...]:
        (batch, heads, queries, _), (_, groups, keys, _), mask = q.shape, k.shape, self._mask
        return (
            self._scale, groups, heads // groups, queries, keys, keys - queries if self._causal else keys,
            *q.stride()[:3], *k.stride()[:3], *v.stride()[:3],
            *((0, 0, 0, 0) if mask is None else mask.expand(batch, heads, queries, keys).stride()),
        )  # fmt: skip

    @staticmethod
    def _start(
        kernel: Any, tile: Tile, programs: int, tensors: tuple[Any, ...], numbers: tuple[Any, ...]
    ) -> None:
        batch, groups, _, width = tensors[1].shape
        constants = width, tile.rows, tile.keys
        start(kernel, batch * groups * programs, tensors, numbers, constants, tile.warps, tile.stages)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        width, (q, k, v) = v.shape[3], map(partial(_loadable, _common_width(q, v)), (q, k, v))
        if self._mask is None and not _is_hopper(q.get_device()):  # so one kernel serves, padded or not
            self._mask = q.new_ones((), dtype=torch.uint8)
        out, rows = _rows_first(q, v.shape[3]), q.shape[1] // k.shape[1] * q.shape[2]
        if self._tracked:
            self._statistics = q.new_empty((*q.shape[:3], 3), dtype=torch.float32)
        tile = _forward_tile(q, rows)
        tensors = q, k, v, self._mask, out, self._statistics
        self._start(kernels.forward, tile, -(-rows // tile.rows), tensors, self._numbers(q, k, v))
        return _narrowed(out, width)

    def backward(self, q: Tensor, k: Tensor, v: Tensor, out: Tensor, cotangent: Tensor) -> list[Tensor]:
        widths = [x.shape[3] for x in (q, k, v)]
        q, k, v, out, cotangent = map(partial(_loadable, _common_width(q, v)), (q, k, v, out, cotangent))
        out = out.transpose(1, 2).contiguous()
        of_q, of_k, of_v = gradients = [_rows_first(x, x.shape[3]) for x in (q, k, v)]
        operands, numbers = (q, k, v, self._mask), (*self._numbers(q, k, v), *cotangent.stride()[:3])
        first, second = _gradient_tiles(q)
        tiles = -(-(q.shape[1] // k.shape[1] * q.shape[2]) // first.rows)
        tensors = *operands, out, cotangent, self._statistics, of_q
        self._start(kernels.query_gradient, first, tiles, tensors, numbers)
        tensors = *operands, cotangent, self._statistics, of_k, of_v
        self._start(kernels.key_gradients, second, -(-k.shape[2] // second.keys), tensors, numbers)
        return list(map(_narrowed, gradients, widths))
