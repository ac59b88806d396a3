"""The standard's dtype objects, and its questions about them."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

from .._core import dtypes as _dtypes
from .._core.arguments import as_tuple
from .._core.errors import DTypeError

if TYPE_CHECKING:
    from .._backend import Backend


class Dtype:
    """There is one of each, for all namespaces."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


DTYPES = {name: Dtype(name) for name in _dtypes.DTYPES}
# The standard has no 16-bit floats.
_STANDARD = [name for name in _dtypes.DTYPES if name not in _dtypes.HALVES]


def _named(name: str) -> Dtype:
    return DTYPES[name]


def name_of(given: Any) -> Any:
    """Of a dtype object, or of an Array's. Anything else is left for the op to judge."""
    dtype = getattr(given, "dtype", given)
    return dtype.name if isinstance(dtype, Dtype) else given


def promoted(*names: str) -> str:
    return reduce(_dtypes.promote, names)


def sum_dtype(b: Backend, name: str) -> str | None:
    """The standard keeps a sum of unsigned integers unsigned, where `b.sum` gives int64."""
    return "uint64" if name in _dtypes.UNSIGNED and "uint64" in b.dtypes else None


class Questions:
    """The namespace's functions of dtypes."""

    def __init__(self, b: Backend) -> None:
        self._b = b

    def finfo(self, type: Any, /) -> Any:
        """The limits of a floating dtype."""
        info = self._b.finfo(name_of(type))
        return info._replace(dtype=DTYPES[info.dtype])  # type: ignore[arg-type]

    def iinfo(self, type: Any, /) -> Any:
        """The limits of an integer dtype."""
        info = self._b.iinfo(name_of(type))
        return info._replace(dtype=DTYPES[info.dtype])  # type: ignore[arg-type]

    def can_cast(self, from_: Any, to: Dtype, /) -> bool:
        """Whether promoting `from_` with `to` gives `to`."""
        return self._b.can_cast(name_of(from_), name_of(to))

    def isdtype(self, dtype: Dtype, kind: Any) -> bool:
        """Whether `dtype` is a given dtype or of a given kind."""
        return self._b.isdtype(name_of(dtype), tuple(map(name_of, as_tuple(kind))))

    def result_type(self, *arrays_and_dtypes: Any) -> Dtype:
        """The dtype that these promote to. A 0-d array counts like any other."""
        names = list(map(name_of, arrays_and_dtypes))
        if not any(isinstance(name, str) for name in names):
            raise DTypeError("result_type needs at least one array or dtype")
        return DTYPES[self._b.result_type(*names)]


class Info:
    """What `__array_namespace_info__` gives. A namespace has one device, its backend's."""

    def __init__(self, b: Backend) -> None:
        self._b = b

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": self._b._most_axes}

    def default_device(self) -> str:
        return self._b.device

    def devices(self) -> list[str]:
        return [self._b.device]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Dtype]:
        require_device(self._b, device)
        names = {
            "real floating": "float32",
            "complex floating": "complex64",
            "integral": "int64",
            "indexing": "int64",
        }
        return {kind: DTYPES[name] for kind, name in names.items()}

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Dtype]:
        require_device(self._b, device)
        held = [name for name in _STANDARD if name in self._b.dtypes]
        return {name: DTYPES[name] for name in held if kind is None or self._b.isdtype(name, kind)}


def require_device(b: Backend, device: Any) -> None:
    if device is not None and device != b.device:
        raise ValueError(
            f"the arrays of {b.name} are on {b.device!r}, not {device!r}; use that backend's array_api"
        )
