"""MLX's faults in creation and elementwise ops."""

from __future__ import annotations

import math

import mlx.core as mx
import numpy as np

from ...._core.dtypes import COMPLEXES, FLOATS, INEXACTS
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import composed, upcast
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.fault_probes import misses_at
from ..._shared.remedies import in_float64, keeps_zero, signed_like_divisor
from ..tracing import in_a_transform

# exp of this is half the largest float32.
_LAST_EXPONENT = 88


def _drops_the_sign(site: Site) -> bool:
    """A GPU backend's float64 runs on the CPU too."""
    return not np.signbit(
        site.b.to_host(site.inner(site.b.full((64,), -0.0, dtype=site.dtype))).astype(float)
    ).all()


def _to_the_last_binade(site: Site, x: Tensor) -> Tensor:
    past = x > _LAST_EXPONENT
    return site.inner(x - past) * mx.where(past, mx.array(math.e, x.dtype), 1)


def _overflows_early(site: Site) -> bool:
    return misses_at(site, 88.5, math.exp(88.5))


def _from_its_parts(site: Site, real: Tensor, imag: Tensor) -> Tensor:
    if 0 in real.shape:
        return site.inner(real, imag)
    return site.b.squeeze(site.b._bitcast(site.b.stack([real, imag], axis=-1), "complex64"), -1)


ELEMENTWISE = [
    # MLX has no such op, and the body's real + 1j × imag loses a zero's sign, and makes NaN of 0 × inf.
    Layer("_complex", _from_its_parts, ("float32",)),
    Layer("_complex", gradient_rule, ("float32",), when=in_a_transform),
    # The standard allows MLX's floor of the rounded quotient, but to torch and Paddle 1 // 0.1 is 9.
    Layer("floor_divide", composed, FLOATS),
    Repair(
        "arange",
        composed,
        fault="the step is added up in the result's dtype",
        case="arange/correctness/float16/tenths",
    ),
    Repair(
        ("full", "full_like"),
        composed,
        ("uint64",),
        fault="a number past int64 raises",
        case="full/correctness/uint64/large-unsigned",
    ),
    Repair(
        "linspace",
        composed,
        COMPLEXES,
        fault="no complex ends",
        case="linspace/correctness/complex64/complex-ends",
    ),
    Repair(
        "linspace",
        composed,
        ("float64",),
        fault="a lone value is rounded to float32",
        case="linspace/correctness/float64/one-fine-value",
    ),
    Repair(
        "remainder",
        signed_like_divisor,
        FLOATS,
        fault="a zero has the sign of the dividend",
        case="remainder/correctness/float32/signed-zeros",
    ),
    Repair(
        "pow", composed, COMPLEXES, fault="complex 0⁰ is NaN", case="pow/correctness/complex64/on-the-axes"
    ),
    Repair("expm1", composed, COMPLEXES, fault="no complex kernel", case="expm1/correctness/complex64/plain"),
    Repair(
        "exp",
        _to_the_last_binade,
        ("bfloat16", "float32"),
        devices=("cpu",),
        fault="infinite from 88 on, though results are finite up to 88.7",
        case="exp/correctness/float32/last-binade",
        gpu_probe=_overflows_early,
    ),
    Repair("sign", composed, FLOATS, fault="the sign of NaN is 0", case="sign/correctness/float32/nan"),
    Repair(
        ("sin", "cos"),
        in_float64,
        ("float32",),
        devices=("cpu",),
        since="0.32.5",
        fault="near a zero, a large argument is reduced with too few digits",
        case="cos/correctness/float32/near-far-zeros",
    ),
    Repair(
        "sin",
        keeps_zero,
        FLOATS,
        devices=("cpu",),
        fault="sin(−0) is +0",
        case="sin/correctness/float32/signed-zeros",
        gpu_probe=_drops_the_sign,
    ),
    Repair(
        ("divide", "atan2", "asinh", "acosh"),
        gradient_rule,
        FLOATS,
        fault="the gradient squares its operands, which overflows",
        case="divide/gradient/float32/huge",
    ),
    Repair(
        "remainder",
        gradient_rule,
        FLOATS,
        fault="the gradient loses a quotient that underflows",
        case="remainder/gradient/float32/far-apart",
    ),
    Repair(
        "pow", gradient_rule, FLOATS, fault="the gradient of 0⁰ is NaN", case="pow/gradient/float32/zero-to-0"
    ),
    Repair(
        "logaddexp",
        gradient_rule,
        FLOATS,
        fault="the smaller operand's gradient cancels to 0",
        case="logaddexp/gradient/float32/large",
    ),
    Repair(
        ("maximum", "minimum", "relu", "where"),
        gradient_rule,
        INEXACTS,
        when=in_a_transform,
        fault="a dropped gradient is multiplied by 0, which makes NaN of an infinite one",
        case="maximum/gradient/float32/infinite-cotangent",
    ),
    # The body is written for its values: its own gradient overflows on the way.
    Layer("hypot", gradient_rule, FLOATS, when=in_a_transform),
    Layer(("max", "min"), gradient_rule, FLOATS, when=in_a_transform),
    Layer(("clip", "tril", "triu"), composed, INEXACTS, when=in_a_transform),
    Repair(
        "tanh",
        gradient_rule,
        FLOATS,
        when=in_a_transform,
        fault="the second derivative is NaN where cosh overflows",
        case="tanh/gradient/float32/tail-vjp-of-vjp",
    ),
    Repair(
        ("reciprocal", "tan", "atan"),
        upcast,
        ("float16",),
        when=in_a_transform,
        fault="the second derivative overflows on the way",
        case="tan/gradient/float16/steep-vjp-of-vjp",
    ),
    Repair(
        ("log2", "log10"),
        gradient_rule,
        ("float64",),
        fault="the gradient's constant is a float32",
        case="log2/gradient/float64/plain",
    ),
    Repair(
        ("sign", "abs"),
        gradient_rule,
        COMPLEXES,
        fault="the complex sign has the gradient 0",
        case="sign/gradient/complex64/plain",
    ),
]
