"""Weights of 4 or 8 bits, in MLX's affine format.

Each group of `group_size` neighbours in a row has a scale and a bias, and an element is level × scale + bias.
The levels fill 32-bit words from the low bits up. Words are uint32, or int32 where a framework has no such
dtype.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from .._algorithms.block_loops import after, append_joining, joined
from .._core.arguments import require
from .._core.declare import ALGEBRAIC, ANALYTIC, elementwise, product, reduction
from .._core.dtypes import FLOATING
from .._core.errors import DTypeError
from .._core.example import Example, Fixed, Sample
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

_WORD = 32
# So many elements of the matrix are unpacked at a time.
_BLOCK = 2**20
_LEAST_SCALE = 1e-7
_PACKED = Fixed([[0x01234567, 0x76543210, 0x1F2E3D4C, 0x5B6A7988]] * 2, "int32"), Sample(2, 1), Sample(2, 1)


class QuantizeResult(NamedTuple):
    packed: Tensor
    scales: Tensor
    biases: Tensor


def _require_format(group_size: int, bits: int) -> None:
    require(bits in (4, 8), f"bits must be 4 or 8, not {bits}")
    require(group_size in (32, 64, 128), f"group_size must be 32, 64 or 128, not {group_size}")


def _quantize(b: Backend, run: Kernel, w: Tensor, group_size: int, bits: int) -> Any:
    _require_format(group_size, bits)
    require(
        w.ndim >= 2 and w.shape[-1] % group_size == 0, f"needs matrices whose rows are groups of {group_size}"
    )
    return run(b.stop_gradient(w), group_size, bits)


def _width(b: Backend, packed: Tensor, scales: Tensor, biases: Tensor, group_size: int, bits: int) -> int:
    """The length of a row, once the parts are seen to fit."""
    _require_format(group_size, bits)
    b._require_tensor(packed, "packed")
    if b.dtype(packed) not in ("uint32", "int32"):
        raise DTypeError(f"packed must be uint32 or int32, not {b.dtype(packed)}")
    require(packed.ndim >= 2, "packed must have at least 2 dimensions")
    width = packed.shape[-1] * _WORD // bits
    fits = tuple(scales.shape) == tuple(biases.shape) == (*packed.shape[:-1], width / group_size)
    require(
        fits,
        f"the scales don't fit packed {tuple(packed.shape)} at group_size={group_size} and bits={bits}",
    )
    return width


def _quantized_linear(
    b: Backend,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    biases: Tensor,
    group_size: int,
    bits: int,
    bias: Tensor,
) -> None:
    width = _width(b, packed, scales, biases, group_size, bits)
    require(
        packed.ndim == 2 and x.ndim > 0 and x.shape[-1] == width, f"needs x as (..., {width}), and one matrix"
    )
    require(bias is None or tuple(bias.shape) == (packed.shape[0],), "bias must have the shape (out,)")


def _levels(b: Backend, packed: Tensor, like: Tensor, group_size: int, bits: int) -> Tensor:
    """With an axis for each group, in the dtype of the scales `like`."""
    words = b.expand_dims(packed if b.dtype(packed) == "int32" else b._bitcast(packed, "int32"), -1)
    levels = b.bitwise_and(b.bitwise_right_shift(words, b.arange(0, _WORD, bits, dtype="int32")), 2**bits - 1)
    return b.reshape(b._cast(levels, b.dtype(like)), (*like.shape, group_size))


def _packed(b: Backend, levels: Tensor, bits: int) -> Tensor:
    """From levels with a last axis for each word."""
    shifted = b.bitwise_left_shift(b._cast(levels, "int32"), b.arange(0, _WORD, bits, dtype="int32"))
    words = reduce(b.bitwise_or, b.unstack(shifted, axis=-1))
    return b._bitcast(words, "uint32") if "uint32" in b.dtypes else words


def _row_blocks(b: Backend, x: Tensor, *parts: Tensor) -> Iterator[tuple[Any, ...]]:
    """The first row of each block, and its rows of `parts`."""
    rows = max(_BLOCK // max(x.shape[-1], 1), 1)
    for start in range(0, max(parts[0].shape[0], 1), rows):
        yield start, *[b._slice(part, 0, start, start + rows) for part in parts]


def _linear_gradient(
    b: Backend,
    g: Tensor,
    y: Tensor,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    biases: Tensor,
    group_size: int,
    bits: int,
    bias: Tensor,
) -> tuple[Any, ...]:
    """Unpacks each block again, where autograd would have kept them all."""
    count = math.prod(x.shape[:-1])
    rows, slopes = b.reshape(x, (count, x.shape[-1])), b.reshape(g, (count, g.shape[-1]))
    of_x = b.zeros_like(rows)
    of_scales: list[Tensor] = []
    of_biases: list[Tensor] = []
    for start, *block in _row_blocks(b, x, packed, scales, biases):
        block.append(b._slice(slopes, 1, start, start + block[0].shape[0]))
        words, scale, offset, part = after(b, [of_x, of_scales[-1], of_biases[-1]] if start else [], block)
        of_x = b.add(of_x, b.matmul(part, b.dequantize(words, scale, offset, group_size, bits)))
        levels = _levels(b, words, scale, group_size, bits)
        of_weight = b.reshape(b.matmul(b.matrix_transpose(part), rows), tuple(levels.shape))
        append_joining(b, of_scales, b.sum(b.multiply(of_weight, levels), axis=-1), 0)
        append_joining(b, of_biases, b.sum(of_weight, axis=-1), 0)
    return (
        b.reshape(of_x, tuple(x.shape)),
        joined(b, of_scales, 0),
        joined(b, of_biases, 0),
        None if bias is None else g,
    )


class Quantization:
    @reduction(
        ALGEBRAIC,
        FLOATING,
        operands=("w",),
        contract=_quantize,
        returns=QuantizeResult,
        differentiable=False,
        example=Example(Sample(2, 32), 32),
    )
    def quantize(self: Backend, w: Tensor, group_size: int = 64, bits: int = 4) -> QuantizeResult:
        """The finite matrices `w` as words of levels, with the scales and biases of `mx.quantize`.

        A group's element of the largest size is its bias, and 0 is a level's value where the group spans it.
        So an element is off by at most one scale. `group_size` is 32, 64 or 128, and `bits` 4 or 8.
        """
        (*stack, width), top = w.shape, 2**bits - 1
        groups = self.reshape(w, (*stack, width // group_size, group_size))
        low, high = self.min(groups, axis=-1), self.max(groups, axis=-1)
        step = self.maximum(self.divide(self.subtract(high, low), top), _LEAST_SCALE)
        rises = self.greater(self.abs(low), self.abs(high))
        edge, step = self.where(rises, low, high), self.where(rises, step, self.negative(step))
        steps_to_zero = self.round(self.divide(edge, step))
        is_tiny = self.equal(steps_to_zero, 0)
        scales, biases = (
            self.where(is_tiny, step, self.divide(edge, steps_to_zero)),
            self.where(is_tiny, 0, edge),
        )
        levels = self.divide(
            self.subtract(groups, self.expand_dims(biases, -1)), self.expand_dims(scales, -1)
        )
        levels = self.reshape(
            self.clip(self.round(levels), 0, top), (*stack, width * bits // _WORD, _WORD // bits)
        )
        return QuantizeResult(_packed(self, levels, bits), scales, biases)

    @elementwise(
        ALGEBRAIC, FLOATING, operands=("scales", "biases"), check=_width, example=Example(*_PACKED, 32)
    )
    def dequantize(
        self: Backend, packed: Tensor, scales: Tensor, biases: Tensor, group_size: int = 64, bits: int = 4
    ) -> Tensor:
        """The matrices that `quantize`'s results stand for, in the scales' dtype. `packed` may be int32."""
        scaled = self.multiply(_levels(self, packed, scales, group_size, bits), self.expand_dims(scales, -1))
        out = self.add(scaled, self.expand_dims(biases, -1))
        return self.reshape(out, (*scales.shape[:-1], scales.shape[-1] * group_size))

    @product(
        ANALYTIC,
        FLOATING,
        operands=("x", "scales", "biases", "bias"),
        check=_quantized_linear,
        gradient=_linear_gradient,
        example=Example(Sample(2, 32), *_PACKED, 32),
    )
    def quantized_linear(
        self: Backend,
        x: Tensor,
        packed: Tensor,
        scales: Tensor,
        biases: Tensor,
        group_size: int = 64,
        bits: int = 4,
        bias: Tensor | None = None,
    ) -> Tensor:
        """`linear` with a quantized weight of shape (out, in). The dense matrix is never kept.

        Next to NaN or inf in `x`, which of the two a result is, is unspecified.
        """
        parts: list[Tensor] = []
        for _, *block in _row_blocks(self, x, packed, scales, biases):
            words, scale, offset = after(self, parts[-1:], block)
            weight = self.dequantize(words, scale, offset, group_size, bits)
            append_joining(self, parts, self.linear(x, weight), -1)
        out = joined(self, parts, -1)
        return out if bias is None else self.add(out, bias)
