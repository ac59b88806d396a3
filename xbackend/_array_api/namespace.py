"""The standard's functions: each is the backend's op of that name, on Arrays."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .._core.nests import flatten, tree_leaves, tree_map
from .._core.op import DECLARED, Kernel, Op, ops_where
from .array import VERSION, Array, array_type
from .dtypes import DTYPES, Dtype, Info, Questions, name_of, promoted, require_device, sum_dtype
from .special_cases import standard_op

if TYPE_CHECKING:
    from .._backend import Backend

_FAMILIES = ("creation", "arithmetic", "transcendental", "logic", "manipulation", "searching", "statistics")
_NOT_STANDARD = ("isclose", "nan_to_num", "top_k", "logsumexp", "logcumsumexp", "quantile", "stft")
_OTHERS = ("astype", "where", "take", "take_along_axis", "matmul", "tensordot", "vecdot")
_WITH_DEVICE = ("astype", "fftfreq", "rfftfreq")
_SUMS = ("sum", "prod", "cumulative_sum", "cumulative_prod", "trace")
# Beside those that only move elements, these may give a view or an argument itself.
_MAY_SHARE = ("astype", "real", "imag", "conj", "positive", "diff", "matrix_power", *_SUMS)


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], Array):
        return [_plain(part) for part in value]
    return value.tensor if isinstance(value, Array) else value.name if isinstance(value, Dtype) else value


def _promote(b: Backend, op: Op, args: list[Any]) -> None:
    """A backend lets a 0-d operand count for less, as torch does. The standard doesn't."""
    tensors = [x for x in flatten([args[at] for at in op.operands]) if b.is_tensor(x)]
    if len({b.dtype(x) for x in tensors}) > 1:
        dtype = b.dtype(args[0]) if op.name == "clip" else promoted(*map(b.dtype, tensors))
        for at in op.operands:
            args[at] = tree_map(lambda x: b._cast(x, dtype) if b.is_tensor(x) else x, args[at])


def _function(kind: type[Array], op: Op) -> Kernel:
    b, has_device = kind._b, op.kind == "creation" or op.name in _WITH_DEVICE
    method = standard_op(b, op.name)
    run = op.kernel(lambda _, *args, **keywords: method(*args, **keywords), b)
    may_share = op.kind == "movement" or op.name in _MAY_SHARE

    def call(*given: Any, **keywords: Any) -> Any:
        if has_device:
            require_device(b, keywords.pop("device", None))
        as_given = op.canonical(given, keywords)
        args = [_plain(arg) for arg in as_given]
        _promote(b, op, args)
        if op.name in _SUMS and b.is_tensor(args[0]):
            at = op.parameters.index("dtype")
            args[at] = args[at] or sum_dtype(b, b.dtype(args[0]))
        out = run(*args)
        if op.name == "astype" and out is args[0] and isinstance(as_given[0], Array):
            return as_given[0]
        lenders = (
            [x for x in tree_leaves(as_given) if isinstance(x, Array) or b.is_tensor(x)] if may_share else []
        )
        loans = tuple({loan for x in lenders for loan in _as_array(kind, x)._lend()})
        return tree_map(partial(_result, kind, loans), out)

    device = [inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None)] * has_device
    call.__name__ = call.__qualname__ = op.name
    call.__doc__ = op.method.__doc__
    vars(call)["__signature__"] = op.signature.replace(
        parameters=[*op.signature.parameters.values(), *device]
    )
    return call


def _as_array(kind: type[Array], x: Any) -> Array:
    return x if isinstance(x, Array) else kind._around(x)


def _result(kind: type[Array], loans: tuple[Any, ...], tensor: Any) -> Array:
    made = kind._owning(tensor)
    if loans:
        made._loans = loans
    return made


class _Conversions:
    def __init__(self, kind: type[Array]) -> None:
        self._kind, self._b = kind, kind._b

    def asarray(
        self, obj: Any, /, *, dtype: Dtype | None = None, device: str | None = None, copy: bool | None = None
    ) -> Array:
        """An Array of a number, nested lists, a NumPy array, or any framework's tensor or Array.

        It holds this framework's tensor as it is. The first write then copies it, so that yours doesn't
        change.
        """
        kind, b, name = self._kind, self._b, name_of(dtype)
        require_device(b, device)
        if type(obj) is kind and not copy and name in (None, obj.dtype.name):
            return obj
        source = tree_map(_plain, obj) if isinstance(obj, (list, tuple)) else _plain(obj)
        tensor = b.asarray(source, name, copy=copy)
        if copy or not b.is_tensor(source) or b.dtype(source) != b.dtype(tensor):
            return kind._owning(tensor)
        return _result(kind, _as_array(kind, obj)._lend(), tensor)

    def from_dlpack(self, x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
        """`asarray` of any object with `__dlpack__`."""
        is_own = self._b.is_tensor(_plain(x))
        if copy is False and not is_own:
            raise BufferError("from_dlpack: another library's array is imported by a copy")
        if is_own:
            return self.asarray(x, device=device, copy=copy)
        require_device(self._b, device)
        return self._kind._owning(self._b.from_dlpack(_plain(x)))


def _module(name: str, kind: type[Array], ops: Iterable[str]) -> ModuleType:
    module = ModuleType(name, f"The array API standard {VERSION} on {kind._b.name}.")
    vars(module).update(
        {op: _function(kind, DECLARED[op]) for op in ops if op[0] != "_" and op not in _NOT_STANDARD}
    )
    return module


def namespace(b: Backend) -> ModuleType:
    kind, name = array_type(b), "xbackend.array_api"
    xp = _module(name, kind, (*ops_where(lambda op: op.family in _FAMILIES), *_OTHERS))
    for owner in (Questions(b), _Conversions(kind)):
        vars(xp).update({each: getattr(owner, each) for each in dir(owner) if not each.startswith("_")})
    vars(xp).update(
        {dtype: DTYPES[dtype] for dtype in b.dtypes},
        linalg=_module(f"{name}.linalg", kind, ops_where(lambda op: op.in_linalg)),
        fft=_module(f"{name}.fft", kind, ops_where(lambda op: op.family == "fft")),
        Array=kind,
        e=math.e,
        inf=math.inf,
        nan=math.nan,
        pi=math.pi,
        newaxis=None,
        __array_api_version__=VERSION,
        __array_namespace_info__=lambda: Info(b),
    )
    return xp
