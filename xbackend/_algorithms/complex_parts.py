"""Telling complex tensors from real ones, and treating their parts in turn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core.dtypes import COMPLEXES
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def is_complex(b: Backend, x: Tensor) -> bool:
    return b.dtype(x) in COMPLEXES


def each_part(b: Backend, fn: Kernel, z: Tensor) -> Tensor:
    """`fn` of the real and of the imaginary part, as a complex tensor."""
    return b._complex(fn(b.real(z)), fn(b.imag(z)))
