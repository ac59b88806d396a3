"""The fused kernels as layers of `+invariant`. Where one can't serve a call, the composed op below it does.

Which of the two serves never depends on a batch's size or a sequence's length.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ...._core.dtypes import HALVES, SINGLE
from ...._core.layer import Layer, Site, takes_route
from ...._core.op import Kernel
from ...._ops.nn import reduced_losses
from ...._ops.statistics import count_of, reduced_shape
from . import rows
from .attention import WIDEST_HEAD, Attention

_PLAIN = (Tensor, torch.nn.Parameter)
_transforms_active = torch._C._are_functorch_transforms_active


def _has_memory(*args: Any) -> bool:
    """Whether these tensors have elements on a GPU, with no compiler, transform or subclass in between."""
    if torch.compiler.is_compiling() or _transforms_active() or forward_ad._current_level >= 0:
        return False
    return all(type(x) in _PLAIN and x.is_cuda and x.numel() for x in args if isinstance(x, Tensor))


def _fused(can_serve: Callable[..., bool] = _has_memory) -> Callable[[Kernel], Kernel]:
    def decorate(kernel: Kernel) -> Kernel:
        @takes_route("custom", calls_inner=True)
        def fused_kernel(site: Site, *args: Any) -> Tensor:
            return kernel(site, *args) if can_serve(*args) else site.inner(*args)

        return fused_kernel

    return decorate


def _with_gradient(
    site: Site, forward: Kernel, backward: Kernel, composed: Kernel, *operands: Tensor
) -> Tensor:
    """`backward(*operands, result, cotangent)` is a kernel, so a higher derivative is that of `composed`."""
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in operands)):
        return forward(*operands)

    def gradients(inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Any:
        if torch.is_grad_enabled() or not _has_memory(*cotangents):
            return site.b.vjp(composed, tuple(inputs), cotangents[0])[1]
        return backward(*inputs, *outputs, *cotangents)

    return site.b.with_gradient(lambda *inputs: (forward(*inputs),), gradients, list(operands))[0]


@_fused()
def _total(site: Site, x: Tensor, axes: tuple[int, ...], *options: Any) -> Tensor:
    averaged, shape = site.op.name == "mean", reduced_shape(x, axes, options[-1])
    if not (torch.is_grad_enabled() and x.requires_grad):
        return rows.total(x, axes, averaged).view(shape)

    def gradients(_: Any, __: Any, cotangents: Sequence[Tensor]) -> list[Tensor]:
        spread = site.b.divide(cotangents[0], count_of(x, axes)) if averaged else cotangents[0]
        return [site.b.broadcast_to(spread.reshape(reduced_shape(x, axes, True)), tuple(x.shape))]

    return site.b.with_gradient(lambda x: (rows.total(x, axes, averaged).view(shape),), gradients, [x])[0]


@_fused()
def _norm(site: Site, x: Tensor, *rest: Any) -> Tensor:
    centred, eps, scales = site.op.name == "layer_norm", float(rest[-1]), rest[:-1]
    given = [at for at, scale in enumerate(scales) if scale is not None]

    def placed(tensors: Sequence[Tensor]) -> tuple[Any, Any]:
        by_place = dict(zip(given, tensors, strict=True))
        return by_place.get(0), by_place.get(1)

    def backward(x: Tensor, *others: Tensor) -> list[Tensor | None]:
        weight, bias = placed(others[:-2])
        wanted = weight is not None and weight.requires_grad, bias is not None and bias.requires_grad
        of_x, *of_scales = rows.norm_gradients(x, weight, others[-1], eps, centred, wanted)
        return [of_x, *[of_scales[at] for at in given]]

    return _with_gradient(
        site,
        lambda x, *tensors: rows.norm(x, *placed(tensors), eps, centred),
        backward,
        lambda x, *tensors: site.inner(x, *placed(tensors)[: len(scales)], eps),
        x,
        *[scales[at] for at in given],
    )


@_fused()
def _softmax(site: Site, x: Tensor, axis: int) -> Tensor:
    op, last = site.op.name, x.ndim - 1
    out = _with_gradient(
        site,
        lambda x: rows.softmax(op, x),
        lambda x, _, cotangent: [rows.softmax_gradient(op, x, cotangent)],
        lambda x: site.inner(x, last),
        x if axis == last else x.movedim(axis, last),
    )
    return out if axis == last else out.movedim(last, axis).contiguous()


@_fused()
def _cross_entropy(site: Site, logits: Tensor, targets: Tensor, ignore_index: int, reduction: str) -> Tensor:
    b, op, kept = site.b, site.op.name, targets != ignore_index
    ids = torch.where(kept, targets, 0).long()
    losses = _with_gradient(
        site,
        lambda x: rows.softmax(op, x, ids),
        lambda x, _, cotangent: [rows.softmax_gradient(op, x, cotangent, ids)],
        lambda x: -b.take_along_axis(b.log_softmax(x.float()), ids[..., None], axis=-1)[..., 0],
        logits,
    )
    return reduced_losses(b, losses, kept, reduction).to(logits.dtype)


def _can_attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *_: Any) -> bool:
    learns_its_mask = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    return max(q.shape[3], v.shape[3]) <= WIDEST_HEAD and not learns_its_mask and _has_memory(q, k, v, mask)


@_fused(_can_attend)
def _attention(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Tensor:
    call = Attention(mask, causal, scale, tracked=any(map(site.b._is_tracked, (q, k, v))))
    return _with_gradient(
        site, call.forward, call.backward, lambda *heads: site.inner(*heads, mask, causal, scale), q, k, v
    )


LAYERS = [
    Layer(ops, kernel, HALVES + SINGLE)
    for ops, kernel in (
        (("sum", "mean"), _total),
        (("rms_norm", "layer_norm"), _norm),
        (("softmax", "log_softmax"), _softmax),
        ("cross_entropy", _cross_entropy),
        ("attention", _attention),
    )
]
