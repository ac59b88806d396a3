"""Options that an op got after its release, of which plug-ins, repairs and users' kernels know nothing."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from .op import Kernel, Op

if TYPE_CHECKING:
    from .._backend import Backend


def takes_later_options(fn: Kernel, op: Op) -> bool:
    try:
        inspect.signature(fn).bind_partial(**dict.fromkeys(op.later))
    except (TypeError, ValueError):  # a compiled function has no signature
        return False
    return True


def with_later_options(b: Backend, op: Op, released: Kernel) -> Kernel:
    """The public form of `op`: `released`, unless a call sets one of the later options."""
    defaults, extension = (
        {name: op.signature.parameters[name].default for name in op.later},
        op.extension.name,
    )

    def call(*args: Any, **keywords: Any) -> Any:
        for name, default in defaults.items():
            if name in keywords:
                value = keywords[name]
                if not (value is default or (type(value) in (int, float) and value == default)):
                    return getattr(b, extension)(*args, **keywords)
                del keywords[name]
        return released(*args, **keywords)

    return call
