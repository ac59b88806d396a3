"""Choosing the device for each call, on a machine where MLX has two.

An array belongs to no device. An op runs where the default stream is when the op is called, and its gradient
runs there too. So each call sets the default if it has to, and puts the caller's back.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import mlx.core as mx

from ..._core.op import DECLARED, Kernel, Tensor
from . import autodiff

if TYPE_CHECKING:
    from .backend import MlxBackend


def has_gpu() -> bool:
    """Whether MLX sees a GPU. Before 0.30.4 it can say only that the build has Metal."""
    return bool(mx.device_count(mx.gpu) if hasattr(mx, "device_count") else mx.metal.is_available())


def on(device: Any, fn: Kernel) -> Kernel:
    """`fn`, run on `device`. A stream that the caller chose on that device is kept."""

    @wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        if mx.default_device() == device:
            return fn(*args, **kwargs)
        with mx.stream(device):
            return fn(*args, **kwargs)

    return call


def is_float64(x: Any) -> bool:
    """Whether an argument is or holds a float64 array, or names that dtype."""
    if isinstance(x, (list, tuple)):
        return any(map(is_float64, x))
    return x.dtype == mx.float64 if isinstance(x, mx.array) else isinstance(x, str) and x == "float64"


def pin(b: MlxBackend) -> None:
    """Make every op of `b`, and every gradient rule, run on its device."""
    device = mx.gpu if b.device == "gpu" else mx.cpu
    for name in DECLARED:
        setattr(b, name, on(device, getattr(b, name)))
    b._bind_namespaces()

    def device_for(tensors: Sequence[Tensor]) -> Any:
        # MLX's transforms copy their inputs and make zeros on the default stream.
        return mx.cpu if b.mode != "raw" and is_float64(tensors) else device

    def pullback(fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]) -> Any:
        return on(device_for([*inputs, *cotangents]), autodiff.pullback)(fn, inputs, cotangents)

    def with_gradient(forward: Kernel, backward: Kernel, inputs: list[Tensor]) -> Any:
        # `mx.grad` calls the rule long after the op has returned, under whatever default it finds.
        def rule(given: list[Tensor], *rest: Any) -> list[Tensor]:
            pairs = zip(given, backward(given, *rest), strict=True)
            return [mx.zeros_like(x) if grad is None else grad for x, grad in pairs]

        chosen = device_for(inputs)
        return on(chosen, autodiff.with_gradient)(forward, on(chosen, rule), inputs)

    vars(b).update(pullback=pullback, with_gradient=with_gradient)
