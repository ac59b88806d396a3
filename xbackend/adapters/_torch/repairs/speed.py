"""Faster forms of ops whose repair or body is dear at a model's sizes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from ...._core.dtypes import FLOATS, HALVES, SINGLE, WIDE
from ...._core.layer import Layer, Site
from ...._core.op import Tensor
from ...._core.replacements import is_tracked, upcast
from ...._transforms.gradient_rule import unwidened_gradient_rule
from ..._shared.long_sums import LONG
from ..._shared.remedies import sign_by_overflow
from ..._shared.rope_tables import has_tables, rope_tables
from ..._shared.selection import keeps_few, top_k_of_candidates
from ..._shared.touched_rows import add_to_touched_rows, are_few_rows, touches_few_rows
from ..eager import is_eager
from .cudnn import largest_size

_CPU, _CUDA = ("cpu",), ("cuda",)
# float64 holds the powers of its exponential that higher derivatives need.
_MODERATE_EXPONENT = 80


def _rope_from_tables(site: Site, x: Tensor, base: float, offset: int, interleaved: bool) -> Tensor:
    length, half = x.shape[-2], x.shape[-1] // 2
    # Tensors that were kept would belong to the mode in which they were made, such as inference.
    cos, sin = map(torch.from_numpy, rope_tables(length, half, base, offset))
    return x * cos + x.roll(half, -1) * sin


def _turns_halves_alike(site: Site, x: Tensor, base: float, offset: Any, interleaved: bool) -> bool:
    is_traced = torch.compiler.is_compiling() or type(x.shape[-2]) is not int
    return not is_traced and x.is_cpu and has_tables(base, offset, interleaved)


def _largest(x: Tensor, count: int, axis: int) -> Tensor:
    return torch.topk(x, count, axis, sorted=False).indices


def _with_rows(x: Tensor, ids: Tensor, rows: Tensor, axis: int) -> Tensor:
    return x.index_copy(axis, ids, rows)


def _embedding_of_touched_rows(site: Site, weight: Tensor, ids: Tensor) -> Tensor:
    """torch's own gradient is exact for distinct ids, and fills the table only once."""
    touched, places = ids.unique(return_inverse=True)
    return site.b.embedding(torch.embedding(weight, touched).float(), places).to(weight.dtype)


def _learns_few_rows(site: Site, weight: Tensor, ids: Tensor) -> bool:
    return site.b._is_tracked(weight) and is_eager() and are_few_rows(weight, ids.numel(), 0)


def _own_sign(site: Site, x: Tensor) -> Tensor:
    return x.sign()


def _has_no_nan(site: Site, x: Tensor) -> bool:
    total = site.b._peek(x.detach().sum())
    return total is not None and not math.isnan(total)


def _norm_of_row_norms(site: Site, x: Tensor, keepdims: bool, order: Any) -> Tensor:
    rows = site.b.vector_norm(x, axis=-1, keepdims=True)
    return site.b.vector_norm(rows, axis=(-2, -1), keepdims=keepdims)


def _is_a_large_constant(site: Site, x: Tensor, keepdims: bool, order: Any) -> bool:
    """A row of zeros would spoil a second derivative."""
    return order == "fro" and x.shape[-2] * x.shape[-1] > LONG and is_eager() and not site.b._is_tracked(x)


def _sign_or_nan(site: Site, x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x.detach(), x.sign())


def _length_in_float64(site: Site, x: Tensor, *options: Any) -> Tensor:
    """There no square overflows or underflows."""
    axes = options[0] if site.op.name == "vector_norm" else (-2, -1)
    return torch.linalg.vector_norm(x, 2, axes, options[-2], dtype=torch.float64).to(x.dtype)


def _is_a_constants_length(site: Site, x: Tensor, *options: Any) -> bool:
    """The kernel's second derivative is NaN at a length of 0, and torch's `create_graph` can't be seen."""
    is_length = options[-1] == (2 if site.op.name == "vector_norm" else "fro")
    return is_length and is_eager() and not site.b._is_tracked(x)


def _put_by_last_writers(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> Tensor:
    """Writes that race all carry the last one's value, so there is nothing to sort."""
    count = ids.shape[axis]
    turns = torch.arange(count, device=x.device).view(count, *[1] * (x.ndim - 1 - axis)).expand_as(ids)
    last = ids.new_zeros(x.shape).scatter_reduce(axis, ids, turns, "amax").gather(axis, ids)
    carried = values.detach().gather(axis, last)
    if site.b._is_tracked(values):
        carried = torch.where(last == turns, values, carried)
    return x.scatter(axis, ids, carried)


def _writes_eagerly(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> bool:
    return is_eager() and 0 not in ids.shape


def _with_a_plain_sums_slope(site: Site, x: Tensor, axis: int) -> Tensor:
    """The kernel's value, with the derivatives of log(cumsum(exp(x))) in float64."""
    plain = x.double().exp().cumsum(axis).log()
    return site.inner(x.detach(), axis) - (plain.detach() - plain).to(x.dtype)


def _has_moderate_exponents(site: Site, x: Tensor, axis: int) -> bool:
    if not (is_eager() and site.b._is_tracked(x)):
        return False
    largest = site.b._peek(largest_size(x.detach()))
    return largest is not None and bool(largest < _MODERATE_EXPONENT)


SPEED = [
    Layer("rope", _rope_from_tables, SINGLE, _CPU, when=_turns_halves_alike),
    Layer("rope", upcast, HALVES, _CPU),
    Layer("top_k", partial(top_k_of_candidates, _largest), FLOATS, _CPU, when=keeps_few),
    Layer("sign", sign_by_overflow, FLOATS, _CPU),
    Layer("sign", _own_sign, FLOATS, _CPU, when=_has_no_nan),
    Layer("sign", _sign_or_nan, FLOATS, _CUDA),
    Layer(
        ("vector_norm", "matrix_norm"),
        _length_in_float64,
        HALVES + SINGLE,
        _CUDA,
        when=_is_a_constants_length,
    ),
    # A GPU widens the whole table sooner than it runs a gradient rule in Python.
    Layer(("take", "embedding"), upcast, HALVES, _CUDA, when=is_tracked),
    Layer("matrix_norm", _norm_of_row_norms, WIDE, _CPU, when=_is_a_large_constant),
    Layer("put_along_axis", _put_by_last_writers, FLOATS, _CUDA, when=_writes_eagerly),
    Layer("logcumsumexp", _with_a_plain_sums_slope, HALVES + SINGLE, _CUDA, when=_has_moderate_exponents),
    Layer("embedding", _embedding_of_touched_rows, HALVES, _CPU, when=_learns_few_rows),
    Layer("index_add", partial(add_to_touched_rows, _with_rows), HALVES, _CPU, when=touches_few_rows),
    Layer("index_add", unwidened_gradient_rule, HALVES, _CPU, when=touches_few_rows),
]
