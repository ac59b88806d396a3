"""Ways to make a call whose result must not depend on them: again, from another thread, on more threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from .._model.concrete import ConcreteCall
from .._model.dtypes import Array
from .compare import fetch

Call = Callable[[Sequence[Any]], Sequence[Any]]


@cache
def _pools(framework: str) -> ThreadpoolController:
    """Looked up for each framework, since importing one loads its own OpenMP and BLAS."""
    return ThreadpoolController()


def run(concrete: ConcreteCall, backend: Any, call: Call) -> tuple[list[Array], list[Array]]:
    """The results of `call(tensors)`, and the tensors as it left them."""
    state = concrete.case.state

    def once() -> tuple[list[Array], list[Array]]:
        tensors = concrete.tensors(backend)
        if state != "repeated":
            return fetch(backend, call(tensors)), fetch(backend, tensors)
        # A stale cache answers for the call before; a reused buffer is overwritten by the call after.
        others = ConcreteCall.draw(concrete.case, concrete.seed + 1).tensors(backend)
        fetch(backend, call(others))
        fetch(backend, call(tensors))
        results = call(tensors)
        backend.synchronize(list(results))
        fetch(backend, call(others))
        return fetch(backend, results), fetch(backend, tensors)

    if state == "other-thread":
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(once).result()
    if isinstance(state, int):
        with _pools(backend.framework).limit(limits=state):
            return once()
    return once()
