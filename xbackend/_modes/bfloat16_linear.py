"""`linear` under `+invariant` by a processor's bfloat16 instructions, which spare the weight a wider copy.

Their kernel rounds its result to bfloat16, so a sum can't be taken in chunks, and the kernel's own order
follows the sum's length. That suits a sum over features. One over positions, as in `matmul` or in a weight's
gradient, must not feel the zeros that pad it, and stays in float32. So does a product with a bias.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._core.layer import Site
from .._core.op import Tensor
from .._core.probe import Probe
from .padded import TILE, PaddedProduct
from .products import bilinear, rows_times

if TYPE_CHECKING:
    from .._backend import Backend

# A shorter sum gains nothing, and a longer one's probe takes too much memory.
_FEWEST_TERMS, _MOST_TERMS = 64, 2**16


class WholeSums(PaddedProduct):
    """Its reference is the tile with all of K in one call."""

    def __init__(self, b: Backend) -> None:
        super().__init__(b, "bfloat16")
        self._is_alike_over_a_tile = Probe(lambda _, depth: self._moves_with_its_lines(depth)).on(b)

    def has_a_reference(self, site: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
        """Only the length of the sum decides, so that every batch goes the same way."""
        depth = weight.shape[1]
        if bias is not None or not _FEWEST_TERMS <= depth <= _MOST_TERMS or 0 in (*x.shape, *weight.shape):
            return False
        return self.b._has_bfloat16_products() and self._is_alike_over_a_tile(depth)

    def _moves_with_its_lines(self, depth: int) -> bool:
        b, (rows, columns, product) = self.b, self._block(depth, True)
        left, right = (b.from_host(np.roll(lines, 1, 0)) for lines in (rows, columns))
        moved = b.to_host(self._multiply_by_tiles(left, right, True))
        return bool((moved == np.roll(product, (1, 1), (0, 1))).all())

    def _is_the_reference_blas(self) -> bool:
        return False

    def _chunk_of(self, depth: int) -> int:
        return depth

    def _tests(self, sums: int, depth: int) -> list[bool]:
        """The rounding to 8 bits hides the order of terms that don't cancel."""
        return [True] * max(len(super()._tests(sums, depth)), TILE // sums)

    def _plus_zero(self, x: Tensor) -> Tensor:
        return self._add(x, self._zeros((), self.dtype))


def linear(method: WholeSums, site: Site, x: Tensor, weight: Tensor, bias: None) -> Tensor:
    b = site.b

    def forward(rows: Tensor, weight: Tensor) -> Tensor:
        by_columns = b._is_transposed(weight)
        return method(rows, b.matrix_transpose(weight) if by_columns else weight, not by_columns)

    def of_rows(g: Tensor, weight: Tensor) -> Tensor:
        return b.linear(g, b.matrix_transpose(weight))

    def of_weight(g: Tensor, rows: Tensor) -> Tensor:
        return b.matmul(b.matrix_transpose(g), rows)

    return rows_times(b, partial(bilinear, b, forward, of_rows, of_weight), x, weight)
