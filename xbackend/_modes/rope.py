"""`rope` in a mode, whose sines are dear: a step's layers all turn the same positions, so they are kept."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.layer import Site, takes_route
from .._core.op import Tensor
from .._ops.attention import angles

if TYPE_CHECKING:
    from .._backend import Backend


@lru_cache(maxsize=2)
def _tables(b: Backend, length: int, width: int, base: float, offset: int) -> list[np.ndarray]:
    """As the adapters' `rope_tables`, from the mode's own sines. A tensor would belong to its transform."""
    with b._isolation():
        turns = angles(b, "float32", (length, width), base, offset)
        cos, sin = b.to_host(b.cos(turns)), b.to_host(b.sin(turns))
    return [np.hstack((cos, cos)), np.hstack((-sin, sin))]


@takes_route("composed")
def with_kept_waves(site: Site, x: Tensor, base: float, offset: int, interleaved: bool) -> Tensor:
    b = site.b
    cos, sin = (b.from_host(table.copy()) for table in _tables(b, *x.shape[-2:], base, offset))
    return b.add(b.multiply(x, cos), b.multiply(b.roll(x, x.shape[-1] // 2, axis=-1), sin))


def turns_halves_at_known_positions(
    site: Site, x: Tensor, base: float, offset: Any, interleaved: bool
) -> bool:
    if interleaved:
        return False
    is_compiling = site.b._peek(site.b._scalar(0, "int64")) is None
    return not is_compiling and all(type(number) is int for number in (offset, *x.shape[-2:]))
