"""Probes: finding out how a framework behaves on this machine, by trying."""

from __future__ import annotations

from functools import lru_cache, update_wrapper
from typing import TYPE_CHECKING, Any

from .op import Kernel

if TYPE_CHECKING:
    from .._backend import Backend


class Probe:
    """`question(b, *args)`, tried once for each backend and set of arguments. It serves as a decorator.

    The question sees the kernels themselves, whatever its first asker was in the middle of: no compiler,
    transform, autocast or interception. Its arguments and its answer are constants, never tensors.
    """

    def __init__(self, question: Kernel, *, per_thread_count: bool = False) -> None:
        self._question, self._per_thread_count = question, per_thread_count
        update_wrapper(self, question)

    def __call__(self, b: Backend, *args: Any) -> Any:
        return self.on(b)(*args)

    def on(self, b: Backend) -> Kernel:
        """The probe as a function of its arguments, which a compiler runs instead of tracing."""
        if self not in b._probes:
            # Decoding meets a new shape with every token.
            @lru_cache(maxsize=4096)
            def answer(threads: int, *args: Any) -> Any:
                with b._isolation():
                    return self._question(b, *args)

            by_threads = self._per_thread_count
            b._probes[self] = b._constant(lambda *args: answer(b._threads() if by_threads else 0, *args))
        return b._probes[self]
