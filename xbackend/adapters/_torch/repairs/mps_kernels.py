"""What torch's own Metal kernels get wrong when they are run on a CPU. None of it has run on a Mac.

Each repair waits for a probe of the kernel below, so a release that mends one pays nothing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from ...._algorithms.linalg.matrices import divide_by_real
from ...._core.dtypes import FLOATS, HALVES, SINGLE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed, is_tracked, upcast
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.fault_probes import misses, strays
from ..._shared.metal_kernels import complex_functions
from .mps_host import MPS, on_host

_EXPONENT_BITS = 0x7F800000
# Far above the norm at which the kernel skips a column, and far below where its square overflows.
_COLUMN_SIZE = 2.0**40
# From here on, silu(x) rounds to x and its slope to 1.
_SILU_IS_LINEAR = 20


def _rms_of_centred(site: Site, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    if site.dtype in HALVES:
        return upcast(site, x, weight, bias, eps)
    out = site.b.rms_norm(x - x.mean(-1, keepdim=True), weight, eps)
    return out if bias is None else out + bias


def _has_one_pass_variance(site: Site) -> bool:
    step = 2.0**-11
    expected = np.array([-step, step]) / math.sqrt(step**2 + 1e-7)
    return misses(site, expected, [2.0**-4 - step, 2.0**-4 + step], None, None, 1e-7)


def _with_large_columns(site: Site, x: Tensor, mode: str) -> Any:
    """Each column is scaled by a power of two, which is exact. What is skipped then is far under an eps."""
    largest = x.detach().abs().amax(-2, keepdim=True).clamp(min=2.0**-126)
    unit = (largest.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)
    q, r = site.inner(x / unit * _COLUMN_SIZE, mode)
    return q, r.triu() / _COLUMN_SIZE * unit


def _depends_on_scale(site: Site) -> bool:
    b, matrix = site.b, np.array([[3, 1], [4, 2]], np.float32)
    factors = (
        b.to_host(site.inner(b.from_host(matrix * size), "reduced")[1]) / size for size in (2e-8, 1e25)
    )
    return not all(np.allclose(abs(r), [[5, 2.2], [0, 0.4]], atol=1e-3) for r in factors)


def _from_tanh(site: Site, x: Tensor) -> Tensor:
    return torch.tanh(x * 0.5) * (torch.exp(x) + 1)


def _subtracts_one(site: Site) -> bool:
    return strays(site, np.expm1, [2e-5, -8e-5, 0.0105])


def _from_fmod(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    rest = torch.fmod(x1, x2)
    return torch.where(torch.sign(rest) == -torch.sign(x2), rest + x2, rest)


def _rounds_the_quotient(site: Site) -> bool:
    reference = np.remainder if site.op.name == "remainder" else np.floor_divide
    return strays(site, reference, [0, 1, 1e-30, 3e20], [math.inf, 0.1, -1e30, 1.7])


def _squares_its_operands(site: Site) -> bool:
    huge = site.b.finfo(site.dtype).max / 2
    return strays(site, np.hypot, [huge, math.inf], [huge, math.nan])


def _stands_still(site: Site) -> bool:
    b = site.b
    return bool(b.to_host(site.inner(b._scalar(1, site.dtype), b._scalar(2, site.dtype))) == 1)


def _with_unit_divisor(site: Site, *operands: Tensor) -> Tensor:
    """For divide and reciprocal. The kernel's products then stay near the size of the result."""
    b, size = site.b, operands[-1].detach().abs()
    size = torch.where(size > 0, size, 1).nan_to_num(posinf=1)
    out = site.inner(*[divide_by_real(b, x, size) for x in operands])
    return out if len(operands) == 2 else divide_by_real(b, out, size)


def _squares_the_divisor(site: Site) -> bool:
    points = [3e25 + 4e25j, 3e-25 - 4e-25j]
    return strays(site, getattr(np, site.op.name), *[points] * len(site.op.operands))


def _linear_when_large(site: Site, x: Tensor) -> Tensor:
    return torch.where(x > _SILU_IS_LINEAR, x, site.inner(x))


def _slope_cancels(site: Site) -> bool:
    x = site.b._scalar(4e4 if site.dtype == "float16" else 1e10, site.dtype).requires_grad_()
    return site.b.to_host(torch.autograd.grad(site.inner(x), x)[0]).item() != 1


def _passes_over_nan(site: Site) -> bool:
    return any(misses(site, math.nan, [1, math.nan], (0,), False, order) for order in (math.inf, -math.inf))


KERNEL_FAULTS = [
    Repair(
        "vector_norm",
        composed,
        devices=MPS,
        when=argument("ord", "is infinite", math.isinf),
        probe=_passes_over_nan,
        fault="the largest or least size passes over NaN",
        case="vector_norm/correctness/float32/ord=inf-with-nan",
    ),
    Repair(
        "layer_norm",
        _rms_of_centred,
        devices=MPS,
        probe=_has_one_pass_variance,
        fault="the variance is taken in one pass, and is zeroed under 1e-6 (pytorch#190491)",
        case="layer_norm/correctness/float32/far-from-zero",
    ),
    Repair(
        "qr",
        _with_large_columns,
        SINGLE,
        MPS,
        probe=_depends_on_scale,
        fault="what is left of a column is skipped if it is small, and overflows if it is huge",
        case="qr/correctness/float32/small-columns",
    ),
    Repair(
        "expm1",
        _from_tanh,
        SINGLE,
        MPS,
        probe=_subtracts_one,
        fault="it is exp(x) − 1 from 1e-5 on",
        case="expm1/correctness/float32/tiny",
    ),
    Layer("expm1", gradient_rule, SINGLE, MPS),
    Repair(
        "remainder",
        _from_fmod,
        SINGLE,
        MPS,
        probe=_rounds_the_quotient,
        fault="it is x − y·floor(x / y), which is NaN for an infinite y and garbage for a large quotient",
        case="remainder/correctness/float32/far-apart",
    ),
    # Metal's fmod is Apple's own, so only a Mac can show that it is exact.
    Layer("remainder", on_host, SINGLE, MPS, probe=_rounds_the_quotient),
    Repair(
        "floor_divide",
        composed,
        FLOATS,
        MPS,
        probe=_rounds_the_quotient,
        fault="it is the floor of a rounded quotient, and remainder's gradient with it",
        case="remainder/gradient/float32/far-apart",
    ),
    Repair(
        "hypot",
        composed,
        devices=MPS,
        probe=_squares_its_operands,
        fault="the squares overflow and underflow, and a NaN beats an infinity",
        case="hypot/correctness/float32/huge",
    ),
    Repair(
        "nextafter",
        composed,
        ("bfloat16",),
        MPS,
        probe=_stands_still,
        fault="the step is float32's, and is rounded away",
        case="nextafter/correctness/bfloat16/plain",
    ),
    Repair(
        "silu",
        _linear_when_large,
        devices=MPS,
        when=is_tracked,
        probe=_slope_cancels,
        fault="the gradient is 0 for huge inputs",
        case="silu/gradient/float32/huge",
    ),
    Repair(
        ("divide", "reciprocal"),
        _with_unit_divisor,
        ("complex64",),
        MPS,
        probe=_squares_the_divisor,
        fault="the complex divisor is squared, which overflows and underflows",
        case="divide/correctness/complex64/huge",
    ),
    *complex_functions("mps"),
]
