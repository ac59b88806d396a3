"""Matrix products in a mode: every shape brought to a plain or stacked product, and its gradient."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from .._algorithms.einsum import merge_axes
from .._algorithms.exact_slices import weighted_values
from .._algorithms.few_rows import sliced_product_by_size
from .._algorithms.tree_sum import summed_products
from .._core.arguments import broadcast_shapes
from .._core.errors import DTypeError
from .._core.layer import Site, takes_route
from .._core.op import Kernel, Tensor
from .padded import PaddedProduct

if TYPE_CHECKING:
    from .._backend import Backend

# `method(left, right, transposed)` multiplies two matrices or two equally long stacks, none of them empty.
# With `transposed`, the right operand comes as (N, K).
Method: TypeAlias = Callable[[Tensor, Tensor, bool], Tensor]


def by_construction(b: Backend, dtype: str) -> Method:
    """The method that needs no probe, and gives the same bits on every device."""

    def method(left: Tensor, right: Tensor, transposed: bool) -> Tensor:
        plain, product = b._in_mode(None), sliced_product_by_size if dtype == "float32" else summed_products
        return product(plain, left, plain.matrix_transpose(right) if transposed else right)

    return method


def _product(b: Backend, method: Method, left: Tensor, right: Tensor, transposed: bool) -> Tensor:
    def forward(left: Tensor, right: Tensor) -> Tensor:
        if 0 in left.shape or 0 in right.shape:
            return b.zeros((*left.shape[:-1], right.shape[-2 if transposed else -1]), dtype=b.dtype(left))
        return method(left, right, transposed)

    return _with_gradient(b, method, forward, left, right, transposed)


def _with_gradient(
    b: Backend, method: Method, forward: Kernel, left: Tensor, right: Tensor, transposed: bool
) -> Tensor:
    def of_left(g: Tensor, right: Tensor) -> Tensor:
        return _product(b, method, g, right, not transposed)

    def of_right(g: Tensor, left: Tensor) -> Tensor:
        first, second = (g, left) if transposed else (left, g)
        return _product(b, method, b.matrix_transpose(first), second, False)

    return bilinear(b, forward, of_left, of_right, left, right)


def bilinear(
    b: Backend, forward: Kernel, of_left: Kernel, of_right: Kernel, left: Tensor, right: Tensor
) -> Tensor:
    """`forward(left, right)`, where an operand's gradient comes from the cotangent and the other operand."""

    def backward(operands: Any, outputs: Any, cotangents: Any) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (g,) = operands, cotangents
        return of_left(g, right) if wanted[0] else None, of_right(g, left) if wanted[1] else None

    wanted = b._is_tracked(left), b._is_tracked(right)
    with b._full_precision():
        if not any(wanted):
            return forward(left, right)
        return b.with_gradient(lambda *operands: (forward(*operands),), backward, [left, right])[0]


@takes_route("composed")
def matmul(method: Method, site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    b = site.b
    if x2.ndim == 1:
        return b.squeeze(matmul(method, site, x1, b.expand_dims(x2, -1)), -1)
    if x2.ndim == 2:
        return rows_times(b, partial(_product, b, method), x1, *_as_stored(b, method, x2))
    if x1.ndim == 1:
        return b.squeeze(matmul(method, site, b.expand_dims(x1, 0), x2), -2)
    return _stacks_times(b, method, x1, x2)


@takes_route("composed")
def linear(method: Method, site: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = rows_times(site.b, partial(_product, site.b, method), x, weight, True)
    return out if bias is None else site.b.add(out, bias)


def _as_stored(b: Backend, method: Method, right: Tensor) -> tuple[Tensor, bool]:
    """Spares the BLAS a copy. Slices gain nothing, and their gradient's bits would follow the layout."""
    transposed = isinstance(method, PaddedProduct) and b._is_transposed(right)
    return (b.matrix_transpose(right) if transposed else right), transposed


def rows_times(b: Backend, product: Kernel, x: Tensor, *matrix: Any) -> Tensor:
    """`product(rows, *matrix)`, with all the leading axes of `x` as its rows."""
    if x.ndim == 2:
        return product(x, *matrix)
    *lead, depth = x.shape
    out = product(b.reshape(x, (math.prod(lead), depth)), *matrix)
    return b.reshape(out, (*lead, out.shape[1]))


def _stacks_times(b: Backend, method: Method, x1: Tensor, x2: Tensor) -> Tensor:
    """A batch axis that only one operand has joins its rows or columns, so nothing is copied to broadcast."""
    if x1.ndim == x2.ndim == 3 and x1.shape[0] == x2.shape[0]:
        return _product(b, method, x1, *_as_stored(b, method, x2))
    batch = broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    rank, lengths = len(batch), (*batch, x1.shape[-2], x2.shape[-1])
    x1, x2 = (b.reshape(x, (1,) * (rank + 2 - x.ndim) + tuple(x.shape)) for x in (x1, x2))
    shared = [at for at in range(rank) if x1.shape[at] == x2.shape[at]]
    rows = [at for at in range(rank) if at not in shared and x2.shape[at] == 1]
    columns = [at for at in range(rank) if at not in shared and x1.shape[at] == 1]
    left = merge_axes(b, x1, shared + columns, [*rows, rank], [rank + 1])
    right = merge_axes(b, x2, shared + rows, [rank], [*columns, rank + 1])
    order = [*shared, *rows, rank, *columns, rank + 1]
    out = b.reshape(
        _product(b, method, left, *_as_stored(b, method, right)), tuple(lengths[at] for at in order)
    )
    return b.permute_dims(out, tuple(order.index(at) for at in range(rank + 2)))


@takes_route("composed")
def complex_product(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    """`multiply` or `matmul` from four real ones."""
    b, times = site.b, getattr(site.b, site.op.name)
    (p, q), (r, s) = ((b.real(z), b.imag(z)) for z in (x1, x2))
    return b._complex(b.subtract(times(p, r), times(q, s)), b.add(times(p, s), times(q, r)))


@takes_route("missing")
def integer_product(site: Site, *args: Any) -> Tensor:
    raise DTypeError(f"Unsupported dtype {site.dtype}; {site.b.name} multiplies floating-point matrices only")


@takes_route("custom")
def device_matmul(kernel: Kernel, site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    return kernel(x1, x2)


@takes_route("custom")
def device_linear(kernel: Kernel, site: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    b = site.b
    if bias is None:
        return kernel(x, b.matrix_transpose(weight))
    return b._cast(b.add(kernel(x, b.matrix_transpose(weight), wide=True), bias), site.dtype)


@takes_route("composed")
def weigh_by_slices(site: Site, weights: Tensor, values: Tensor) -> Tensor:
    b = site.b
    forward = partial(weighted_values, b._in_mode(None))
    return _with_gradient(b, by_construction(b, site.dtype), forward, weights, values, False)


def weigh_without_masked(site: Site, weights: Tensor, values: Tensor) -> Tensor:
    """0 × inf is NaN, which would let a value that is not finite spoil the positions that can't see it."""
    b = site.b
    total = None if b._holds_what_it_reads() else b._peek(b._in_mode(None).sum(values))
    if total is not None and math.isfinite(total):
        return site.inner(weights, values)
    out = site.inner(weights, b.where(b.isfinite(values), values, 0))
    seen = b.astype(b.greater(weights, 0), site.dtype)
    for infinity, unaffected in ((math.inf, b.less), (-math.inf, b.greater)):
        carriers = b.astype(b.logical_not(unaffected(values, infinity)), site.dtype)
        out = b.where(b.greater(b.matmul(seen, carriers), 0), b.add(out, infinity), out)
    return out
