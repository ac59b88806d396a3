"""Launching the kernels of `rope`, `dropout` and Adam. Every tensor here has elements."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from ...._algorithms.optimizers import Adam
from ...._ops.attention import frequencies
from ...._ops.random import HASH_FACTORS
from . import pointwise_kernels as kernels
from .compiled import start

_HEADS, _PAIRS, _BLOCK = 8, 64, 2048


@lru_cache(maxsize=1024)  # so many, because a CUDA graph goes on reading the one that it was captured with
def _frequencies(base: float, half: int, device: int) -> Tensor:
    return torch.tensor(frequencies(base, half), dtype=torch.float32, device=f"cuda:{device}")


def _by_heads(x: Tensor) -> Tensor:
    """As (batch, heads, positions, width)."""
    return x if x.ndim == 4 else x[None, None] if x.ndim == 2 else x.reshape(len(x), -1, *x.shape[-2:])


def rope(base: float, offset: int | Tensor, interleaved: bool, direction: float, x: Tensor) -> Tensor:
    """With the `direction` −1 it turns back, which is the gradient."""
    out, x = torch.empty_like(x, memory_format=torch.contiguous_format), _by_heads(x.resolve_neg())
    x = x if x.stride(3) == 1 else x.contiguous()
    (batch, heads, length, width), offsets = x.shape, None
    if isinstance(offset, Tensor):
        offsets, offset = offset.float().expand(batch).contiguous(), 0
    half = width // 2
    tensors = x, out, _frequencies(base, half, x.get_device()), offsets
    numbers = float(offset), direction, heads, length, half, *x.stride()[:3]
    start(
        kernels.rope, batch * length * -(-half // _PAIRS), tensors, numbers, (interleaved, _HEADS, _PAIRS), 2
    )
    return out


def dropout(keys: Sequence[int], least: int, gain: float, x: Tensor) -> Tensor:
    out, count = torch.empty_like(x := x.resolve_neg().contiguous()), x.numel()
    numbers = count, gain, *[2**32 + number for number in (*keys, least)]
    start(kernels.dropout, -(-count // _BLOCK), (x, out), numbers, (*HASH_FACTORS, _BLOCK))
    return out


def adam(opt: Adam, step: int, *columns: Sequence[Tensor]) -> None:
    """One step in place, for contiguous parameters, gradients, means and squares."""
    first, second = opt.betas
    correction = (1 - second**step) ** 0.5
    decay = 1 - opt.lr * opt.weight_decay if opt._decoupled else opt.weight_decay
    rate = -opt.lr * correction / (1 - first**step)
    numbers = tuple(map(float, (decay, first, 1 - first, second, 1 - second, opt.eps * correction, rate)))
    for row in zip(*columns, strict=True):
        count = row[0].numel()
        start(kernels.adam, -(-count // _BLOCK), row, (count, *numbers), (opt._decoupled, _BLOCK))
    torch.autograd.graph.increment_version([*columns[0], *columns[2], *columns[3]])
