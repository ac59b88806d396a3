"""Questions about dtypes. Each takes a dtype's name or a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import ml_dtypes

from .._core import dtypes as _dtypes
from .._core.arguments import as_tuple
from .._core.declare import (
    utility,
)
from .._core.errors import DTypeError
from .._core.example import MATRIX, Example
from .._core.op import Scalar, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: str


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: str


def _float_info(dtype: str) -> FloatInfo:
    info = ml_dtypes.finfo(_dtypes.NUMPY[dtype])
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    return FloatInfo(info.bits, *map(float, limits), dtype)  # type: ignore[call-arg, arg-type]


_FLOAT_INFO = {dtype: _float_info(_dtypes.REAL_OF[dtype]) for dtype in _dtypes.INEXACTS}
_KINDS = {
    "bool": _dtypes.BOOL,
    "signed integer": _dtypes.SIGNED,
    "unsigned integer": _dtypes.UNSIGNED,
    "integral": _dtypes.INTEGERS,
    "real floating": _dtypes.FLOATS,
    "complex floating": _dtypes.COMPLEXES,
    "numeric": _dtypes.INTEGERS + _dtypes.INEXACTS,
}


def _dtype_name(b: Backend, given: Any, among: tuple[str, ...] = _dtypes.DTYPES) -> str:
    dtype = b.dtype(given) if b.is_tensor(given) else _dtypes.known(given)
    if dtype not in among:
        raise DTypeError(f"{dtype} is not one of {', '.join(among)}")
    return dtype


class Datatypes:
    @utility(Example("float32"))
    def finfo(self: Backend, type: str | Tensor) -> FloatInfo:
        """The limits of a floating dtype; for a complex one, those of its parts."""
        return _FLOAT_INFO[_dtype_name(self, type, _dtypes.INEXACTS)]

    @utility(Example("int32"))
    def iinfo(self: Backend, type: str | Tensor) -> IntegerInfo:
        """The limits of an integer dtype."""
        dtype = _dtype_name(self, type, _dtypes.INTEGERS)
        low, high = _dtypes.INTEGER_RANGE[dtype]
        return IntegerInfo(_dtypes.BITS[dtype], high, low, dtype)

    @utility(Example("int8", "int32"))
    def can_cast(self: Backend, from_: str | Tensor, to: str) -> bool:
        """Whether promoting `from_` with `to` gives `to`."""
        source, target = _dtype_name(self, from_), _dtypes.known(to)
        try:
            return _dtypes.promote(source, target) == target
        except DTypeError:
            return False

    @utility(Example("int8", "integral"))
    def isdtype(self: Backend, dtype: str, kind: str | tuple[str, ...]) -> bool:
        """Whether `dtype` is a given dtype or of a given kind, such as "integral" or "real floating"."""
        groups = [_KINDS.get(one) or (_dtypes.known(one),) for one in as_tuple(kind)]
        return any(_dtypes.known(dtype) in group for group in groups)

    @utility(Example(MATRIX, 2.0))
    def result_type(self: Backend, *arrays_and_dtypes: Tensor | Scalar | str) -> str:
        """The dtype that these operands promote to, as `torch.result_type` says."""
        standings = []
        for given in arrays_and_dtypes:
            default = _dtypes.scalar_dtype(given)
            zero_dim = self.is_tensor(given) and given.ndim == 0  # type: ignore[union-attr]
            standing = _dtypes.SCALAR if default else _dtypes.ZERO_DIM if zero_dim else _dtypes.DIMENSIONED
            standings.append((default or _dtype_name(self, given), standing))
        return _dtypes.result_dtype(standings)
