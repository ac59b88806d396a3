"""The declarations of every op, in one module for each of the library's families."""

from functools import cache
from importlib import import_module

import xbackend as xb

from .._model.op import Op
from .order import RELEASED_ORDER


@cache
def declarations() -> dict[str, Op]:
    families = [import_module(f".{family}", __name__) for family in sorted(set(xb.OPS.values()))]
    ops = {op.name: op for family in families for op in family.OPS}
    return {name: ops[name] for name in RELEASED_ORDER} | ops
