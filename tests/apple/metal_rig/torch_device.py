"""The simulated MPS device, with real kernels under the operators that torch has its own for."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import ml_dtypes
import numpy as np
import torch
from simulated_mps import MpsRules, side_of, simulated_mps
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from . import torch_kernels
from .gpu import blank
from .torch_kernels import KERNELS

_INEXACT = (torch.float32, torch.float16, torch.bfloat16, torch.complex64)
# These are MPSGraph's on a Mac, and the CPU's kernels have faults that say nothing of it.
_STAND_INS_IN_FLOAT64 = ("native_layer_norm_backward", "convolution")


def _memory(x):
    """A tensor as an array that shares its memory, unless it is conjugated or negated lazily."""
    if isinstance(x, (list, tuple)):
        return [_memory(each) for each in x]
    if not isinstance(x, torch.Tensor):
        return x
    x = x.detach().resolve_conj().resolve_neg()
    return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


def _is_for_a_kernel(args, dtypes=_INEXACT):
    tensors = [x for x in args if isinstance(x, torch.Tensor)]
    return any(x.dtype in dtypes for x in tensors) and all(
        x.numel() and not (x._is_zerotensor() or x.is_meta) for x in tensors
    )


def _is_tracked(tensors):
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


class MpsOnKernels(MpsRules):
    """The CPU's result gives the shape, the strides and the errors. A kernel then overwrites its values."""

    def __init__(self, gpu, version):
        super().__init__(version)
        self._gpu = gpu

    def _refuse(self, func, name, args, tensors):
        # torch's own elementwise kernels cast their operands. Only MPSGraph aborts on mixed dtypes.
        if name.strip("_") not in ("add", "sub", "mul", "div"):
            super()._refuse(func, name, args, tensors)

    def _compute(self, func, name, args, kwargs):
        if name in _STAND_INS_IN_FLOAT64:
            wide = func(*tree_map_only(torch.Tensor, torch.Tensor.double, args), **kwargs)
            return tree_map_only(torch.Tensor, lambda x: x.to(args[0].dtype), wide)
        rule = KERNELS.get(name.strip("_"))
        dtypes = (*_INEXACT, torch.bool) if name in ("all", "any", "count_nonzero") else _INEXACT
        if rule is None or "out" in kwargs or not _is_for_a_kernel(args, dtypes):
            return super()._compute(func, name, args, kwargs)
        given = _memory([args[0].clone(), *args[1:]] if name.endswith("_") else args)
        out = super()._compute(func, name, args, kwargs)
        several = isinstance(out, tuple)
        targets = _memory(out if several else [out])
        blanks = [blank(x.shape, x.dtype) for x in targets]
        values = rule(self._gpu, blanks if several else blanks[0], *given, **kwargs)
        if values is not None:
            for target, value in zip(targets, values if several else [values], strict=True):
                np.copyto(target, value, casting="unsafe")
        return out

    def fused(self, launch, on_cpu, tensors, *options):
        """MPS has a kernel for some functions that the CPU takes apart, where no gradient is needed."""
        present = [x for x in tensors if x is not None]
        dtypes = {x.dtype for x in present} - {torch.bool}
        is_ours = side_of(present[0]) == "device" and _is_for_a_kernel(present)
        if _is_tracked(present) or len(dtypes) > 1 or not is_ours:
            return on_cpu()
        with _disable_current_modes():
            value = launch(self._gpu, *_memory(tensors), *options)
            if value is not None:
                out = torch.empty(value.shape, dtype=present[0].dtype)
                _memory(out)[...], out.untyped_storage().side = value, "device"
                return out
        return on_cpu()


@contextmanager
def on_kernels(gpu, version):
    """Gives the `torch-mps` adapter, with the repairs that `version` gets on a Mac."""
    rules = MpsOnKernels(gpu, version)
    cpu_norm, cpu_attention = functional.rms_norm, functional.scaled_dot_product_attention

    def rms_norm(x, shape, weight, eps):
        def on_cpu():
            return cpu_norm(x, shape, weight, eps)

        return on_cpu() if weight is None else rules.fused(torch_kernels.rms_norm, on_cpu, [x, weight], eps)

    def attention(q, k, v, mask, *, is_causal, scale, enable_gqa):
        def on_cpu():
            # For a gradient MPS composes it. Otherwise it is MPSGraph's, and the CPU's kernel stands in.
            with sdpa_kernel(SDPBackend.MATH) if _is_tracked([q, k, v, mask]) else nullcontext():
                return cpu_attention(q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa)

        factor = max(q.shape[-1], 1) ** -0.5 if scale is None else scale
        return rules.fused(torch_kernels.attention, on_cpu, [q, k, v, mask], is_causal, factor)

    with rules, mock.patch.multiple(functional, rms_norm=rms_norm, scaled_dot_product_attention=attention):
        yield simulated_mps(version, cpu_repairs=False)
