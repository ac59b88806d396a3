"""The declarations of every op, in files by family."""

from functools import cache

from .._model.op import Op
from . import (
    attention,
    autodiff,
    creation,
    elementwise,
    factorizations,
    indexing,
    linalg,
    logic,
    manipulation,
    nn,
    optimizers,
    products,
    random,
    reductions,
    sorting,
    storage,
    transcendental,
)

_FAMILIES = (
    creation,
    elementwise,
    transcendental,
    logic,
    reductions,
    manipulation,
    indexing,
    sorting,
    products,
    factorizations,
    linalg,
    nn,
    attention,
    random,
    autodiff,
    optimizers,
    storage,
)


@cache
def declared() -> dict[str, Op]:
    return {op.name: op for family in _FAMILIES for op in family.OPS}
