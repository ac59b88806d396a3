"""The host route: what MPS has no kernel for runs on the CPU, inside the autograd graph.

torch's own PYTORCH_ENABLE_MPS_FALLBACK is read at import and warns once, so it hides what ran where.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import torch

from ...._core.dtypes import HALVES
from ...._core.errors import Unsupported
from ...._core.layer import Layer, Repair, Site, takes_route
from ...._core.nests import tree_map
from ...._core.op import DECLARED, Kernel, Op, Rounding, Tensor, by_op, ops_that_round, ops_where
from ...._core.probe import Probe
from ...._ops.convolution import CONVOLUTIONS
from ...._registry import get_backend
from ..._shared.missing_kernels import only_host_has_kernel
from ..._shared.shortcuts import in_dtypes, takes_only_operands
from ..dtypes import DTYPES

if TYPE_CHECKING:
    from ..backend import TorchBackend

MPS = ("mps",)
_CPU = torch.device("cpu")
# Where torch has no SVD for the device, these go to the CPU by themselves, and only svdvals says so.
_TRIED_AS = by_op(dict.fromkeys(("svd", "pinv"), DECLARED["svdvals"]))
# These run in float32, or their gradient does; a convolution's may abort the process in 16 bits.
_TRIED_IN_FLOAT32 = (*ops_that_round(Rounding.ELIMINATION, Rounding.ITERATION), *CONVOLUTIONS)


def host_layers(b: TorchBackend) -> list[Layer]:
    b._host = get_backend("torch-cpu")
    ops = ops_where(lambda op: op.kind != "utility", b._natives())
    return [
        # A gap may depend on the arguments, which the probe doesn't vary.
        Layer(ops, _on_host_if_refused, b.dtypes, MPS),
        Repair(
            ops,
            on_host,
            b.dtypes,
            MPS,
            probe=_has_no_kernel,
            fault="the op or its gradient has no kernel in this dtype",
            case="eigh/correctness/float32/plain",
        ),
    ]


@takes_route("host")
def on_host(site: Site, *args: Any) -> Any:
    """The op as torch-cpu computes it, repairs included. The gradient takes the same way back."""
    b = cast("TorchBackend", site.b)

    def move(nest: Any, place: torch.device) -> Any:
        return tree_map(lambda x: b._move(x, place) if isinstance(x, torch.Tensor) else x, nest)

    return move(b._host._kernels[site.op.name][site.dtype](*move(args, _CPU)), b._place)


def shortcut(
    b: TorchBackend, op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel
) -> Kernel | None:
    """One frame for operands of a single dtype, from the call after the probe that finds its kernels.

    Mixed dtypes can abort the process in Metal's compiler, so they are never tried first.
    """
    untried = {
        DTYPES[dtype]: dtype
        for dtype, over in layers.items()
        if all(x.replacement is _on_host_if_refused or x.probe is _has_no_kernel for x in over)
    }
    if not (untried and takes_only_operands(op)):
        return None
    proven: set[torch.dtype] = set()

    def learning(*args: Any) -> Tensor:
        out = checked(*args)
        if not torch.compiler.is_compiling() and isinstance(args[0], torch.Tensor):
            dtype = untried.pop(args[0].dtype, None)
            if dtype is not None and not _needs_host(b, op.name, dtype):
                proven.add(DTYPES[dtype])
        return out

    return in_dtypes(op, native, proven, learning)


def _on_host_if_refused(site: Site, *args: Any) -> Any:
    try:
        return site.inner(*args)
    except (RuntimeError, TypeError) as error:
        if site.b.error_class(error) is not Unsupported:
            raise
    return on_host(site, *args)


def _has_no_kernel(site: Site) -> bool:
    return _needs_host(site.b, site.op.name, site.dtype)


@Probe
def _needs_host(b: TorchBackend, name: str, dtype: str) -> bool:
    if dtype in HALVES and name in _TRIED_IN_FLOAT32:
        return _needs_host(b, name, "float32")
    op = _TRIED_AS.get(name, DECLARED[name])
    device, host = ((side, side._natives()[op.name]) for side in (b, b._host))
    return only_host_has_kernel(op, dtype, device, host, _gradient)


def _gradient(b: TorchBackend, fn: Callable[..., list[Tensor]], inputs: list[Tensor]) -> Any:
    outputs = [out for out in fn(*[x.requires_grad_() for x in inputs]) if out.requires_grad]
    seeds = [torch.ones_like(out) for out in outputs]
    return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True) if outputs else None
