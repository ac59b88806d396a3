"""Asking a framework's own kernels how they behave on this machine."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .._intercept.blocks import set_batch_invariant_mode
from .op import Kernel

if TYPE_CHECKING:
    from .._backend import Backend


def probing(b: Backend, probe: Kernel, *, per_thread_count: bool = False) -> Kernel:
    """`probe`, remembered, and made to see the kernels themselves: not a trace, nor our own stand-ins."""

    # Decoding meets a new shape with every token.
    @lru_cache(maxsize=4096)
    def answer(threads: int, *args: Any) -> Any:
        with set_batch_invariant_mode(False), b._full_precision():
            return probe(*args)

    return b._concrete(lambda *args: answer(b._threads() if per_thread_count else 0, *args))
