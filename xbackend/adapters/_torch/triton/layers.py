"""The fused kernels as layers. Where one can't serve a call, the op below it does.

Under `+invariant`, which of the two serves never depends on a batch's size or a sequence's length.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...._core.dtypes import HALVES, SINGLE
from ...._core.layer import Layer, Site, takes_route
from ...._core.op import Kernel
from ...._core.replacements import composed
from ...._ops.nn import reduced_losses
from ...._ops.random import dropout_rule
from ...._ops.statistics import count_of, reduced_shape
from . import pointwise, rows
from .attention import WIDEST_HEAD, Attention, is_tuned_for
from .availability import can_launch, has_memory, is_unwatched
from .gradients import is_recorded, linear_map, with_gradient

# In keys, and in multiplications for the scores.
_SHORT_CONTEXT, _SHORT_WORK = 4096, 2**34


def _fused(can_serve: Callable[..., bool] = has_memory) -> Callable[[Kernel], Kernel]:
    def decorate(kernel: Kernel) -> Kernel:
        @takes_route("custom", calls_inner=True)
        def fused_kernel(site: Site, *args: Any) -> Tensor:
            return kernel(site, *args) if can_serve(*args) else site.inner(*args)

        return fused_kernel

    return decorate


@_fused()
def _total(site: Site, x: Tensor, axes: tuple[int, ...], *options: Any) -> Tensor:
    averaged, shape = site.op.name == "mean", reduced_shape(x, axes, options[-1])
    if not is_recorded(x):
        return rows.total(x, axes, averaged, shape)

    def gradients(_: Any, __: Any, cotangents: Sequence[Tensor]) -> list[Tensor]:
        spread = site.b.divide(cotangents[0], count_of(x, axes)) if averaged else cotangents[0]
        return [site.b.broadcast_to(spread.reshape(reduced_shape(x, axes, True)), tuple(x.shape))]

    return site.b.with_gradient(lambda x: (rows.total(x, axes, averaged, shape),), gradients, [x])[0]


@_fused()
def _norm(site: Site, x: Tensor, weight: Tensor | None, *rest: Any) -> Tensor:
    centred, eps = site.op.name == "layer_norm", float(rest[-1])
    scales = weight, rest[0] if centred else None
    if not is_recorded(x, *scales):
        return rows.norm(x, *scales, eps, centred)
    given = [at for at, scale in enumerate(scales) if scale is not None]

    def placed(tensors: Sequence[Tensor]) -> tuple[Any, Any]:
        by_place = dict(zip(given, tensors, strict=True))
        return by_place.get(0), by_place.get(1)

    def backward(x: Tensor, *others: Tensor) -> list[Tensor | None]:
        weight, bias = placed(others[:-1])
        wanted = weight is not None and weight.requires_grad, bias is not None and bias.requires_grad
        of_x, *of_scales = rows.norm_gradients(x, weight, others[-1], eps, centred, wanted)
        return [of_x, *[of_scales[at] for at in given]]

    return with_gradient(
        site.b,
        lambda x, *tensors: rows.norm(x, *placed(tensors), eps, centred),
        backward,
        lambda x, *tensors: site.inner(x, *placed(tensors)[: len(rest)], eps),
        x,
        *[scales[at] for at in given],
    )


@_fused()
def _softmax(site: Site, x: Tensor, axis: int) -> Tensor:
    op, last = site.op.name, x.ndim - 1
    out = with_gradient(
        site.b,
        lambda x: rows.softmax(op, x),
        lambda x, cotangent: [rows.softmax_gradient(op, x, cotangent)],
        lambda x: site.inner(x, last),
        x if axis == last else x.movedim(axis, last),
    )
    return out if axis == last else out.movedim(last, axis).contiguous()


@_fused()
def _cross_entropy(site: Site, logits: Tensor, targets: Tensor, ignore_index: int, reduction: str) -> Tensor:
    b, op, kept = site.b, site.op.name, targets != ignore_index
    ids = torch.where(kept, targets, 0).long()
    losses = with_gradient(
        b,
        lambda x: rows.softmax(op, x, ids),
        lambda x, cotangent: [rows.softmax_gradient(op, x, cotangent, ids)],
        lambda x: -b.take_along_axis(b.log_softmax(x.float()), ids[..., None], axis=-1)[..., 0],
        logits,
    )
    return reduced_losses(b, losses, kept, reduction).to(logits.dtype)


def _can_attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *_: Any) -> bool:
    return max(q.shape[3], v.shape[3]) <= WIDEST_HEAD and not is_recorded(mask) and has_memory(q, k, v, mask)


@_fused(_can_attend)
def _attention(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Tensor:
    def unfused(*heads: Tensor) -> Tensor:
        return site.inner(*heads, mask, causal, scale)

    call = Attention(mask, causal, scale, tracked=is_recorded(q, k, v))
    return with_gradient(site.b, call.forward, call.backward, unfused, q, k, v, reads_result=True)


@_fused()
def _rope(site: Site, x: Tensor, base: float, offset: Any, interleaved: bool) -> Tensor:
    if not is_recorded(x):
        return pointwise.rope(base, offset, interleaved, 1.0, x)
    if isinstance(offset, Tensor):
        offset = offset.clone()  # a loop may advance it in place before the backward pass
    turn = partial(pointwise.rope, base, offset, interleaved)
    return linear_map(
        site.b, partial(turn, 1.0), partial(turn, -1.0), lambda x: site.inner(x, base, offset, interleaved), x
    )


@_fused(lambda x, p, seed: p > 0 and has_memory(x))
def _dropout(site: Site, x: Tensor, p: float, seed: Any) -> Tensor:
    drop = partial(pointwise.dropout, *dropout_rule(site.b, p, seed))
    return linear_map(site.b, drop, drop, lambda x: site.inner(x, p, seed), x)


def _triton_works(site: Site) -> bool:
    return bool(can_launch(site.b))


def _infers_over_a_short_context(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, *_: Any) -> bool:
    """There the kernel takes less time than torch's own, with the wait for the check that that needs."""
    if not is_unwatched() or k.shape[2] > _SHORT_CONTEXT or is_recorded(q, k, v):
        return False
    is_fast = q.shape[2] == 1 or (
        mask is None and q.numel() * k.shape[2] <= _SHORT_WORK and is_tuned_for(q, v)
    )
    return is_fast and not torch.is_autocast_enabled("cuda")


def _has_no_softcap(site: Site, *args: Any) -> bool:
    return args[-1] is None


_DTYPES = HALVES + SINGLE
INVARIANT = [
    Layer(("sum", "mean"), _total, _DTYPES),
    Layer(("rms_norm", "layer_norm"), _norm, _DTYPES),
    Layer(("softmax", "log_softmax"), _softmax, _DTYPES),
    Layer("cross_entropy", _cross_entropy, _DTYPES),
    Layer("attention", _attention, _DTYPES),
    # Its default gives each block of a window to the kernel, which has no softcap.
    Layer("_attention_with_options", composed, _DTYPES, when=_has_no_softcap),
    Layer("rope", _rope, _DTYPES),
    Layer("dropout", _dropout, _DTYPES),
]
# The ops that would otherwise be composed, widened or checked.
ORDINARY = [
    Layer("rms_norm", _fused(is_unwatched)(_norm), _DTYPES, probe=_triton_works),
    Layer("cross_entropy", _fused(is_unwatched)(_cross_entropy), HALVES, probe=_triton_works),
    Layer("rope", _fused(is_unwatched)(_rope), _DTYPES, probe=_triton_works),
    Layer("dropout", _fused(is_unwatched)(_dropout), _DTYPES, probe=_triton_works),
    Layer("attention", _attention, HALVES, probe=_triton_works, when=_infers_over_a_short_context),
]
