"""Ways to make a call whose result must not depend on them: again, in other threads, compiled."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

import xbackend as xb

from .._model.concrete import ConcreteCall
from .._model.dtypes import Array
from .compare import fetch

Compute = Callable[[Sequence[Any]], Sequence[Any]]


@cache
def _pools(framework: str) -> ThreadpoolController:
    """Looked up for each framework, since importing one loads its own OpenMP and BLAS."""
    return ThreadpoolController()


@contextmanager
def compiler_of(backend: xb.Backend) -> Iterator[Callable[[Any], Any]]:
    if backend.framework not in ("torch", "mlx") or backend.simulated:
        raise xb.Unsupported("the device has no compiler that xbackend supports")
    if backend.device == "cpu" and not shutil.which("g++"):
        raise xb.Unsupported("the device has no compiler: g++ is not installed")
    if backend.framework == "torch":
        torch = sys.modules["torch"]
        # Every case is the same function to torch, which gives up on one that it has compiled too often.
        torch.compiler.reset()
        yield partial(torch.compile, dynamic=False)
        return
    mx = sys.modules["mlx.core"]
    mx.enable_compile()
    try:
        yield mx.compile
    finally:
        if os.environ.get("MLX_DISABLE_COMPILE"):
            mx.disable_compile()


def run(concrete: ConcreteCall, backend: xb.Backend, compute: Compute) -> tuple[list[Array], list[Array]]:
    """The results of `compute(tensors)`, and the tensors as it left them."""
    state = concrete.call.state

    def once() -> tuple[list[Array], list[Array]]:
        tensors = concrete.tensors(backend)
        if state == "compiled":
            with compiler_of(backend) as compile_:
                return fetch(backend, compile_(lambda *given: list(compute(given)))(*tensors)), fetch(
                    backend, tensors
                )
        if state != "repeated":
            return fetch(backend, compute(tensors)), fetch(backend, tensors)
        # A stale cache answers for the call before; a reused buffer is overwritten by the call after.
        others = ConcreteCall.draw(concrete.call, concrete.seed + 1).tensors(backend)
        fetch(backend, compute(others))
        fetch(backend, compute(tensors))
        results = compute(tensors)
        backend.synchronize(list(results))
        fetch(backend, compute(others))
        return fetch(backend, results), fetch(backend, tensors)

    if state == "other-thread":
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(once).result()
    if isinstance(state, int):
        with _pools(backend.framework).limit(limits=state):
            return once()
    return once()
