"""Into and out of a framework."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import dtypes as _dtypes
from .._core.arguments import require
from .._core.declare import (
    ONCE,
    PRIMITIVE,
    elementwise,
    utility,
)
from .._core.errors import DTypeError
from .._core.example import CALL_DTYPE, MATRIX, Example
from .._core.nests import Nest, flatten, opened
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _to_host(b: Backend, x: Any) -> Any:
    """`x` with every tensor in it, of any framework, as a NumPy array."""
    if isinstance(x, (list, tuple)):
        return [part if isinstance(part, (int, float)) else _to_host(b, part) for part in x]
    owner = b._backend_of(x)
    return x if owner is None else owner.to_numpy(x)


def _items(x: Any) -> Iterator[Any]:
    if isinstance(x, list):
        for part in x:
            yield from _items(part)
    else:
        yield x


def _inferred_dtype(x: Any, array: np.ndarray) -> str:
    if type(next(_items(x), 0.0)) in (bool, int, float, complex):
        return {"f": "float32", "c": "complex64"}.get(array.dtype.kind, array.dtype.name)
    return array.dtype.name


def _holds_tensors(b: Backend, x: Any) -> bool:
    """Whether `x` is nested lists with a tensor of this framework among them."""
    parts = [part for part in x if not isinstance(part, (int, float))] if isinstance(x, (list, tuple)) else ()
    return any(b.is_tensor(part) or _holds_tensors(b, part) for part in parts)


def _require_known(dtype: str) -> None:
    if dtype not in _dtypes.DTYPES:
        raise DTypeError(f"asarray: no backend has {dtype}; pass dtype=, one of {', '.join(_dtypes.DTYPES)}")


def _host_array(b: Backend, x: Any, dtype: str | None) -> np.ndarray:
    """A new, contiguous array of `x` in one of our dtypes."""
    x = _to_host(b, x)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError(f"asarray: the lists are ragged ({error})") from error
    # NumPy makes objects, unsigned integers or floats of the integers that int64 can't hold.
    if array.dtype.kind in "Ouf" and array.size and all(isinstance(leaf, int) for leaf in _items(x)):
        require(dtype in (*_dtypes.INEXACTS, "uint64"), f"asarray: a value doesn't fit in {dtype or 'int64'}")
        if dtype == "uint64":
            require(all(0 <= leaf < 2**64 for leaf in _items(x)), "asarray: a value doesn't fit in uint64")
        array = np.array(x, np.uint64 if dtype == "uint64" else float)
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise DTypeError(f"asarray: can't make a tensor of a {type(x).__name__} holding {array.dtype} values")
    dtype = dtype or _inferred_dtype(x, array)
    _require_known(dtype)
    if array.dtype.kind == "c" and dtype not in _dtypes.COMPLEXES + _dtypes.BOOL:
        raise DTypeError(f"asarray: {dtype} would drop the imaginary parts")
    if dtype in _dtypes.INTEGERS and array.size and not isinstance(x, np.ndarray):
        low, high = _dtypes.INTEGER_RANGE[dtype]
        fits = array.dtype == bool or (low <= array.min() and array.max() <= high)
        require(fits, f"asarray: a value doesn't fit in {dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype == "bfloat16" and array.dtype.name != dtype:
            # As the frameworks round. ml_dtypes' releases differ in whether they pass through float32.
            array = array.astype(np.float32)
        return array.astype(_dtypes.NUMPY[dtype], order="C")


def _astype(b: Backend, run: Kernel, x: Tensor, dtype: str, copy: bool) -> Tensor:
    source = b.dtype(x)
    if source == b._require_dtype(dtype):
        return b._adopt(x, True) if copy else x
    if source in _dtypes.COMPLEXES and dtype not in _dtypes.COMPLEXES:
        if dtype != "bool":
            raise DTypeError(f"{dtype} would drop the imaginary parts; take b.real or b.abs first")
        return b.not_equal(x, 0)
    return run(x, dtype, copy)


class Conversion:
    @utility(Example(MATRIX, copy=True))
    def asarray(self: Backend, x: Any, dtype: str | None = None, *, copy: bool | None = None) -> Tensor:
        """A tensor of a number, nested lists, a NumPy array or any framework's tensor.

        Python floats give float32 and ints int64; arrays keep their dtype. A tensor of this framework
        stays differentiable, and is returned as it is where nothing has to change. Anything else is
        copied, since one side may later write to the memory that the other takes as constant.
        """
        if self.is_tensor(x := opened(x)):
            source = self.dtype(x)
            if dtype is None:
                _require_known(source)
            converts = self._require_dtype(dtype or source) != source
            require(not (converts and copy is False), f"asarray: {source} to {dtype} needs a copy")
            return self._adopt(self._cast(x, dtype or source), None if converts else copy)
        require(copy is not False, f"asarray: converting a {type(x).__name__} needs a copy")
        if _holds_tensors(self, x):
            return self.stack([self.asarray(part, dtype) for part in x])
        return self._from_data(x, dtype and self._require_dtype(dtype))

    def _from_data(self: Backend, x: Any, dtype: str | None) -> Tensor:
        array = _host_array(self, x, dtype)
        self._require_dtype(array.dtype.name)
        return self.from_host(array)

    @utility(Example(MATRIX))
    def from_dlpack(self: Backend, x: Any, *, copy: bool | None = None) -> Tensor:
        """`asarray` of any object with `__dlpack__`, whatever its strides and offset."""
        if self._backend_of(x) is None and not isinstance(x, np.ndarray):
            if not hasattr(x, "__dlpack__"):
                raise TypeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__; use b.asarray")
            x = np.from_dlpack(x)
        return self.asarray(x, copy=copy)

    @utility(Example(MATRIX))
    def to_numpy(self: Backend, x: Tensor) -> np.ndarray:
        """A new NumPy array with the bits of `x`; bfloat16 comes as ml_dtypes'."""
        self._require_tensor(x := opened(x), "to_numpy: x")
        return self.to_host(x)

    @elementwise(
        ONCE,
        widens=False,
        body=PRIMITIVE,
        contract=_astype,
        gradient=lambda b, g, y, x, dtype, copy: g,
        example=Example(MATRIX, CALL_DTYPE),
    )
    def astype(self: Backend, x: Tensor, dtype: str, *, copy: bool = True) -> Tensor:
        """`x` in `dtype`. Floats are truncated to integers; complex converts only to complex or bool."""

    @utility(Example(MATRIX))
    def synchronize(self: Backend, *nests: Nest) -> None:
        """Return once every tensor in `nests` is computed."""
        self._wait([leaf for leaf in flatten(nests) if self.is_tensor(leaf)])
