"""Keeping a donation from the memory that `stop_gradient` shares, which spares it a copy."""

from __future__ import annotations

from weakref import WeakValueDictionary

from ..._core.layer import Layer, Site
from ..._core.op import Tensor

# By id, since tensors compare by their values.
_LENT: WeakValueDictionary[int, Tensor] = WeakValueDictionary()


def is_lent(x: Tensor) -> bool:
    """Whether `x` went into `stop_gradient`, or came out of it."""
    return id(x) in _LENT


def note_the_loan(site: Site, x: Tensor) -> Tensor:
    constant = site.inner(x)
    _LENT[id(x)], _LENT[id(constant)] = x, constant
    return constant


LENDING = Layer("stop_gradient", note_the_loan)
