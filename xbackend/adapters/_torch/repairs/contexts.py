"""What torch's contexts, and its writes in place, would change in a result."""

from __future__ import annotations

from typing import Any

import torch

from ...._core.layer import Layer, Site
from ...._core.op import Tensor, ops_where
from ..._shared.donation import is_lent, note_the_loan


def _under_autocast(site: Site, *_: Any) -> bool:
    return torch.is_autocast_enabled(site.b.device.partition(":")[0])


def _in_full_precision(site: Site, *args: Any) -> Any:
    with site.b._full_precision():
        return site.inner(*args)


def _is_eager(*_: Any) -> bool:
    return not torch.compiler.is_compiling()


def _keeping_what_is_lent(
    site: Site, x: Tensor, update: Tensor, start: int, axis: int, donate: bool
) -> Tensor:
    return site.inner(x, update, start, axis, donate and not (_is_eager() and is_lent(x)))


CONTEXTS = [
    # Autocast is for a model's own products, not for those inside a factorization or an optimizer.
    Layer(
        (*ops_where(lambda op: op.kind == "matrix"), "optimizer_step"),
        _in_full_precision,
        when=_under_autocast,
    ),
    Layer("stop_gradient", note_the_loan, when=_is_eager),
    Layer("slice_update", _keeping_what_is_lent),
]
