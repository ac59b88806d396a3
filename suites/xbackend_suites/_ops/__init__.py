"""The declarations of every op, in one module for each of the library's families."""

import pkgutil
from importlib import import_module

from .._model.op import Op, register
from .order import RELEASED_ORDER

FAMILIES: dict[str, list[Op]] = {
    module.name: import_module(f".{module.name}", __name__).OPS
    for module in pkgutil.iter_modules(__path__)
    if module.name not in ("order", "shared")
}


def _register_all() -> dict[str, Op]:
    ops = {}
    for family in FAMILIES.values():
        for op in family:
            ops[op.name] = op
            for name, declaration in op.by_name.items():
                register(name, declaration)
    return {name: ops[name] for name in RELEASED_ORDER} | ops


OPS = _register_all()
