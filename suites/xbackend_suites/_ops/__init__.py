"""The declarations of every op, in files by family."""

from functools import cache

from .._op import Op
from . import (
    autodiff,
    creation,
    elementwise,
    indexing,
    linalg,
    manipulation,
    nn,
    optimizers,
    products,
    random,
    reductions,
    sorting,
)

_FAMILIES = (
    creation,
    elementwise,
    reductions,
    manipulation,
    indexing,
    sorting,
    products,
    linalg,
    nn,
    random,
    autodiff,
    optimizers,
)


@cache
def declared() -> dict[str, Op]:
    return {op.name: op for family in _FAMILIES for op in family.OPS}
