"""Repairs for a sum that runs in one accumulator, which drifts on like terms and stalls at 2²⁴ of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.arguments import as_tuple, broadcast_shapes, with_length
from ..._core.dtypes import COMPLEXES, HALVES, WIDE
from ..._core.layer import Layer, Repair, Site
from ..._core.nests import tree_leaves
from ..._core.op import Tensor
from ..._core.replacements import composed, is_tracked, operands_of, upcast
from ..._modes.sums import ordered_index_add
from ..._ops.statistics import count_of, reduced_shape
from ..._transforms.gradient_rule import gradient_rule

LONG_SUM_DTYPES = WIDE + COMPLEXES
# A run of this many equal terms loses no more than a long sum of random ones does.
BLOCK = 512
# Where a repair has a price, it leaves the sizes of ordinary models alone. Such a run loses at most 0.02 %.
LONG = 8192
# A 16-bit result loses more in its last rounding than a run of this many does. Past it, it comes in float32.
VERY_LONG = 2**16
# MLX can't tell whether a gradient will be taken, and must not widen a model's head for each token.
_PAST_ANY_VOCABULARY = 2**19
_FEW_VECTORS = 16


def sum_in_blocks(site: Site, x: Tensor, axes: tuple[int, ...], dtype: Any, keepdims: bool) -> Tensor:
    b, shape = site.b, reduced_shape(x, axes, keepdims)

    def along(x: Tensor, axis: int) -> Tensor:
        blocks, rest = divmod(x.shape[axis], BLOCK)
        if x.shape[axis] <= BLOCK:
            return site.inner(x, (axis,), None, True)
        whole = b.reshape(b._slice(x, axis, 0, blocks * BLOCK), with_length(x.shape, axis, blocks, BLOCK))
        total = along(site.inner(whole, (axis + 1,), None, False), axis)
        return b.add(total, along(b._slice(x, axis, -rest, None), axis)) if rest else total

    for axis in reversed(axes):
        x = along(x, axis)
    return b.reshape(x, shape)


def scan_in_blocks(site: Site, x: Tensor, axis: int, *options: Any) -> Tensor:
    """Each block's running sums, plus the total of the blocks before it."""
    b, length = site.b, x.shape[axis]
    count = -(-length // BLOCK)
    blocks = b.reshape(b._pad(x, axis, 0, -length % BLOCK), with_length(x.shape, axis, count, BLOCK))
    within = site.inner(blocks, axis + 1, *options)
    totals = b._slice(b._slice(within, axis + 1, -1, None), axis, 0, -1)
    out = b.add(within, b.cumulative_sum(totals, axis=axis, include_initial=True))
    return b._slice(b.reshape(out, with_length(x.shape, axis, count * BLOCK)), axis, 0, length)


def product_in_blocks(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    b, inner = site.b, max(x2.ndim - 2, 0)
    parts = [
        site.inner(b._slice(x1, -1, start, start + LONG), b._slice(x2, inner, start, start + LONG))
        for start in range(0, x1.shape[-1], LONG)
    ]
    return b.sum(b.stack(parts), axis=0)


def broadcast_first(site: Site, *args: Any) -> Tensor:
    """So that an operand's gradient is summed by `broadcast_to`'s rule, and not by the op's kernel."""
    shape, spread = broadcast_shapes(*[x.shape for x in args]), list(args)
    for at in site.op.operands:
        if _repeats(args[at], shape) and site.b._is_tracked(args[at]):
            spread[at] = site.b.broadcast_to(args[at], shape)
    return site.inner(*spread)


def _repeats(x: Tensor, shape: tuple[int, ...]) -> bool:
    return math.prod(shape) > LONG * math.prod(x.shape)


def sums_over(limit: int) -> Callable[..., bool]:
    """For an op whose second argument is its axis or axes."""

    def condition(site: Site, x: Tensor, axis: Any, *_: Any) -> bool:
        return count_of(x, as_tuple(axis)) > limit and 0 not in x.shape

    condition.__name__ = f"it sums over {limit} terms"
    return condition


def _has_long_rows(site: Site, x: Tensor, *_: Any) -> bool:
    return bool(x.shape[-1] > LONG)


def is_thin_and_long(left: Sequence[int], right: Sequence[int]) -> bool:
    """Of a product's shapes. A BLAS cuts a large product into blocks, but not that of a few vectors."""
    lengths = math.prod(left[:-1]), left[-1], right[-1] if len(right) > 1 else 1
    return max(lengths) > LONG and min(*lengths, *left[-2:]) <= _FEW_VECTORS


def _has_a_long_inner_sum(site: Site, x1: Tensor, x2: Tensor) -> bool:
    return x1.shape[-1] > LONG and is_thin_and_long(x1.shape, x2.shape)


def _has_a_long_gradient(site: Site, x1: Tensor, x2: Tensor) -> bool:
    return is_thin_and_long(x1.shape, x2.shape) and is_tracked(site, x1, x2)


def _is_thin_and_long_layer(site: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    return is_thin_and_long(x.shape, tuple(weight.shape)[::-1])


def _merged_shapes(site: Site, *args: Any) -> list[Sequence[int]]:
    """Each operand's lengths, with the axes that a kernel would walk as one multiplied together."""
    operands = operands_of(site, args)
    if site.op.name == "einsum":
        terms = args[0].replace("->", ",").split(",")
        roles = [[tuple(letter in other for other in terms) for letter in term] for term in terms[:-1]]
    elif site.op.name == "tensordot":
        roles = [[(at in axes,) for at in range(x.ndim)] for x, axes in zip(operands, args[2], strict=True)]
    else:
        return [x.shape for x in operands]
    return [
        [count_of(x, [at for at, its in enumerate(axes) if its == role]) for role in axes]
        for x, axes in zip(operands, roles, strict=True)
    ]


def _has_a_long_axis(site: Site, *args: Any) -> bool:
    return any(length > LONG for shape in _merged_shapes(site, *args) for length in shape)


def _shares_a_very_long_axis(site: Site, *args: Any) -> bool:
    """An axis that is summed over is in the first two operands. A gradient sums over one operand's too."""
    longest = [max(shape, default=0) for shape in _merged_shapes(site, *args)[:2]]
    return min(longest) > VERY_LONG or (max(longest) > _PAST_ANY_VOCABULARY and is_tracked(site, *args))


def shares_weights_widely(site: Site, x: Tensor, *rest: Any) -> bool:
    return math.prod(x.shape[:-1]) > LONG and is_tracked(site, x, *rest)


def broadcasts_widely(*shapes: Sequence[int]) -> bool:
    sizes = [math.prod(shape) for shape in shapes]
    return max(sizes) > LONG and math.prod(broadcast_shapes(*shapes)) > LONG * min(sizes)


def _repeats_an_operand(site: Site, *operands: Tensor) -> bool:
    return broadcasts_widely(*[x.shape for x in operands])


def _repeats_widely(site: Site, x: Tensor, shape: tuple[int, ...]) -> bool:
    return _repeats(x, shape)


def _may_repeat_widely(site: Site, *args: Any) -> bool:
    """Whether the lengths and counts among the arguments multiply to a long sum in the gradient."""
    parts = tree_leaves(args)
    sizes = [math.prod(x.shape) if site.b.is_tensor(x) else x for x in parts if not isinstance(x, str)]
    tensors = filter(site.b.is_tensor, parts)
    return math.prod(max(size, 1) for size in sizes) > LONG and any(map(site.b._is_tracked, tensors))


def _crowds_one_id(site: Site, x: Tensor, ids: Tensor, *options: Any) -> bool:
    is_summed = site.op.name == "index_add" or site.b._is_tracked(x)
    count = ids.shape[options[0]] if site.op.name == "take_along_axis" else math.prod(ids.shape)
    values = site.b._peek(ids) if is_summed and count > LONG else None
    return values is not None and bool(np.bincount(values.ravel()).max() > LONG)


CROWDED_IDS = [
    Repair(
        "index_add",
        ordered_index_add,
        WIDE,
        when=_crowds_one_id,
        fault="the values for one id are added in one run",
        case="index_add/correctness/float32/like-terms-p",
    ),
    Layer(("index_add", "take", "take_along_axis", "embedding"), gradient_rule, WIDE, when=_crowds_one_id),
]


def on_cpu(ops: Any, replacement: Any, when: Callable[..., bool], case: str, **more: Any) -> Repair:
    """A GPU's reductions are trees."""
    fault = "a long sum runs in one accumulator"
    return Repair(ops, replacement, LONG_SUM_DTYPES, ("cpu",), when=when, fault=fault, case=case, **more)


LONG_BROADCASTS = on_cpu(
    ("add", "subtract", "multiply", "divide", "maximum", "minimum", "where"),
    broadcast_first,
    _repeats_an_operand,
    "add/gradient/float32/like-terms",
)
SHARED_WEIGHTS = on_cpu(
    ("linear", "rms_norm", "layer_norm"),
    composed,
    shares_weights_widely,
    "linear/gradient/float32/like-terms-m",
)
LONG_PRODUCTS = [
    on_cpu(
        "matmul",
        product_in_blocks,
        _has_a_long_inner_sum,
        "matmul/correctness/float32/like-terms-k",
        varies_by_machine=True,
    ),
    Layer("matmul", gradient_rule, LONG_SUM_DTYPES, ("cpu",), when=_has_a_long_gradient),
    Layer("linear", composed, LONG_SUM_DTYPES, ("cpu",), when=_is_thin_and_long_layer),
    Layer(
        ("bmm", "vecdot", "tensordot", "einsum"), composed, LONG_SUM_DTYPES, ("cpu",), when=_has_a_long_axis
    ),
    Layer(
        ("matmul", "bmm", "linear", "vecdot", "tensordot", "einsum"),
        upcast,
        HALVES,
        ("cpu",),
        when=_shares_a_very_long_axis,
    ),
]
# MLX and Paddle have all of these. An op's body, or its gradient rule, comes down to the first four.
LONG_SUMS = [
    on_cpu("sum", sum_in_blocks, sums_over(BLOCK), "sum/correctness/float32/a-million-rows"),
    on_cpu(
        "cumulative_sum", scan_in_blocks, sums_over(BLOCK), "cumulative_sum/correctness/float32/like-terms-n"
    ),
    on_cpu("broadcast_to", gradient_rule, _repeats_widely, "broadcast_to/gradient/float32/like-terms"),
    LONG_BROADCASTS,
    on_cpu("mean", composed, sums_over(BLOCK), "mean/correctness/float32/millions-of-terms"),
    Layer(("logsumexp", "softmax", "log_softmax"), composed, WIDE, ("cpu",), when=sums_over(LONG)),
    Layer(("rms_norm", "layer_norm"), composed, WIDE, ("cpu",), when=_has_long_rows),
    SHARED_WEIGHTS,
    Layer("sum", upcast, HALVES, ("cpu",), when=sums_over(VERY_LONG)),
    Layer(("rms_norm", "layer_norm"), upcast, HALVES, ("cpu",), when=_shares_a_very_long_axis),
    *LONG_PRODUCTS,
    Layer(
        ("tile", "repeat", "broadcast_arrays", "meshgrid", "clip"),
        composed,
        LONG_SUM_DTYPES,
        ("cpu",),
        when=_may_repeat_widely,
    ),
]
