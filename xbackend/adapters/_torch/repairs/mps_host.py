"""The host route: what MPS has no kernel for runs on the CPU, inside the autograd graph.

torch's own PYTORCH_ENABLE_MPS_FALLBACK is read at import and warns once, so it hides what ran where.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import torch

from ...._core.dtypes import HALVES
from ...._core.errors import Unsupported
from ...._core.layer import Layer, Repair, Site
from ...._core.nests import tree_map
from ...._core.op import DECLARED, Kernel, Op, Tensor
from ...._intercept.blocks import set_batch_invariant_mode
from ...._ops.linalg import LAPACK_OPS
from ...._registry import get_backend
from ..._shared.missing_kernels import only_host_has_kernel
from ..._shared.shortcuts import in_dtypes, takes_only_operands
from ..dtypes import DTYPES

if TYPE_CHECKING:
    from ..backend import TorchBackend

MPS = ("mps",)
_CPU = torch.device("cpu")
# Where torch has no SVD for the device, these go to the CPU by themselves, and only svdvals says so.
_TRIED_AS = {"svd": "svdvals", "pinv": "svdvals"}
_SINGLE_AT_LEAST = f"{LAPACK_OPS} matrix_rank".split()


class HostRoute:
    """One MPS backend's way to the CPU, and what it has learnt about its kernels."""

    def __init__(self, b: TorchBackend) -> None:
        self.b, self.host = b, get_backend("torch-cpu")
        self.natives, self.host_natives = b._natives(), self.host._natives()
        self.is_needed = cache(self._is_needed)
        ops = " ".join(name for name in self.natives if not DECLARED[name].utility)
        self.layers = [
            # A gap may depend on the arguments, which the trial doesn't vary.
            Layer(ops, self._run_if_refused, b.dtypes, MPS),
            Repair(
                ops,
                self.run,
                b.dtypes,
                MPS,
                probe=lambda site: self.is_needed(site.op.name, site.dtype),
                route="host",
                fault="the op or its gradient has no kernel in this dtype",
                case="eigh/correctness/float32/plain",
            ),
        ]

    def run(self, site: Site, *args: Any) -> Any:
        """The op as torch-cpu computes it, repairs included. The gradient takes the same way back."""
        kernel = self.host._kernels[site.op.name][site.dtype]
        return self._move(kernel(*self._move(args, _CPU)), self.b._place)

    def shortcut(
        self, op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel
    ) -> Kernel | None:
        """One frame for operands of a single dtype, from the call after the trial that finds its kernels.

        Mixed dtypes can abort the process in Metal's compiler, so they are never tried first.
        """
        untried = {
            DTYPES[dtype]: dtype for dtype, over in layers.items() if all(x in self.layers for x in over)
        }
        if not (untried and takes_only_operands(op)):
            return None
        proven: set[torch.dtype] = set()

        def learning(*args: Any) -> Tensor:
            out = checked(*args)
            if not torch.compiler.is_compiling() and isinstance(args[0], torch.Tensor):
                dtype = untried.pop(args[0].dtype, None)
                if dtype is not None and not self.is_needed(op.name, dtype):
                    proven.add(DTYPES[dtype])
            return out

        return in_dtypes(op, native, proven, learning)

    def _run_if_refused(self, site: Site, *args: Any) -> Any:
        try:
            return site.inner(*args)
        except (RuntimeError, TypeError) as error:
            if self.b.error_class(error) is not Unsupported:
                raise
        return self.run(site, *args)

    def _move(self, nest: Any, place: torch.device) -> Any:
        return tree_map(lambda x: self.b._move(x, place) if isinstance(x, torch.Tensor) else x, nest)

    def _is_needed(self, name: str, dtype: str) -> bool:
        if dtype in HALVES and name in _SINGLE_AT_LEAST:
            return self.is_needed(name, "float32")
        name = _TRIED_AS.get(name, name)
        device, host = (self.b, self.natives[name]), (self.host, self.host_natives[name])
        with undisturbed(self.b):
            return only_host_has_kernel(DECLARED[name], dtype, device, host, _gradient)


@contextmanager
def undisturbed(b: TorchBackend) -> Iterator[None]:
    """A block that keeps a probe apart from whatever the op's first use finds going on."""
    with ExitStack() as stack:
        stack.enter_context(torch._C._DisableFuncTorch())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(b._full_precision())
        stack.enter_context(set_batch_invariant_mode(False))
        if torch._C._autograd._saved_tensors_hooks_is_enabled():
            # Activation checkpointing counts the tensors that are saved.
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda x: x))
        yield


def _gradient(b: TorchBackend, fn: Callable[..., list[Tensor]], inputs: list[Tensor]) -> Any:
    outputs = [out for out in fn(*[x.requires_grad_() for x in inputs]) if out.requires_grad]
    seeds = [torch.ones_like(out) for out in outputs]
    return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True) if outputs else None
