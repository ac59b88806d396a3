"""One-frame forms of Paddle's ops."""

from __future__ import annotations

from ..._layer import Layer
from ..._op import Kernel, Op


def shortcut(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    return None
