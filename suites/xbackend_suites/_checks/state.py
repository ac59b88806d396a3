"""Ways to make a call whose result must not depend on them: again, from another thread, on more threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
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


def run(concrete: ConcreteCall, backend: xb.Backend, compute: Compute) -> tuple[list[Array], list[Array]]:
    """The results of `compute(tensors)`, and the tensors as it left them."""
    state = concrete.call.state

    def once() -> tuple[list[Array], list[Array]]:
        tensors = concrete.tensors(backend)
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
