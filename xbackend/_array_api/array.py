"""The Array: a tensor whose operators and indexing go through a backend.

A write never shows in another Array. One that may share another's memory holds a *loan* from it, and an Array
is written in place only while it has no loans and none of its own is alive. Otherwise it first gets new
memory.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._core.dtypes import CATEGORY, INTEGERS
from .._core.errors import DTypeError
from .._core.nests import Wrapper, opened
from .._core.op import Kernel, Tensor
from . import indexing
from .dtypes import DTYPES, Dtype, promoted, require_device
from .special_cases import standard_op

if TYPE_CHECKING:
    from .._backend import Backend

VERSION = "2024.12"
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class _Loan:
    """Alive for as long as a borrower is."""


# For a tensor that others hold, whose end we can't see.
_FOREIGN = (_Loan(),)


class Array(Wrapper):
    """An array of the standard. `tensor` is the framework's, with no copy and with its autograd graph."""

    _b: ClassVar[Backend]
    tensor: Tensor
    _loans: tuple[_Loan, ...] = ()
    _lent: weakref.ref[_Loan] | None = None
    # So that NumPy's scalars leave an operator to the Array.
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    @classmethod
    def _owning(cls, tensor: Tensor) -> Array:
        made = cls()
        made.tensor = tensor
        return made

    @classmethod
    def _around(cls, tensor: Tensor) -> Array:
        made = cls._owning(tensor)
        made._loans = _FOREIGN
        return made

    def _opened(self) -> Tensor:
        self._loans += _FOREIGN * (_FOREIGN[0] not in self._loans)
        return self.tensor

    def _lend(self) -> tuple[_Loan, ...]:
        """The loans for an Array that may share this one's memory."""
        if self._loans:
            return self._loans
        loan = None if self._lent is None else self._lent()
        if loan is None:
            loan = _Loan()
            self._lent = weakref.ref(loan)
        return (loan,)

    def _view(self, tensor: Tensor) -> Array:
        made = self._owning(tensor)
        made._loans = self._lend()
        return made

    def _become(self, tensor: Tensor) -> None:
        self.tensor, self._loans, self._lent = tensor, (), None

    @property
    def dtype(self) -> Dtype:
        return DTYPES[self._b.dtype(self.tensor)]

    @property
    def device(self) -> str:
        return self._b.device

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return len(self.tensor.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def mT(self) -> Array:
        return self._view(self._b.matrix_transpose(self.tensor))

    @property
    def T(self) -> Array:
        if self.ndim != 2:
            raise ValueError(f"T needs 2 dimensions, not the shape {self.shape}; mT swaps the last two axes")
        return self.mT

    def to_device(self, device: str, /, *, stream: Any = None) -> Array:
        require_device(self._b, device)
        return self

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", VERSION):
            raise ValueError(f"xbackend follows version {VERSION} of the standard, not {api_version!r}")
        return self._b.array_api

    def __getitem__(self, key: Any, /) -> Array:
        tensor = indexing.sliced(self._b, self.tensor, key)
        return self._view(self._b.getitem(self.tensor, _plain_key(key)) if tensor is None else tensor)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        b, given = self._b, value.tensor if isinstance(value, Array) else value
        if self._loans or (self._lent is not None and self._lent() is not None) or value is self:
            self._become(b.asarray(self.tensor, copy=True))
        donate = not b._may_be_saved()
        written = indexing.with_element(b, self.tensor, key, given, donate)
        self.tensor = b.setitem(self.tensor, _plain_key(key), given, donate) if written is None else written

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[at] for at in range(len(self)))

    def _item(self) -> Any:
        if self.size != 1:
            raise TypeError(f"only an array of one element is a Python number, not one of shape {self.shape}")
        return self._b.to_numpy(self.tensor).item()

    def __bool__(self) -> bool:
        return bool(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.name not in INTEGERS:
            raise TypeError(f"only a 0-d array of integers is an index, not {self.dtype} {self.shape}")
        return int(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an Array is converted to NumPy by a copy")
        return np.asarray(self._b.to_numpy(self.tensor), dtype)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        source = self._b._for_dlpack(self._b.asarray(self.tensor, copy=True) if copy else self._opened())
        if copy is False and not self._b.is_tensor(source):
            raise BufferError(f"a {self._b.framework} tensor is exported by a copy")
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return source.__dlpack__(**{name: value for name, value in options.items() if value is not None})

    def __dlpack_device__(self, /) -> tuple[int, int]:
        nothing = self._b.zeros((0,))
        return tuple(self._b._for_dlpack(nothing).__dlpack_device__())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._b, self._b.to_numpy(self.tensor))

    def __copy__(self) -> Array:
        return self._view(self.tensor)

    def __format__(self, spec: str) -> str:
        return format(self._item(), spec) if spec or not self.ndim else str(self)

    def __repr__(self) -> str:
        values = self._b._peek(self.tensor)
        shown = (
            f"shape={self.shape}"
            if values is None
            else np.array2string(values, separator=", ", prefix="Array(")
        )
        return f"Array({shown}, dtype={self.dtype}, backend={self._b.name})"


def _restored(b: Backend, values: np.ndarray) -> Array:
    return b.array_api.asarray(values)


def _plain_key(key: Any) -> Any:
    return (
        tuple(map(_plain_key, key))
        if isinstance(key, tuple)
        else key.tensor
        if isinstance(key, Array)
        else key
    )


def _binary(kind: type[Array], name: str, *, reflected: bool = False) -> Kernel:
    b, op = kind._b, standard_op(kind._b, name)

    def method(self: Array, other: Any, /) -> Any:
        ours = self.tensor
        if type(other) is kind:
            other = other.tensor
            if ours.dtype != other.dtype:
                dtype = promoted(b.dtype(ours), b.dtype(other))
                ours, other = b._cast(ours, dtype), b._cast(other, dtype)
        elif b.is_tensor(other):
            return method(self, kind._owning(other))
        elif isinstance(other, (Array, np.ndarray)):
            b._require_tensor(opened(other), f"the other operand of {name}")
            return method(self, other.tensor)  # type: ignore[union-attr]
        elif not isinstance(other, _NUMBERS):
            return NotImplemented
        made = kind()
        made.tensor = op(other, ours) if reflected else op(ours, other)
        return made

    return method


def _in_place(binary: Kernel) -> Kernel:
    def method(self: Array, other: Any, /) -> Any:
        result = binary(self, other)
        if result is NotImplemented:
            return result
        if result.shape != self.shape:
            raise ValueError(f"a result of shape {result.shape} can't replace an array of shape {self.shape}")
        if CATEGORY[result.dtype.name] != CATEGORY[self.dtype.name]:
            raise DTypeError(f"a result of dtype {result.dtype} can't replace an array of dtype {self.dtype}")
        self._become(self._b._cast(result.tensor, self.dtype.name))
        return self

    return method


def _unary(op: Kernel) -> Kernel:
    return lambda self, /: self._view(op(self.tensor))


_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "abs", "invert": "bitwise_invert"}


def array_type(b: Backend) -> type[Array]:
    """Each backend has a class whose operators hold its ops: a tiny `x + y` can spare no look-up."""
    kind: type[Array] = type("Array", (Array,), {"_b": b, "__doc__": Array.__doc__})
    methods = {name: _binary(kind, op) for name, op in (_ARITHMETIC | _COMPARISONS).items()}
    methods |= {f"r{name}": _binary(kind, op, reflected=True) for name, op in _ARITHMETIC.items()}
    methods |= {f"i{name}": _in_place(methods[name]) for name in _ARITHMETIC}
    methods |= {name: _unary(standard_op(b, op)) for name, op in _UNARY.items()}
    for name, method in methods.items():
        method.__name__ = method.__qualname__ = f"__{name}__"
        setattr(kind, method.__name__, method)
    return kind
