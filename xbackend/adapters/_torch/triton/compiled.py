"""Launching a kernel without Triton's own call, which takes longer than a small kernel runs."""

from typing import Any

import torch

_compiled: dict[tuple[Any, ...], tuple[Any, ...]] = {}
_current_stream = torch._C._cuda_getCurrentRawStream


def start(kernel: Any, programs: int, arguments: tuple[Any, ...], *constants: Any, **options: int) -> None:
    """The first argument is a tensor. `options` are Triton's, such as `num_warps`.

    No multiply is fused with an add. Which of them the compiler would fuse depends on the tile.
    """
    device = arguments[0].get_device()
    if device != torch._C._cuda_getDevice():
        with torch.cuda.device(device):
            return start(kernel, programs, arguments, *constants, **options)
    # A superset of what Triton compiles anew for.
    key, plain = [id(kernel), device, constants, *options.values()], []
    for x in arguments:
        if type(x) is int:
            key.append(None if x == 1 else (x % 16 == 0) + 2 * (abs(x) >= 2**31))
        elif type(x) is not float and x is not None:
            dtype, x = x.dtype, x.data_ptr()
            key.append((dtype, x % 16 == 0))
        else:
            key.append(type(x))
        plain.append(x)
    known = _compiled.get(frozen := tuple(key))
    if known is None:
        binary = kernel.warmup(*arguments, *constants, grid=(programs,), enable_fp_fusion=False, **options)
        known = _compiled[frozen] = binary.run, binary.function, binary.packed_metadata
    run, function, metadata = known
    run(programs, 1, 1, _current_stream(device), function, metadata, None, None, None, *plain, *constants)
