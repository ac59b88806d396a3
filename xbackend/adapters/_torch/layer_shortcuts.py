"""One-frame forms of the ops with options that a model calls most. Decoding is bound by their checks."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

import torch

from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Tensor, by_op
from .._shared.long_sums import LONG, LONG_PRODUCTS
from .._shared.shortcuts import REFUSALS
from .dtypes import DTYPES
from .repairs.amx import ROWS_THAT_LEAK, TILE_DEPTH


def _reshape(dtypes: Set[Any], checked: Kernel) -> Kernel:
    def call(x: Tensor, shape: Any, *, copy: Any = None) -> Tensor:
        try:
            if copy is None and x.dtype in dtypes:
                return x.reshape(shape)
        except REFUSALS:
            pass
        return checked(x, shape, copy=copy)

    return call


def _permute_dims(dtypes: Set[Any], checked: Kernel) -> Kernel:
    def call(x: Tensor, axes: Any) -> Tensor:
        try:
            if x.dtype in dtypes:
                return x.permute(axes)
        except REFUSALS:
            pass
        return checked(x, axes)

    return call


def _linear(dtypes: Set[Any], checked: Kernel) -> Kernel:
    native, leaky = torch.nn.functional.linear, torch.bfloat16

    def call(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        try:
            dtype, (rows, depth) = x.dtype, weight.shape
            if (
                dtype in dtypes
                and weight.dtype is dtype
                and (bias is None or (bias.dtype is dtype and bias.shape == (rows,)))
                and x.shape[-1] == depth
                and (
                    x.is_cuda
                    or (
                        max(rows, depth) <= LONG
                        and x.numel() <= LONG * depth
                        and (dtype is not leaky or depth % TILE_DEPTH == 0)
                    )
                )
            ):
                return native(x, weight, bias)
        except REFUSALS:
            pass
        return checked(x, weight, bias)

    return call


def _rms_norm(dtypes: Set[Any], checked: Kernel) -> Kernel:
    def call(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
        try:
            dtype = x.dtype
            if (
                dtype in dtypes
                and (weight is None or weight.dtype is dtype)
                and type(eps) is float
                and eps >= 0
            ):
                return torch.rms_norm(x, (x.shape[-1],), weight, eps)
        except REFUSALS:
            pass
        return checked(x, weight, eps)

    return call


# Each op's form, and the layers whose conditions that rules out.
_FORMS: dict[str, tuple[Callable[[Set[Any], Kernel], Kernel], set[Layer]]] = by_op(
    {
        "reshape": (_reshape, set()),
        "permute_dims": (_permute_dims, set()),
        "linear": (_linear, {*LONG_PRODUCTS, ROWS_THAT_LEAK}),
        "rms_norm": (_rms_norm, set()),
    }
)


def shortcut(op: Op, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    if op.name not in _FORMS:
        return None
    form, ruled_out = _FORMS[op.name]
    dtypes = frozenset(DTYPES[dtype] for dtype, over in layers.items() if set(over) <= ruled_out)
    return form(dtypes, checked) if dtypes else None
