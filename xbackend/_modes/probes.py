"""Asking a framework's own kernels how they behave on this machine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._native_mode import set_batch_invariant_mode
from .._op import Kernel

if TYPE_CHECKING:
    from .._backend import Backend


def probing(b: Backend, probe: Kernel) -> Kernel:
    """`probe`, made to see the kernels themselves: not a trace of them, nor our own stand-ins."""

    def run(*args: Any) -> Any:
        with set_batch_invariant_mode(False):
            return probe(*args)

    return b._concrete(run)
