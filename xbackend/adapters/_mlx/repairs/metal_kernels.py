"""What MLX's Metal kernels get wrong when they are run on a CPU. None of it has run on a Mac.

The reductions add 16-bit floats in 16 bits, and MLX's gradient of a broadcast is such a reduction.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import mlx.core as mx

from ...._core.arguments import broadcast_shapes
from ...._core.dtypes import FLOATS, HALVES
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.probe import Probe
from ...._core.replacements import composed, upcast
from ...._ops.convolution import CONVOLUTIONS, per_channel
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.metal_kernels import complex_functions
from ..tracing import in_a_transform

if TYPE_CHECKING:
    from ..backend import MlxBackend

_GPU = ("gpu",)
# So many terms lose little in 16 bits, in any order.
_FEW = 32
# A sum over whole rows is spread over 1024 threads, or over 32 if the rows are very wide.
_MANY_ROWS, _MANY_ELEMENTS = 8192, 2**25


@Probe
def _stalls(b: MlxBackend) -> bool:
    total = mx.sum(mx.ones((512, 2, 128), mx.bfloat16, stream=mx.gpu), (0, 2), stream=mx.gpu)
    return bool(b.to_host(total)[0] != 65536)


def _sums_in_16_bits(site: Site) -> bool:
    return _stalls(site.b)


def _is_repeated(own: Sequence[int], shape: Sequence[int]) -> bool:
    return math.prod(shape) > _FEW * math.prod(own)


def _spreads_widely(site: Site, x: Tensor, shape: tuple[int, ...]) -> bool:
    return _is_repeated(x.shape, shape) and in_a_transform()


def _repeats_an_operand(site: Site, *args: Any) -> bool:
    shapes = [x.shape for x in args if x is not None]
    if len(set(shapes)) == 1 or not in_a_transform():
        return False
    return any(_is_repeated(own, broadcast_shapes(*shapes)) for own in shapes)


def _broadcast_first(site: Site, *args: Any) -> Tensor:
    """A view costs nothing, and leaves the gradient's sum to `broadcast_to`."""
    shape = broadcast_shapes(*[x.shape for x in args if x is not None])
    repeated = (x is not None and x.dtype != mx.bool_ and _is_repeated(x.shape, shape) for x in args)
    return site.inner(
        *[site.b.broadcast_to(x, shape) if wide else x for x, wide in zip(args, repeated, strict=True)]
    )


def _has_bias(site: Site, x: Tensor, weight: Tensor, bias: Tensor | None, *_: Any) -> bool:
    return bias is not None and in_a_transform()


def _with_bias_broadcast(site: Site, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return site.inner(x, weight, site.b.broadcast_to(bias, (*x.shape[:-1], *bias.shape)))


def _with_bias_apart(site: Site, x: Tensor, weight: Tensor, bias: Tensor, *options: Any) -> Tensor:
    out = site.inner(x, weight, None, *options)
    return site.b.add(out, per_channel(site.b, bias, out))


def _repeats_a_matrix(site: Site, x1: Tensor, x2: Tensor) -> bool:
    """A single matrix on the right isn't repeated: MLX folds the batch into the rows."""
    batches = x1.shape[:-2], x2.shape[:-2]
    if x2.ndim <= 2 or batches[0] == batches[1]:
        return False
    return any(_is_repeated(own, broadcast_shapes(*batches)) for own in batches) and in_a_transform()


def _has_many_rows(site: Site, x: Tensor, *_: Any) -> bool:
    return x.size > min(_MANY_ROWS * x.shape[-1], _MANY_ELEMENTS) and in_a_transform()


_ELEMENTWISE = ("add", "subtract", "multiply", "maximum", "minimum", "clip", "where")
_OF_16_BIT_SUMS: dict[str, Any] = {"dtypes": HALVES, "devices": _GPU, "probe": _sums_in_16_bits}

KERNEL_FAULTS = [
    Repair(
        ("sum", "einsum"),
        upcast,
        fault="the sum is kept in 16 bits",
        case="sum/correctness/bfloat16/65536-ones",
        **_OF_16_BIT_SUMS,
    ),
    Layer("broadcast_to", gradient_rule, when=_spreads_widely, **_OF_16_BIT_SUMS),
    Repair(
        _ELEMENTWISE,
        _broadcast_first,
        when=_repeats_an_operand,
        fault="the gradient of a broadcast is summed in 16 bits",
        case="add/gradient/bfloat16/outer-and-inner-axes",
        **_OF_16_BIT_SUMS,
    ),
    # Its arrays keep their own dtypes, so no dtype of the call tells.
    Layer("broadcast_arrays", composed, devices=_GPU, probe=_sums_in_16_bits, when=in_a_transform),
    Layer(("meshgrid", "tile", "repeat"), composed, when=in_a_transform, **_OF_16_BIT_SUMS),
    Layer("linear", _with_bias_broadcast, when=_has_bias, **_OF_16_BIT_SUMS),
    Layer(CONVOLUTIONS, _with_bias_apart, when=_has_bias, **_OF_16_BIT_SUMS),
    Layer("matmul", upcast, when=_repeats_a_matrix, **_OF_16_BIT_SUMS),
    Layer(("rms_norm", "layer_norm"), upcast, when=_has_many_rows, **_OF_16_BIT_SUMS),
    # Its body divides by the larger operand, and the slope of that is flushed to 0 near the largest floats.
    Layer("hypot", gradient_rule, FLOATS, _GPU, when=in_a_transform),
    *complex_functions("gpu"),
]
