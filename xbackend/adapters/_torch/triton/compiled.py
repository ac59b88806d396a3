"""Launching a kernel without Triton's own call, which takes longer than a small kernel runs."""

from functools import lru_cache
from typing import Any

import torch

_compiled: dict[tuple[Any, ...], tuple[Any, ...]] = {}
_current_device, _current_stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream


@lru_cache(maxsize=1024, typed=True)
def _kinds(*numbers: float) -> str:
    """A superset of what Triton compiles anew for. A string, since that keeps its hash."""
    return "".join(
        "f" if type(x) is float else "1" if x == 1 else "abcd"[(x % 16 == 0) + 2 * (abs(x) >= 2**31)]
        for x in numbers
    )


def start(
    kernel: Any,
    programs: int,
    tensors: tuple[Any, ...],
    numbers: tuple[float, ...],
    constants: tuple[Any, ...],
    warps: int = 4,
    stages: int = 3,
) -> None:
    """The kernel takes the three groups of arguments in this order. Any tensor but the first may be None.

    No multiply is fused with an add. Which of them the compiler would fuse depends on the tile.
    """
    device = tensors[0].get_device()
    if device != _current_device():
        with torch.cuda.device(device):
            return start(kernel, programs, tensors, numbers, constants, warps, stages)
    key: tuple[Any, ...] = id(kernel), device, constants, warps, stages, _kinds(*numbers)
    addresses: tuple[Any, ...] = ()
    for x in tensors:
        address = None if x is None else x.data_ptr()
        addresses += (address,)
        key += (None,) if address is None else (x.dtype, address % 16 == 0)
    known = _compiled.get(key)
    if known is None:
        options = {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": False}
        binary = kernel.warmup(*tensors, *numbers, *constants, grid=(programs,), **options)
        known = _compiled[key] = binary.run, binary.function, binary.packed_metadata
    run, function, metadata = known
    stream = _current_stream(device)
    run(programs, 1, 1, stream, function, metadata, None, None, None, *addresses, *numbers, *constants)
