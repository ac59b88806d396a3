"""Matrix and tensor products. 16-bit floats accumulate in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._algorithms import einsum
from .._core.arguments import as_tuple, broadcast_shapes, broadcastable, integer, many_axes, one_axis, require
from .._core.declare import (
    ALGEBRAIC,
    SUMMING,
    product,
)
from .._core.dtypes import INEXACTS, NUMERIC
from .._core.example import MATRIX, Example, Sample
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _matmul(b: Backend, x1: Tensor, x2: Tensor) -> None:
    require(x1.ndim > 0 and x2.ndim > 0, "needs at least 1 dimension on each side")
    inner = x2.shape[-2] if x2.ndim > 1 else x2.shape[0]
    if x1.shape[-1] != inner:
        raise ValueError(f"the inner lengths {x1.shape[-1]} and {inner} differ")
    broadcast_shapes(x1.shape[:-2], x2.shape[:-2])


def _bmm(b: Backend, left: Tensor, right: Tensor) -> None:
    fits = (
        left.ndim == right.ndim == 3 and left.shape[0] == right.shape[0] and left.shape[2] == right.shape[1]
    )
    require(fits, "needs the shapes (B, M, K) and (B, K, N)")


def _tensordot(b: Backend, run: Kernel, x1: Tensor, x2: Tensor, axes: Any) -> Tensor:
    if not isinstance(axes, (tuple, list)):
        require(0 <= integer(axes, "axes") <= min(x1.ndim, x2.ndim), f"can't contract {axes} axes")
        axes = tuple(range(x1.ndim - axes, x1.ndim)), tuple(range(axes))
    require(len(axes) == 2, "axes must be a number or two sequences")
    left, right = many_axes(axes[0], x1.ndim), many_axes(axes[1], x2.ndim)
    require(
        [x1.shape[at] for at in left] == [x2.shape[at] for at in right], f"the lengths along {axes} differ"
    )
    return run(x1, x2, (left, right))


def _vecdot(b: Backend, run: Kernel, x1: Tensor, x2: Tensor, axis: int) -> Tensor:
    ndim = max(x1.ndim, x2.ndim)
    axis = one_axis(axis, ndim) - ndim
    require(
        -axis <= min(x1.ndim, x2.ndim) and x1.shape[axis] == x2.shape[axis],
        f"the lengths along {axis} differ",
    )
    broadcastable(b, x1, x2)
    return run(x1, x2, axis)


def _einsum(b: Backend, run: Kernel, spec: str, arrays: Sequence[Tensor]) -> Tensor:
    terms, result = einsum.parse(spec, [tuple(x.shape) for x in arrays])
    if any(0 in x.shape for x in arrays) and b.dtype(arrays[0]) in INEXACTS:
        # No term exists, but a kernel may multiply one operand's empty sum by another's NaN.
        arrays = [x if 0 in x.shape else b.where(b.zeros((), dtype="bool"), x, 0) for x in arrays]
    return run(f"{','.join(terms)}->{result}", arrays)


def _matmul_gradient(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    left, right = x1, x2
    if x2.ndim == 1:
        g, right = b.expand_dims(g, -1), b.expand_dims(x2, -1)
    if x1.ndim == 1:
        g, left = b.expand_dims(g, -2), b.expand_dims(x1, -2)
    by_left = b.matmul(g, b.conj(b.matrix_transpose(right)))
    if right.ndim == 2:
        # One product over all the rows, in place of a product per batch entry and their sum.
        rows = math.prod(g.shape[:-1])
        left, g = b.reshape(left, (rows, left.shape[-1])), b.reshape(g, (rows, g.shape[-1]))
    by_right = b.matmul(b.conj(b.matrix_transpose(left)), g)
    return by_left, b.squeeze(by_right, -1) if x2.ndim == 1 else by_right


class Products:
    @product(SUMMING, NUMERIC, check=_matmul, gradient=_matmul_gradient, in_linalg=True)
    def matmul(self: Backend, x1: Tensor, x2: Tensor) -> Tensor:
        """x1 @ x2: vectors or matrices, over leading axes that broadcast."""
        if x2.ndim == 1:
            return self.sum(self.multiply(x1, x2), axis=-1, dtype=self.dtype(x1))
        if x1.ndim == 1:
            return self.squeeze(self.matmul(self.expand_dims(x1, 0), x2), -2)
        batch = broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
        out = self.zeros((*batch, x1.shape[-2], x2.shape[-1]), dtype=self.dtype(x1))
        # A few terms at a time, so that no M×K×N tensor is made.
        for start in range(0, x1.shape[-1], 8):
            rows, columns = self._slice(x1, -1, start, start + 8), self._slice(x2, -2, start, start + 8)
            terms = self.multiply(self.expand_dims(rows, -1), self.expand_dims(columns, -3))
            out = self.add(out, self.sum(terms, axis=-2, dtype=self.dtype(x1)))
        return out

    @product(
        ALGEBRAIC,
        NUMERIC,
        operands=("a", "b"),
        widens=False,
        check=_bmm,
        example=Example(Sample(1, 4, 4), Sample(1, 4, 4)),
    )
    def bmm(self: Backend, a: Tensor, b: Tensor) -> Tensor:
        """(B, M, K) × (B, K, N), real or complex."""
        return self.matmul(a, b)

    @product(ALGEBRAIC, NUMERIC, widens=False, contract=_tensordot, in_linalg=True)
    def tensordot(
        self: Backend, x1: Tensor, x2: Tensor, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
    ) -> Tensor:
        """The sum of products over x1's last and x2's first `axes` axes, or over two lists of axes."""
        left, right = as_tuple(axes)
        rows = [at for at in range(x1.ndim) if at not in left]
        columns = [at for at in range(x2.ndim) if at not in right]
        product = self.matmul(
            einsum.merge_axes(self, x1, rows, left), einsum.merge_axes(self, x2, right, columns)
        )
        return self.reshape(product, (*[x1.shape[at] for at in rows], *[x2.shape[at] for at in columns]))

    @product(ALGEBRAIC, NUMERIC, contract=_vecdot, in_linalg=True)
    def vecdot(self: Backend, x1: Tensor, x2: Tensor, *, axis: int = -1) -> Tensor:
        """The sum of conj(x1) × x2 along `axis`."""
        return self.sum(self.multiply(self.conj(x1), x2), axis=axis, dtype=self.dtype(x1))

    @product(ALGEBRAIC, NUMERIC, contract=_einsum, example=Example("ij,kj->ik", MATRIX, MATRIX))
    def einsum(self: Backend, spec: str, *arrays: Tensor) -> Tensor:
        """The sum of products that `spec` describes, as NumPy's."""
        return einsum.contract(self, spec, arrays)
