"""`rope` in a mode, whose sines are dear: a step's layers all turn the same positions, so they are kept."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.layer import Site, takes_route
from .._core.op import Tensor
from .._ops.attention import angles, turned

if TYPE_CHECKING:
    from .._backend import Backend


@lru_cache(maxsize=2)
def _waves(b: Backend, length: int, width: int, base: float, offset: int) -> list[np.ndarray]:
    """Arrays, since a tensor would belong to the transform or the thread that made it."""
    with b._isolation():
        turns = angles(b, "float32", (length, width), base, offset)
        return [b.to_host(b.cos(turns)), b.to_host(b.sin(turns))]


@takes_route("composed")
def with_kept_waves(site: Site, x: Tensor, base: float, offset: int, interleaved: bool) -> Tensor:
    b = site.b
    cos, sin = (b.from_host(wave.copy()) for wave in _waves(b, *x.shape[-2:], base, offset))
    return turned(b, x, cos, sin, interleaved)


def has_known_positions(site: Site, x: Tensor, base: float, offset: Any, interleaved: bool) -> bool:
    is_compiling = site.b._peek(site.b._scalar(0, "int64")) is None
    return not is_compiling and all(type(number) is int for number in (offset, *x.shape[-2:]))
