"""The modes: each is one table of layers that knows no framework."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from .._core.layer import Layer
from .invariant import invariant
from .reproducible import reproducible

if TYPE_CHECKING:
    from .._backend import Backend

MODES: dict[str | None, Callable[[Backend], Sequence[Layer]]] = {
    "invariant": invariant,
    "reproducible": reproducible,
}
